//! Checks that running the stages in order keeps the method's meaning.

use std::collections::HashMap;

use pteron::{Error, Result, bail, ensure, error};
use pteron_partition::SplitError;

use crate::flow::{Flow, Use, operator_of};
use crate::model::{Instruction, Method};

/// A method with its instructions' tags, for messages that name both.
pub struct Tagged<'a> {
    pub method: &'a Method,
    pub order: &'a [&'a str],
    pub tags: &'a [Option<&'a str>],
}

impl Tagged<'_> {
    /// The stage of each instruction.
    pub fn stages(&self) -> Result<Vec<usize>> {
        let Method { name, instructions, .. } = self.method;
        if let Some(at) = instructions.iter().position(|step| matches!(step, Instruction::JumpFalse { .. })) {
            bail!(
                Unsupported,
                "`{name}` branches at instruction {at}; only straight-line methods can be split"
            );
        }
        let (given, count) = (self.tags.len(), instructions.len());
        ensure!(
            given <= count,
            InvalidInput,
            "there are {given} tags, but `{name}` has {count} instructions"
        );
        let mut positions = HashMap::new();
        for (position, tag) in self.order.iter().enumerate() {
            let is_new = positions.insert(*tag, position).is_none();
            ensure!(is_new, InvalidInput, "the list of tags has \"{tag}\" twice");
        }
        let stage = |at: usize| match self.tags.get(at).copied().flatten() {
            None => bail!(InvalidInput, "{} has no tag; every instruction needs one", self.name(at)),
            Some(tag) => positions.get(tag).copied().ok_or_else(|| {
                error!(InvalidInput, "{} has a tag that is not in the list of tags", self.name(at))
            }),
        };
        (0..count).map(stage).collect()
    }

    pub fn explain(&self, error: SplitError) -> Error {
        let SplitError::LaterTag { user, maker } = error else { return error!(InvalidInput, "{error}") };
        let (user, maker) = (self.name(user), self.name(maker));
        error!(InvalidInput, "{user} uses a result of {maker}, whose tag comes later; {CURE}")
    }

    /// The splitter knows nothing of mutation: a tensor must be read before it is changed, and a view that sees
    /// a change must stay with its base. `readers` has the stage and reads of each instruction, then each output.
    pub fn check_mutation(&self, flow: &Flow, readers: &[(usize, &[Use])]) -> Result<()> {
        let mut last_reader: HashMap<usize, usize> = HashMap::new();
        for (at, &(stage, reads)) in readers.iter().enumerate() {
            let writes = flow.steps.get(at).map_or(&[][..], |step| &step.writes);
            for read in reads {
                if let Some(view) = read.live_view.filter(|&view| readers[view].0 != stage) {
                    let (user, view) = (self.name(at), self.name(view));
                    bail!(
                        InvalidInput,
                        "{user} needs the view from {view} to share bytes; give both one tag"
                    );
                }
                let reader = last_reader.entry(read.version).or_insert(at);
                let changes =
                    |&def: &usize| flow.is_update(def) && flow.defs[def].buffer == flow.defs[read.def].buffer;
                if readers[*reader].0 <= stage {
                    *reader = at;
                } else if writes.iter().any(changes) {
                    let (user, reader) = (self.name(at), self.name(*reader));
                    bail!(
                        InvalidInput,
                        "{user} changes a tensor that {reader}, whose tag comes later, reads first; {CURE}"
                    );
                }
            }
        }
        Ok(())
    }

    fn name(&self, at: usize) -> String {
        let what = match self.method.instructions.get(at) {
            None => return format!("output {}", at - self.method.instructions.len()),
            Some(Instruction::Delegate { delegate, .. }) => &self.method.delegates[*delegate].backend,
            Some(other) => operator_of(other).unwrap_or("move"),
        };
        let tag = self.tags.get(at).copied().flatten().map(|tag| format!(", tag \"{tag}\""));
        format!("instruction {at} ({what}{})", tag.unwrap_or_default())
    }
}

const CURE: &str = "reorder the tags, or give the two the same one";
