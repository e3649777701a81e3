//! What a dialect is given to check.

use std::cell::OnceCell;
use std::fmt::Display;

use pteron::{Program, Result};

use super::Violation;
use crate::flow::{Flow, Origin};
use crate::model::{Instruction, Method};

/// A file as the runtime sees it.
pub(super) struct Loadable {
    pub program: Program,
    /// With the data files, which are added once for all the methods.
    pub with_data: OnceCell<Result<Program>>,
}

/// One method under verification. Its indices may be invalid.
pub struct Subject<'a> {
    method: &'a Method,
    path: &'a str,
    /// The file, unless the method is in a nested program.
    pub(super) file: Option<&'a Loadable>,
    pub(super) flow: Option<Flow>,
    pub(super) violations: Vec<Violation>,
}

/// What an instruction changes in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mutated {
    /// The method's input at this position.
    Input(usize),
    /// The constant with this value index.
    Constant(usize),
    /// The state with this value index.
    State(usize),
}

impl<'a> Subject<'a> {
    pub(super) fn new(method: &'a Method, path: &'a str, file: Option<&'a Loadable>) -> Self {
        let mut subject = Self { method, path, file, flow: None, violations: Vec::new() };
        match Flow::of_unchecked(method) {
            Ok(flow) => subject.flow = Some(flow),
            Err(error) => subject.report(None, "file", error),
        }
        subject
    }

    /// The method.
    pub fn method(&self) -> &'a Method {
        self.method
    }

    /// Each instruction that changes an input, a constant or state, also through a view.
    pub fn mutations(&self) -> Vec<(usize, Mutated)> {
        let Some(flow) = &self.flow else { return Vec::new() };
        let changes = flow.defs.iter().enumerate().filter_map(|(index, def)| {
            let (at, buffer) = (def.maker.filter(|_| !def.is_view)?, flow.buffer(index));
            let tensor = self.method.tensor(buffer.value)?;
            // Of an unknown backend's arguments, only the last is certain to be written.
            let instruction = &self.method.instructions[at];
            let is_guess =
                matches!(instruction, Instruction::Delegate { args, .. } if args.last() != Some(&def.value));
            match buffer.origin {
                _ if is_guess && def.value != buffer.value => None,
                _ if tensor.is_constant() => Some((at, Mutated::Constant(buffer.value))),
                Origin::Input(position) => Some((at, Mutated::Input(position))),
                Origin::Earlier => Some((at, Mutated::State(buffer.value))),
                _ => None,
            }
        });
        changes.collect()
    }

    /// Records a violation of the named rule.
    pub fn report(&mut self, instruction: Option<usize>, rule: &str, message: impl Display) {
        let (method, rule, message) = (Some(self.path.into()), rule.into(), message.to_string());
        self.violations.push(Violation { method, instruction, rule, message });
    }

    pub(super) fn finish(mut self) -> Vec<Violation> {
        self.violations.sort_by_key(|violation| violation.instruction);
        self.violations.dedup();
        self.violations
    }
}
