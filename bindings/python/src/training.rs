//! `pteron::train`, for parameters that Python holds.

use std::path::PathBuf;

use pteron::{DType, DimOrder, MethodMeta, Tensor, ValueInfo, error, train};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::errors::raise;
use crate::exclusive::Exclusive;
use crate::options::Options;
use crate::program::Program;
use crate::runner::{hold, library, list, with_values};
use crate::values;

#[pyclass(frozen, module = "pteron._native")]
pub struct Trainer(Exclusive<train::Trainer>, MethodMeta);

fn named<'py, 'a>(
    py: Python<'py>,
    tensors: impl Iterator<Item = (&'a str, Tensor<'a>)>,
    torch: bool,
) -> PyResult<Bound<'py, PyDict>> {
    let all = PyDict::new(py);
    tensors.into_iter().try_for_each(|(name, tensor)| {
        all.set_item(name, values::tensor(py, &tensor, library(&[], torch))?)
    })?;
    Ok(all)
}

#[pymethods]
impl Trainer {
    #[new]
    fn new(py: Python, program: &Program, method: &str, options: &Options) -> PyResult<Self> {
        let trainer = py.detach(|| train::Trainer::new(&program.0, method, &options.0)).map_err(raise)?;
        let meta = trainer.meta().clone();
        Ok(Self(Exclusive::new(trainer), meta))
    }

    fn parameters<'py>(&self, py: Python<'py>, torch: bool) -> PyResult<Bound<'py, PyDict>> {
        self.0.with(py, |trainer| named(py, trainer.named_parameters(), torch))
    }

    /// Takes all of them, in their order.
    fn set_parameters(&self, py: Python, parameters: Vec<(String, Bound<PyAny>)>) -> PyResult<()> {
        let infos = self.1.outputs().iter().rev().take(parameters.len()).rev();
        for ((name, object), info) in parameters.iter().zip(infos) {
            let ValueInfo::Tensor(info) = info else {
                return Err(raise(error!(InvalidInput, "`{name}` is no parameter")));
            };
            let (array, _) = values::array(object, info.dtype(), false, name)?;
            let dense = array.dense(info.shape(), info.dim_order()).map_err(raise)?;
            self.0.with(py, |trainer| {
                dense.tensor().and_then(|tensor| trainer.set_parameter(name, &tensor)).map_err(raise)
            })?;
        }
        Ok(())
    }

    /// The model's own outputs, and the gradients.
    fn forward_backward<'py>(
        &self,
        inputs: &Bound<'py, PyTuple>,
        torch: bool,
    ) -> PyResult<(Bound<'py, PyList>, Bound<'py, PyDict>)> {
        let (py, held) = (inputs.py(), hold(inputs, &self.1)?);
        self.0.with(py, |trainer| {
            let outputs = py
                .detach(|| with_values(&self.1, &held, |inputs| trainer.forward_backward(inputs)))
                .map_err(raise)?;
            Ok((
                list(py, outputs, library(&[], torch))?,
                named(py, trainer.named_gradients().map_err(raise)?, torch)?,
            ))
        })
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        self.0.with(py, |trainer| py.detach(move || train::Trainer::save(trainer, path)).map_err(raise))
    }
}

#[pyclass(frozen, module = "pteron._native")]
pub struct Optimizer(Exclusive<train::Optimizer>);

impl Optimizer {
    fn of(optimizer: train::Optimizer) -> PyResult<Self> {
        optimizer.check().map(|()| Self(Exclusive::new(optimizer))).map_err(raise)
    }
}

#[pymethods]
impl Optimizer {
    #[staticmethod]
    fn sgd(rate: f64, momentum: f64, dampening: f64, decay: f64, nesterov: bool) -> PyResult<Self> {
        Self::of(
            train::Optimizer::sgd(rate)
                .momentum(momentum)
                .dampening(dampening)
                .weight_decay(decay)
                .nesterov(nesterov),
        )
    }

    #[staticmethod]
    fn adamw(rate: f64, betas: (f64, f64), epsilon: f64, decay: f64) -> PyResult<Self> {
        Self::of(train::Optimizer::adamw(rate).betas(betas.0, betas.1).epsilon(epsilon).weight_decay(decay))
    }

    /// The new value of each parameter. It is given with its name, the name of its dtype and its gradient.
    fn step<'py>(
        &self,
        py: Python<'py>,
        all: Vec<(String, String, Bound<PyAny>, Bound<PyAny>)>,
        torch: bool,
    ) -> PyResult<Bound<'py, PyDict>> {
        let mut arrays = Vec::new();
        for (name, dtype, parameter, gradient) in &all {
            let known = [DType::F32, DType::F16, DType::BF16].into_iter().find(|known| known.name() == dtype);
            let dtype = known.ok_or_else(|| {
                raise(error!(
                    Unsupported,
                    "`{name}` is {dtype}, which cannot be trained; export it as float32"
                ))
            })?;
            arrays.extend([
                values::array(parameter, dtype, false, name)?.0,
                values::array(gradient, dtype, false, name)?.0,
            ]);
        }
        let dense = arrays
            .iter()
            .map(|array| array.dense(&[], DimOrder::CONTIGUOUS))
            .collect::<pteron::Result<Vec<_>>>()
            .map_err(raise)?;
        let pairs = all
            .iter()
            .zip(dense.chunks(2))
            .map(|(given, dense)| Ok((&*given.0, dense[0].tensor()?, dense[1].tensor()?)));
        let pairs = pairs.collect::<pteron::Result<Vec<_>>>().map_err(raise)?;
        let new = self.0.with(py, |optimizer| py.detach(|| optimizer.stepped(&pairs)).map_err(raise))?;
        let tensors = pairs
            .iter()
            .zip(&new)
            .map(|((name, old, _), bytes)| Ok((*name, Tensor::from_bytes(bytes, old.dtype(), old.shape())?)));
        named(py, tensors.collect::<pteron::Result<Vec<_>>>().map_err(raise)?.into_iter(), torch)
    }
}
