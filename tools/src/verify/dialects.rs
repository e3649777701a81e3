//! The built-in dialects.

use std::sync::Arc;

use pteron::{Bytes, ErrorKind, Limits, Options, Param, ParamKind, Program, Registry};

use super::subject::Loadable;
use super::{Dialect, Mutated, Subject};
use crate::model::{Instruction, Method, Value};

/// `runnable`: a registry has each operator and backend, each call fits its kernel, and each method loads.
pub struct Runnable {
    registry: Arc<Registry>,
    data: Vec<Bytes>,
    limits: Limits,
}

impl Default for Runnable {
    fn default() -> Self {
        Self::new(pteron::standard_registry())
    }
}

impl Runnable {
    /// The dialect of programs that run on this registry.
    pub fn new(registry: impl Into<Arc<Registry>>) -> Self {
        Self { registry: registry.into(), data: Vec::new(), limits: Limits::default() }
    }

    /// Adds a `.ptd` file. With none, a method that needs one is checked, but not loaded.
    #[must_use]
    pub fn with_data(mut self, file: impl Into<Bytes>) -> Self {
        self.data.push(file.into());
        self
    }

    /// Sets the limits under which each method must load.
    #[must_use]
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    fn load(&self, file: &Loadable, method: &str) -> pteron::Result<()> {
        let add_data = || self.data.iter().cloned().try_fold(file.program.clone(), Program::with_data_bytes);
        let program = file.with_data.get_or_init(add_data).as_ref().map_err(Clone::clone)?;
        let options =
            Options::new().registry(self.registry.clone()).limits(self.limits).optimize(false).threads(1);
        match program.method_with(method, &options) {
            Err(error) if error.kind() != ErrorKind::NotFound || !self.data.is_empty() => Err(error),
            _ => Ok(()),
        }
    }
}

impl Dialect for Runnable {
    fn name(&self) -> &str {
        "runnable"
    }

    fn allows_operator(&self, operator: &str) -> bool {
        self.registry.kernel(operator).is_some()
    }

    fn allows_backend(&self, id: &str) -> bool {
        self.registry.backend(id).is_some()
    }

    fn check(&self, subject: &mut Subject) {
        let method = subject.method();
        for (at, instruction) in method.instructions.iter().enumerate() {
            let Instruction::Kernel { operator, args } = instruction else { continue };
            let Some(signature) = self.registry.kernel(operator).map(|kernel| kernel.signature()) else {
                continue;
            };
            let (given, wanted) = (args.len(), signature.len());
            if given != wanted && given != wanted + 1 {
                subject.report(
                    Some(at),
                    "arguments",
                    format!("it has {given}, but {operator} takes {wanted}"),
                );
                continue;
            }
            for (position, (param, &value)) in signature.iter().zip(args).enumerate() {
                if !may_fit(method, param, value) {
                    let message = format!("argument {position} of {operator} must be {:?}", param.kind);
                    subject.report(Some(at), "arguments", message);
                }
            }
        }
        report_mutations(subject, |mutated| matches!(mutated, Mutated::Constant(_)));
        // The loader has the last word, but stops at its first complaint, which would repeat one of the above.
        if let Some(file) = subject.file.filter(|_| subject.violations.is_empty())
            && let Err(error) = self.load(file, &method.name)
        {
            subject.report(None, "load", error);
        }
    }
}

/// Tells tensors, lists of them and other values apart. The finer points are the loader's.
fn may_fit(method: &Method, param: &Param, value: usize) -> bool {
    use ParamKind as Kind;
    let takes_tensor = matches!(param.kind, Kind::Tensor | Kind::TensorMut | Kind::InPlace);
    match method.values.get(value) {
        _ if param.kind == Kind::Ignored => true,
        Some(Value::Tensor(_)) => takes_tensor,
        Some(Value::TensorList(items) | Value::OptionalTensorList(items)) if !items.is_empty() => {
            matches!(param.kind, Kind::TensorList | Kind::OptionalTensorList | Kind::TensorListMut)
        }
        Some(Value::None) => param.optional || !takes_tensor,
        Some(_) => !takes_tensor,
        None => true,
    }
}

/// `core-aten`: only Core ATen, prim and dim-order operators, and no delegates.
pub struct CoreAten;

impl Dialect for CoreAten {
    fn name(&self) -> &str {
        "core-aten"
    }

    fn allows_operator(&self, operator: &str) -> bool {
        let core = || include_str!("core_aten.txt").lines().filter(|line| !line.starts_with('#'));
        match operator.split_once("::") {
            Some(("aten", name)) => core().flat_map(str::split_whitespace).any(|known| known == name),
            Some(("executorch_prim" | "dim_order_ops", _)) => true,
            _ => false,
        }
    }

    fn allows_backend(&self, _: &str) -> bool {
        false
    }
}

/// `functional`: no constant or input is mutated. State may be.
pub struct Functional;

impl Dialect for Functional {
    fn name(&self) -> &str {
        "functional"
    }

    fn check(&self, subject: &mut Subject) {
        report_mutations(subject, |mutated| !matches!(mutated, Mutated::State(_)));
    }
}

fn report_mutations(subject: &mut Subject, is_forbidden: fn(Mutated) -> bool) {
    for (at, mutated) in subject.mutations().into_iter().filter(|(_, mutated)| is_forbidden(*mutated)) {
        let what = match mutated {
            Mutated::Input(position) => format!("input {position}"),
            Mutated::Constant(value) => format!("the constant in value {value}"),
            Mutated::State(value) => format!("the state in value {value}"),
        };
        subject.report(Some(at), "mutation", format!("it mutates {what}"));
    }
}
