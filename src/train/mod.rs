//! Trains a program that `_export_forward_backward` made.
//!
//! ```no_run
//! use pteron::train::{Optimizer, Trainer};
//!
//! # fn main() -> pteron::Result<()> {
//! # let batches: Vec<Vec<pteron::Value>> = Vec::new();
//! let mut trainer = Trainer::new(&pteron::Program::open("train.pte")?, "forward", &pteron::Options::new())?;
//! let mut optimizer = Optimizer::sgd(0.1).momentum(0.9);
//! for inputs in &batches {
//!     println!("loss {}", trainer.step(inputs, &mut optimizer)?);
//! }
//! trainer.save("trained.ptd")?;
//! # Ok(())
//! # }
//! ```

mod optimizer;

use std::io::{self, Write};
use std::path::Path;

use pteron_schema::{DataLayout, write_data_file};

pub use self::optimizer::Optimizer;
use crate::{
    DType, DimOrder, Method, MethodMeta, Options, Program, Result, Scalar, Tensor, Value, bail, bf16, ensure,
    error, f16,
};

/// One method that gives a loss and gradients, with its own copy of the parameters.
pub struct Trainer {
    program: Program,
    method: Method,
    names: Vec<String>,
    /// The gradients are the outputs from here on, and the parameters follow them.
    first_gradient: usize,
    /// Whether the last run succeeded, and whether its gradients have been applied since.
    gradients: Option<bool>,
}

impl Trainer {
    /// Loads a method. A parameter starts from the program's data files if one has its name, and else from the program.
    pub fn new(program: &Program, method: &str, options: &Options) -> Result<Self> {
        let outputs = program.meta(method)?.outputs().len();
        let describe = |what: &str| {
            let name = format!("__et_training_{what}_{method}");
            ensure!(
                program.method_names().any(|known| known == name),
                InvalidInput,
                "`{method}` was not exported for training; pass the exported program through \
                 `torch.export.experimental._export_forward_backward` before `to_edge`"
            );
            program.method_with(&name, &options.clone().threads(1))
        };
        let damaged = || {
            error!(
                InvalidFile,
                "the program does not say rightly which outputs of `{method}` are gradients; export it again"
            )
        };
        let index = |what: &str| match describe(what)?.run(&[])? {
            &[Value::Scalar(Scalar::Int(index))] => usize::try_from(index).map_err(|_| damaged()),
            _ => Err(damaged()),
        };
        let (first_gradient, first_parameter, mut naming) =
            (index("gradients_index")?, index("parameters_index")?, describe("fqn")?);
        let name = |value: &Value| if let Value::Text(name) = value { Some(name.to_string()) } else { None };
        let names = naming.run(&[])?.iter().map(name).collect::<Option<Vec<_>>>().ok_or_else(damaged)?;
        let are_distinct = names.iter().collect::<std::collections::HashSet<_>>().len() == names.len();
        let counts = [first_parameter.checked_sub(first_gradient), outputs.checked_sub(first_parameter)];
        (are_distinct && counts == [Some(names.len()); 2]).then_some(()).ok_or_else(damaged)?;

        let method = program.method_with(method, options)?;
        let mut trainer = Self { program: program.clone(), method, names, first_gradient, gradients: None };
        for (index, name) in trainer.names.iter().enumerate() {
            let Some(mut parameter) = trainer.method.state_output_mut(first_parameter + index) else {
                bail!(
                    Unsupported,
                    "the program holds `{name}` as a constant, so it cannot change; export it again"
                );
            };
            if let Some((bytes, layout)) = program.file_entry(name) {
                let (dtype, shape) = (parameter.dtype(), parameter.shape().to_vec());
                let layout = layout.filter(|layout| {
                    layout.dtype == dtype as i8
                        && layout.sizes.iter().map(|&size| size as usize).eq(shape.clone())
                });
                let stored = layout.and_then(|layout| {
                    let tensor =
                        Tensor::from_bytes(bytes.get(..parameter.bytes_mut().len())?, dtype, &shape).ok()?;
                    tensor
                        .with_dim_order(DimOrder::new(layout.dim_order.iter().map(|&axis| axis.into()))?)
                        .ok()
                });
                let misfit = || {
                    error!(
                        InvalidInput,
                        "the data's `{name}` is not {dtype} {shape:?}; give this model's .ptd file"
                    )
                };
                parameter.copy_from(&stored.ok_or_else(misfit)?)?;
            }
        }
        Ok(trainer)
    }

    /// The method's signature. Its outputs are the model's own, then the gradients, then the parameters.
    pub fn meta(&self) -> &MethodMeta {
        self.method.meta()
    }

    /// Computes the gradients for one batch, and gives the model's own outputs. The first is the loss.
    pub fn forward_backward(&mut self, inputs: &[Value]) -> Result<&[Value<'_>]> {
        self.gradients = None;
        let outputs = self.method.run(inputs)?;
        self.gradients = Some(false);
        Ok(&outputs[..self.first_gradient])
    }

