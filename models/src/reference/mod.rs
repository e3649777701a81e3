//! The reference models: Rust counterparts of the models that ExecuTorch tests itself with.
//!
//! ```
//! let example = pteron_models::reference::find("emformer")?.build(0)?;
//! let mut forward = pteron::Program::from_bytes(example.pte.clone())?.method("forward")?;
//! assert_eq!(forward.run(&example.inputs()?)?[0].as_tensor()?.shape(), [16, 1, 64]);
//! # Ok::<(), pteron::Error>(())
//! ```

mod basic;
mod net;
mod networks;

use pteron::{Result, Value, error};
use pteron_builder::Var;

use net::{Input, Net};

/// One reference model.
#[derive(Debug)]
pub struct Model {
    name: &'static str,
    summary: &'static str,
    define: fn(&Net) -> Vec<Var<'_>>,
}

/// A built model, with inputs to try it on.
#[derive(Clone, Debug)]
pub struct Example {
    /// The `.pte` file. Its one method is `forward`.
    pub pte: Vec<u8>,
    inputs: Vec<Input>,
}

macro_rules! registry {
    ($($module:ident::$name:ident $summary:literal)*) => {
        &[$(Model { name: stringify!($name), summary: $summary, define: $module::$name }),*]
    };
}

/// Every reference model.
pub fn all() -> &'static [Model] {
    registry! {
        basic::tensor_item "Ones, in a shape that two tensors give at run time"
        basic::repeat "Repeats one dynamic vector as often as another is long"
        basic::model_with_unused_arg "A sine, with a second input that nothing reads"
        networks::mlp "Four linear layers with ReLU, from 7 features to 3"
        basic::identity "A copy of its input"
        basic::reshape "The same elements in another shape"
        basic::transpose "Swaps two axes, which are fixed inputs"
        basic::mul "An element-wise product"
        basic::elementwise_add "An element-wise sum"
        basic::basic_sin_max "A sine"
        basic::composite_delegate "A sum lowered to backend_demo, then a product"
        basic::bmm "A batch of matrix products"
        basic::tensor_split "Three nearly equal pieces"
        basic::tensor_split_with_sizes "Pieces of three columns, and the rest"
        basic::cat "Joins two of its three inputs"
        networks::feed_forward_block "A transformer's layer norm and two linear layers"
        basic::no_op "Returns its input, with no instruction"
        networks::multi_layer_perceptron "Four linear layers with ReLU, from 20 features to 5"
        networks::attention_modularized "Multi-head attention, built from the smaller models' parts"
        networks::attention "Multi-head scaled dot-product attention"
        networks::emformer "One Emformer block, for streaming speech"
    }
}

/// The reference model with this name.
pub fn find(name: &str) -> Result<&'static Model> {
    all().iter().find(|model| model.name == name).ok_or_else(|| {
        let names: Vec<&str> = all().iter().map(Model::name).collect();
        error!(NotFound, "there is no reference model `{name}` (there are: {})", names.join(", "))
    })
}

impl Model {
    /// The name, such as `emformer`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it computes, in a line.
    pub fn summary(&self) -> &'static str {
        self.summary
    }

    /// Builds the model. The seed decides its weights and inputs.
    pub fn build(&self, seed: u64) -> Result<Example> {
        let net = Net::new(seed);
        let pte = net.builder.build((self.define)(&net))?;
        Ok(Example { pte, inputs: net.into_inputs() })
    }
}

impl Example {
    /// The example inputs.
    pub fn inputs(&self) -> Result<Vec<Value<'_>>> {
        self.inputs.iter().map(Input::value).collect()
    }
}
