//! Opens delegates' payloads, and translates the calls of those that the importer leaves alone.

use pteron::{ErrorKind, Limits, Result, bail, ensure, error};
use pteron_import::regions::whole::Opaque;

use super::graph::Wire;
use super::method::Translator;
use super::plan::Named;
use crate::model::{Delegate, Program};
use crate::payload;

/// What a delegate turns out to be.
pub enum Contents {
    /// The kind of each of its nodes, which the graph will hold.
    Imported(Vec<String>),
    Nested(Program),
    /// The demo backend's sum of two tensors.
    Sum,
    /// With the reason.
    Unreadable(String),
}

/// How many bytes of payloads a translation may go through. Layers that are alike share one, so it is far more than
/// there are, but it keeps the work linear in the file.
pub fn payload_allowance(delegates: &[Delegate]) -> usize {
    let mut places = Vec::from_iter(delegates.iter().map(payload::identity));
    places.sort_unstable();
    let (mut end, mut distinct) = (0, 0usize);
    for (start, len) in places {
        distinct += (start + len).saturating_sub(end.max(start));
        end = end.max(start + len);
    }
    distinct.saturating_mul(64).saturating_add(16 << 20)
}

/// A delegate's contents, and what stands for it in a plan.
pub fn open(delegate: &Delegate, named: &Named) -> Result<(Contents, Option<Box<dyn pteron::Delegate>>)> {
    match read(delegate, named) {
        Ok((contents, opened)) => Ok((contents, Some(opened))),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Limit) => Err(error),
        Err(error) => Ok((Contents::Unreadable(error.to_string()), None)),
    }
}

fn read(delegate: &Delegate, named: &Named) -> Result<(Contents, Box<dyn pteron::Delegate>)> {
    let bytes = delegate.processed.clone().unwrap_or_default();
    Ok(match &*delegate.backend {
        payload::EXECUTOR => {
            let nested = Program::read_named(bytes, "its payload")?;
            let input_count = nested.method("forward").map_err(|error| error!("{error}"))?.inputs.len();
            (Contents::Nested(nested), Box::new(Opaque { input_count }))
        }
        payload::DEMO => (Contents::Sum, Box::new(Opaque { input_count: 2 })),
        _ => {
            let Some(payload) = payload::imported(delegate, &|key| named.get(key).map(Some)).transpose()?
            else {
                bail!("its payload cannot be read; export the model without that backend");
            };
            ensure!(payload.states()?.is_empty(), "it uses state, which lasts from run to run");
            (
                Contents::Imported(payload.node_names().into_iter().map(String::from).collect()),
                pteron_import::delegate(payload),
            )
        }
    })
}

impl<'g> Translator<'g> {
    /// The results of a call. `inputs` has an entry for each argument that it reads.
    pub fn delegate(
        &mut self,
        contents: &Contents,
        inputs: &[Option<Wire<'g>>],
        named: &Named,
    ) -> Result<Vec<Wire<'g>>> {
        match (contents, inputs) {
            (Contents::Nested(nested), _) => {
                ensure!(self.depth < Limits::default().max_nesting, Limit, "programs are nested too deeply");
                let named = Named { own: nested.named_data.iter().cloned().collect(), outer: Some(named) };
                let forward = nested.method("forward")?;
                self.depth += 1;
                let outputs = self.method(forward, inputs, &named);
                self.depth -= 1;
                Ok(outputs?.into_iter().flatten().collect())
            }
            (Contents::Sum, &[Some(x), Some(y), ..]) => Ok(vec![x + y]),
            (Contents::Unreadable(why), _) => bail!("{why}"),
            _ => bail!("its arguments do not fit its payload"),
        }
    }
}
