//! Cuts a method into stages that run one after another, as `torch.fx`'s `split_by_tags` does.
//!
//! ```
//! use pteron_builder::{MethodBuilder, Spec, model::Program};
//!
//! let m = MethodBuilder::new("forward");
//! let x = m.input(Spec::f32([4]));
//! let program = Program::new([m.finish([x.sin() + x.cos()])?]);
//!
//! let tags = [Some("cpu"), Some("npu"), Some("cpu")];
//! let split = pteron_tools::split::split_by_tags(&program, "forward", &["npu", "cpu"], &tags)?;
//! assert_eq!(split.stages[1].inputs, ["input.0", "value.2"]);
//! let npu_file = split.stages[0].program.to_bytes()?;
//! # Ok::<(), pteron::Error>(())
//! ```

mod manifest;
mod order;
mod stages;
mod top;

use std::collections::BTreeMap;

use pteron::{Result, ensure};

use crate::model::{Program, Tensor, Value};

/// A method's stages, and how they connect. What passes between them is named, as `input.0` or `value.17`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Split {
    /// One for each tag, in order.
    pub stages: Vec<Stage>,
    /// The names of the original method's inputs.
    pub inputs: Vec<String>,
    /// The names of the original method's outputs.
    pub outputs: Vec<String>,
    /// The state that several stages use. Any other state stays inside its stage.
    pub state: Vec<SharedState>,
    method: String,
    input_values: Vec<Value>,
}

/// The instructions that share a tag, as a program of their own.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stage {
    /// The tag.
    pub tag: String,
    /// Its one method is `forward`. It holds the constants that it uses.
    pub program: Program,
    /// The names of the method's inputs.
    pub inputs: Vec<String>,
    /// The names of the method's outputs.
    pub outputs: Vec<String>,
    /// From the original method's instruction numbers to this one's.
    pub instructions: BTreeMap<usize, usize>,
    /// From the original method's value indices to this one's.
    pub values: BTreeMap<usize, usize>,
}

/// A mutable buffer that the caller of the stages keeps from one run to the next.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SharedState {
    /// Its name as a stage's input.
    pub name: String,
    /// The stage output that it takes as its value for the next run.
    pub next: String,
    /// Its type, and its initial value. With no data it starts as zeros.
    pub tensor: Tensor,
}

/// Makes a stage for each tag of `order`. `tags` has an entry for each instruction of the method.
///
/// It is an error if an instruction has no tag, or needs a result from a later stage, or if the method branches.
pub fn split_by_tags(
    program: &Program,
    method: &str,
    order: &[&str],
    tags: &[Option<&str>],
) -> Result<Split> {
    ensure!(!order.is_empty(), InvalidInput, "the list of tags is empty; name at least one");
    let mut method = program.method(method)?.clone();
    crate::flow::plan_buffers(&mut method);
    stages::split(program, &method, order, tags)
}

/// Cuts a method before each of these instructions. The tags are `0`, `1` and so on.
pub fn split_at(program: &Program, method: &str, cuts: &[usize]) -> Result<Split> {
    let count = program.method(method)?.instructions.len();
    for (previous, &cut) in [&0].into_iter().chain(cuts).zip(cuts) {
        ensure!(
            *previous < cut && cut < count,
            InvalidInput,
            "cannot cut `{method}` before instruction {cut}: cuts must rise, and lie above 0 and below {count}, \
             its number of instructions"
        );
    }
    let names: Vec<String> = (0..=cuts.len()).map(|stage| stage.to_string()).collect();
    let order: Vec<&str> = names.iter().map(String::as_str).collect();
    let tags: Vec<_> = (0..count).map(|at| Some(order[cuts.partition_point(|&cut| cut <= at)])).collect();
    split_by_tags(program, method, &order, &tags)
}
