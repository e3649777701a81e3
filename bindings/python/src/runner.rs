//! Runs a loaded method, or a group of them, with the GIL released.

use std::fmt;

use pteron::{Canceller, Method, MethodGroup, MethodMeta, Value, ValueInfo};
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::errors::raise;
use crate::exclusive::Exclusive;
use crate::values::{self, Held, Library};

enum Loaded {
    One(Box<Method>),
    Group(MethodGroup),
}

#[pyclass(frozen, module = "pteron._native")]
pub struct Runner {
    loaded: Exclusive<Loaded>,
    /// Kept outside the lock, so that inputs are converted before waiting for it.
    metas: Vec<MethodMeta>,
    canceller: Option<Canceller>,
}

/// A copy of a method's or a group's state. It lives in this process only.
#[pyclass(frozen, module = "pteron")]
pub struct Snapshot(Vec<pteron::Snapshot>);

#[pymethods]
impl Snapshot {
    /// The size of the copy, in bytes.
    #[getter]
    fn nbytes(&self) -> usize {
        self.0.iter().map(pteron::Snapshot::byte_len).sum()
    }
}

impl Runner {
    pub fn one(method: Method) -> Self {
        let (metas, canceller) = (vec![method.meta().clone()], Some(method.canceller()));
        Self { loaded: Exclusive::new(Loaded::One(method.into())), metas, canceller }
    }

    pub fn group(group: MethodGroup, metas: Vec<MethodMeta>) -> Self {
        Self { loaded: Exclusive::new(Loaded::Group(group)), metas, canceller: None }
    }

    fn detached<T: Send>(
        &self,
        py: Python,
        body: impl Send + FnOnce(&mut Loaded) -> pteron::Result<T>,
    ) -> PyResult<T> {
        self.loaded.with(py, |loaded| py.detach(|| body(loaded)).map_err(raise))
    }
}

#[pymethods]
impl Runner {
    /// Runs the method at `index`. The outputs are torch's if an input is, or if `torch` asks for that.
    fn run<'py>(
        &self,
        index: usize,
        inputs: &Bound<'py, PyTuple>,
        torch: bool,
    ) -> PyResult<Bound<'py, PyList>> {
        let py = inputs.py();
        let meta =
            self.metas.get(index).ok_or_else(|| raise(pteron::error!(NotFound, "no method {index}")))?;
        let held = hold(inputs, meta)?;
        let is_torch = torch || held.iter().any(|held| matches!(held, Held::Array(_, Library::Torch)));
        let library = if is_torch { Library::Torch } else { Library::NumPy };
        self.loaded.with(py, |loaded| {
            let outputs = py.detach(|| run(loaded, meta, &held)).map_err(raise)?;
            let list = PyList::empty(py);
            outputs.iter().try_for_each(|output| list.append(values::value(py, output, library)?))?;
            Ok(list)
        })
    }

    fn reset(&self, py: Python) -> PyResult<()> {
        self.detached(py, |loaded| match loaded {
            Loaded::One(method) => method.reset(),
            Loaded::Group(group) => group.reset(),
        })
    }

    fn snapshot(&self, py: Python) -> PyResult<Snapshot> {
        self.detached(py, |loaded| match loaded {
            Loaded::One(method) => Ok(Snapshot(vec![method.snapshot()?])),
            Loaded::Group(group) => group.snapshot().map(Snapshot),
        })
    }

    fn restore(&self, py: Python, snapshot: &Snapshot) -> PyResult<()> {
        self.detached(py, |loaded| match (loaded, &snapshot.0[..]) {
            (Loaded::One(method), [snapshot]) => method.restore(snapshot),
            (Loaded::One(_), _) => pteron::bail!(InvalidInput, "the snapshot is a group's, not a method's"),
            (Loaded::Group(group), snapshots) => group.restore(snapshots),
        })
    }

    fn cancel(&self) {
        self.canceller.iter().for_each(Canceller::cancel);
    }
}

/// Names an input in errors, as the runtime does.
struct Place<'a>(usize, &'a MethodMeta);

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "input {} of `{}`", self.0, self.1.name())
    }
}

fn hold(inputs: &Bound<PyTuple>, meta: &MethodMeta) -> PyResult<Vec<Held>> {
    if inputs.len() != meta.inputs().len() {
        // The runtime counts before it looks, and its error lists what the method takes.
        return Ok(inputs.iter().map(|_| Held::None).collect());
    }
    let pairs = inputs.iter().zip(meta.inputs()).enumerate();
    pairs.map(|(index, (object, expected))| values::input(&object, expected, &Place(index, meta))).collect()
}

fn run<'a>(loaded: &'a mut Loaded, meta: &MethodMeta, held: &[Held]) -> pteron::Result<&'a [Value<'a>]> {
    let mut arrays = Vec::with_capacity(held.len());
    for (index, pair) in held.iter().zip(meta.inputs()).enumerate() {
        if let (Held::Array(array, _), ValueInfo::Tensor(info)) = pair {
            let dense = array.dense(info.shape(), info.dim_order());
            arrays.push(dense.map_err(|error| error.within(format_args!("{}", Place(index, meta))))?);
        }
    }
    let mut arrays = arrays.iter();
    let inputs = held.iter().map(|held| match held {
        Held::None => Ok(Value::None),
        Held::Scalar(scalar) => Ok(Value::Scalar(*scalar)),
        Held::Text(text) => Ok(Value::Text(text)),
        Held::Array(..) => arrays.next().map_or(Ok(Value::None), |dense| dense.tensor().map(Value::Tensor)),
    });
    let inputs = inputs.collect::<pteron::Result<Vec<_>>>()?;
    match loaded {
        Loaded::One(method) => method.run(&inputs),
        Loaded::Group(group) => group.run(meta.name(), &inputs),
    }
}
