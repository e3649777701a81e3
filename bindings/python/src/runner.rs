//! Runs a loaded method, or a group of them, with the GIL released.

use std::fmt;

use pteron::{Canceller, Method, MethodGroup, MethodMeta, Value, ValueInfo};
use pteron_tools::bundled::Tolerance;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};

use crate::devtools::{Bundle, EtDump};
use crate::errors::raise;
use crate::exclusive::Exclusive;
use crate::values::{self, Held, Library};

enum Loaded {
    One(Box<Method>),
    Group(MethodGroup),
}

impl Loaded {
    fn method(&mut self, index: usize) -> &mut Method {
        match self {
            Self::One(method) => method,
            Self::Group(group) => group.activate(index),
        }
    }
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
    #[pyo3(signature = (index, inputs, torch, dump = None))]
    fn run<'py>(
        &self,
        index: usize,
        inputs: &Bound<'py, PyTuple>,
        torch: bool,
        dump: Option<&EtDump>,
    ) -> PyResult<Bound<'py, PyList>> {
        let py = inputs.py();
        let meta =
            self.metas.get(index).ok_or_else(|| raise(pteron::error!(NotFound, "no method {index}")))?;
        let held = hold(inputs, meta)?;
        let library = library(&held, torch);
        self.loaded.with(py, |loaded| {
            let method = loaded.method(index);
            let outputs = match dump {
                Some(EtDump(dump)) => dump.with(py, |dump| {
                    py.detach(|| with_values(meta, &held, |inputs| dump.run(method, inputs))).map_err(raise)
                }),
                None => py.detach(|| with_values(meta, &held, |inputs| method.run(inputs))).map_err(raise),
            };
            list(py, outputs?, library)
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

    /// Runs a bundle's case, and gives the outputs if they are as it expects.
    #[expect(clippy::too_many_arguments, reason = "they are Python's")]
    fn verify<'py>(
        &self,
        py: Python<'py>,
        index: usize,
        bundle: &Bundle,
        case: usize,
        rtol: f64,
        atol: f64,
        torch: bool,
    ) -> PyResult<Bound<'py, PyList>> {
        let meta =
            self.metas.get(index).ok_or_else(|| raise(pteron::error!(NotFound, "no method {index}")))?;
        let case = bundle.case(meta.name(), case).map_err(raise)?;
        self.loaded.with(py, |loaded| {
            let method = loaded.method(index);
            let outputs = py.detach(|| {
                let outputs = method.run(&case.inputs()?)?;
                case.compare(outputs, Tolerance { rtol, atol }).map(|_| outputs)
            });
            list(py, outputs.map_err(raise)?, library(&[], torch))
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

/// Torch's if an input is, or if `torch` asks for that.
pub fn library(held: &[Held], torch: bool) -> Library {
    if torch || held.iter().any(|held| matches!(held, Held::Array(_, Library::Torch))) {
        Library::Torch
    } else {
        Library::NumPy
    }
}

pub fn list<'py>(py: Python<'py>, values: &[Value], library: Library) -> PyResult<Bound<'py, PyList>> {
    let list = PyList::empty(py);
    values.iter().try_for_each(|value| list.append(values::value(py, value, library)?))?;
    Ok(list)
}

pub fn hold(inputs: &Bound<PyTuple>, meta: &MethodMeta) -> PyResult<Vec<Held>> {
    if inputs.len() != meta.inputs().len() {
        // The runtime counts before it looks, and its error lists what the method takes.
        return Ok(inputs.iter().map(|_| Held::None).collect());
    }
    let pairs = inputs.iter().zip(meta.inputs()).enumerate();
    pairs.map(|(index, (object, expected))| values::input(&object, expected, &Place(index, meta))).collect()
}

pub fn with_values<T>(
    meta: &MethodMeta,
    held: &[Held],
    run: impl FnOnce(&[Value]) -> pteron::Result<T>,
) -> pteron::Result<T> {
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
    run(&inputs.collect::<pteron::Result<Vec<_>>>()?)
}