    /// The model's own outputs in the last [`forward_backward`](Self::forward_backward).
    pub fn outputs(&self) -> Result<impl Iterator<Item = Value<'_>>> {
        ensure!(
            self.gradients.is_some(),
            InvalidInput,
            "there are no results yet; call `forward_backward` first"
        );
        Ok((0..self.first_gradient).filter_map(|index| self.method.output(index)))
    }

    /// The first of those, as a number.
    pub fn loss(&self) -> Result<f64> {
        let loss =
            self.outputs()?.next().and_then(|loss| loss.as_tensor().ok()).filter(|loss| loss.numel() == 1);
        Ok(match loss.map(|loss| (loss.dtype(), loss)) {
            Some((DType::F32, loss)) => loss.data::<f32>()?[0].into(),
            Some((DType::F64, loss)) => loss.data::<f64>()?[0],
            Some((DType::F16, loss)) => loss.data::<f16>()?[0].into(),
            Some((DType::BF16, loss)) => loss.data::<bf16>()?[0].into(),
            _ => bail!(
                Unsupported,
                "the first output of `{}` is not one float; return the loss first",
                self.meta().name()
            ),
        })
    }

    /// The same, or an error if it is NaN or infinite.
    pub fn finite_loss(&self) -> Result<f64> {
        let loss = self.loss()?;
        ensure!(
            loss.is_finite(),
            "the loss is {loss}, which is not finite; lower the learning rate, or look for NaN in the inputs"
        );
        Ok(loss)
    }

    fn named(&self, first: usize) -> impl Iterator<Item = (&str, Tensor<'_>)> {
        (first..)
            .zip(&self.names)
            .filter_map(|(index, name)| Some((&**name, self.method.output(index)?.as_tensor().ok()?)))
    }

    /// The parameters as they are now, by their names in the model.
    pub fn named_parameters(&self) -> impl Iterator<Item = (&str, Tensor<'_>)> {
        self.named(self.first_gradient + self.names.len())
    }

    /// Their gradients in the last [`forward_backward`](Self::forward_backward).
    pub fn named_gradients(&self) -> Result<impl Iterator<Item = (&str, Tensor<'_>)>> {
        self.outputs().map(|_| self.named(self.first_gradient))
    }

    /// Replaces a parameter by a tensor of its dtype and shape.
    pub fn set_parameter(&mut self, name: &str, value: &Tensor) -> Result<()> {
        let index = self.names.iter().position(|known| known == name);
        let parameter = index
            .and_then(|index| self.method.state_output_mut(self.first_gradient + self.names.len() + index));
        let Some(mut parameter) = parameter else {
            bail!(NotFound, "there is no parameter `{name}` (there are: {})", self.names.join(", "))
        };
        let (dtype, shape) = (parameter.dtype(), parameter.shape());
        ensure!(
            (value.dtype(), value.shape()) == (dtype, shape),
            InvalidInput,
            "`{name}` must be {dtype} {shape:?}, not {} {:?}",
            value.dtype(),
            value.shape()
        );
        parameter.copy_from(value)
    }

    /// Moves the parameters along the last gradients. If one of those is not finite, it fails and changes nothing.
    pub fn apply(&mut self, optimizer: &mut Optimizer) -> Result<()> {
        ensure!(
            self.gradients == Some(false),
            InvalidInput,
            "there are no new gradients; call `forward_backward` first"
        );
        optimizer.check()?;
        for ((name, parameter), (_, gradient)) in self.named_parameters().zip(self.named_gradients()?) {
            optimizer.admit(name, &parameter, &gradient)?;
        }
        self.gradients = Some(true);
        for (gradient, name) in (self.first_gradient..).zip(&self.names) {
            let both = self.method.state_output_with(gradient + self.names.len(), gradient);
            let (mut parameter, gradient) = both.ok_or_else(|| {
                error!(InvalidFile, "`{name}` overlaps its gradient; export the program again")
            })?;
            let order = parameter.dim_order();
            optimizer.update(name, (parameter.bytes_mut(), order), &gradient)?;
        }
        Ok(())
    }

    /// Trains on one batch, and gives its loss from before the update. If that is not finite, it fails and changes nothing.
    pub fn step(&mut self, inputs: &[Value], optimizer: &mut Optimizer) -> Result<f64> {
        self.forward_backward(inputs)?;
        let loss = self.finite_loss()?;
        self.apply(optimizer).map(|()| loss)
    }

    /// Writes a `.ptd` file of the parameters, and of all else that the program's data files hold.
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let others = self.program.data_keys().filter(|key| !self.names.iter().any(|name| name == key));
        let others = Vec::from_iter(others.filter_map(|key| Some((key, self.program.file_entry(key)?))));
        let trained = self.named_parameters().map(|(name, tensor)| {
            let layout = DataLayout {
                dtype: tensor.dtype() as i8,
                sizes: tensor.shape().iter().map(|&size| size as i32).collect(),
                dim_order: tensor.dim_order().axes(tensor.rank()).map(|axis| axis as u8).collect(),
            };
            (name, tensor.bytes(), Some(layout))
        });
        let entries = Vec::from_iter(
            trained.chain(others.iter().map(|(key, (bytes, layout))| (*key, &bytes[..], layout.clone()))),
        );
        write_data_file(&entries, &mut |bytes| out.write_all(bytes))
    }

    /// Saves that file. It appears whole or not at all, and may replace the one that training started from.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::replace::save(path.as_ref(), |out| self.write_to(out))
    }
}
