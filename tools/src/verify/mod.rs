//! Lists every way in which a program breaks the rules of a dialect, as PyTorch's export verifier does.
//!
//! ```
//! use pteron_builder::{MethodBuilder, Spec};
//! use pteron_tools::verify::{Dialects, verify};
//!
//! let m = MethodBuilder::new("forward");
//! let x = m.input(Spec::f32([4]));
//! x.assign(x.sin());
//! let violations = verify(m.build([x])?, Dialects::default().find("functional")?);
//! assert_eq!(violations[0].to_string(), "instruction 1 of `forward`: it mutates input 0 [mutation]");
//! # Ok::<(), pteron::Error>(())
//! ```

mod allow_list;
mod common;
mod dialects;
mod subject;

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use pteron::{Bytes, Limits, Result, error};

use crate::model::{Method, Program};
use crate::payload;
pub use allow_list::AllowList;
pub use dialects::Runnable;
pub use subject::{Mutated, Subject};

/// One broken rule.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// The method, unless it is about the file. A nested one is named as `forward/delegate 0/forward`.
    pub method: Option<String>,
    /// The instruction, if it is about one.
    pub instruction: Option<usize>,
    /// The rule's name, such as `operator`.
    pub rule: String,
    /// What is wrong.
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let place = match (&self.method, self.instruction) {
            (Some(method), Some(at)) => format!("instruction {at} of `{method}`: "),
            (Some(method), None) => format!("`{method}`: "),
            (None, _) => String::new(),
        };
        f.write_str(&format!("{place}{} [{}]", self.message, self.rule).replace(char::is_control, "\u{FFFD}"))
    }
}

/// Rules for programs, on top of those that every dialect has.
pub trait Dialect {
    /// The name that the dialect is found by.
    fn name(&self) -> &str;

    /// Whether programs may call this operator, such as `aten::add.out`. By default any.
    fn allows_operator(&self, _operator: &str) -> bool {
        true
    }

    /// Whether programs may have delegates of this backend. By default any.
    fn allows_backend(&self, _id: &str) -> bool {
        true
    }

    /// Applies any other rules to one method, and reports to `subject`.
    fn check(&self, _subject: &mut Subject) {}
}

/// Dialects by name. The default has `runnable`, `core-aten` and `functional`.
#[derive(Clone)]
pub struct Dialects(Vec<Arc<dyn Dialect>>);

impl Default for Dialects {
    fn default() -> Self {
        Self(vec![
            Arc::new(Runnable::default()),
            Arc::new(dialects::CoreAten),
            Arc::new(dialects::Functional),
        ])
    }
}

impl Dialects {
    /// Adds a dialect, in place of any with the same name.
    pub fn add(&mut self, dialect: impl Dialect + 'static) -> &mut Self {
        self.0.retain(|other| other.name() != dialect.name());
        self.0.push(Arc::new(dialect));
        self
    }

    /// The dialect with this name.
    pub fn find(&self, name: &str) -> Result<&dyn Dialect> {
        self.shared(name).map(|dialect| &**dialect)
    }

    fn shared(&self, name: &str) -> Result<&Arc<dyn Dialect>> {
        self.0.iter().find(|dialect| dialect.name() == name).ok_or_else(|| {
            let names: Vec<&str> = self.0.iter().map(|dialect| dialect.name()).collect();
            error!(NotFound, "there is no dialect \"{name}\" (there are: {})", names.join(", "))
        })
    }
}

/// Checks every method of a `.pte` file, and the programs nested in it. None found means that it passes.
pub fn verify(file: impl Into<Bytes>, dialect: &dyn Dialect) -> Vec<Violation> {
    let mut verifier = Verifier { dialect, violations: Vec::new(), seen: HashSet::new() };
    verifier.program(&file.into(), None, 0);
    verifier.violations
}

struct Verifier<'a> {
    dialect: &'a dyn Dialect,
    violations: Vec<Violation>,
    /// The nested programs that have been checked.
    seen: HashSet<(usize, usize)>,
}

impl Verifier<'_> {
    fn program(&mut self, file: &Bytes, outer: Option<&str>, depth: usize) {
        let mut report = |rule: &str, message| {
            self.violations.push(Violation {
                method: outer.map(Into::into),
                instruction: None,
                rule: rule.into(),
                message,
            });
        };
        if depth > Limits::default().max_nesting {
            return report("lowered-module", format!("programs are nested {depth} deep"));
        }
        let mut program = match Program::read(file.clone()) {
            Ok(program) => program,
            Err(error) => return report("file", error.to_string()),
        };
        program.methods.iter_mut().for_each(crate::flow::plan_buffers);
        let mut names = HashSet::new();
        for Method { name, .. } in program.methods.iter().filter(|method| !names.insert(&method.name)) {
            report("signature", format!("two methods are named `{name}`"));
        }
        let loadable = outer.is_none().then(|| pteron::Program::from_bytes(file.clone())).transpose();
        let loadable = loadable.map_err(|error| report("file", error.to_string())).unwrap_or_default();
        let loadable = loadable.map(|program| subject::Loadable { program, with_data: OnceCell::new() });
        let shared = common::shared_writes(&program);
        for method in &program.methods {
            let path = outer.map_or(method.name.clone(), |outer| format!("{outer}/{}", method.name));
            let mut subject = Subject::new(method, &path, loadable.as_ref());
            common::check(&mut subject, self.dialect, &shared);
            self.dialect.check(&mut subject);
            self.violations.extend(subject.finish());
            for (index, delegate) in method.delegates.iter().enumerate() {
                if let Some(nested) =
                    delegate.processed.as_ref().filter(|_| delegate.backend == payload::EXECUTOR)
                    && self.seen.insert(payload::identity(delegate))
                {
                    self.program(nested, Some(&format!("{path}/delegate {index}")), depth + 1);
                }
            }
        }
    }
}
