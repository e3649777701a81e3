//! Translates delegate calls, by opening their payloads.

use pteron::{Limits, Result, bail, ensure, error};

use super::graph::Wire;
use super::method::Translator;
use super::xnnpack;
use crate::flow::Flow;
use crate::model::{Delegate, Method};
use crate::payload;

impl<'g> Translator<'g> {
    /// `inputs` has an entry for each argument.
    pub fn delegate(
        &mut self,
        delegate: &Delegate,
        caller: &Method,
        args: &[usize],
        inputs: &[Option<Wire<'g>>],
    ) -> Result<Vec<Wire<'g>>> {
        if let Some(graph) = payload::xnnpack(delegate) {
            let tensors = Vec::from_iter(args.iter().map(|&arg| caller.tensor(arg)));
            xnnpack::translate(self, delegate, &graph, &tensors, inputs)
        } else if let Some(nested) = payload::nested(delegate) {
            let forward = nested.method("forward").map_err(|error| error!("{error}"))?;
            ensure!(self.depth < Limits::default().max_nesting, Limit, "programs are nested too deeply");
            self.charge(1 + forward.values.len())?;
            let (flow, mut named) = (Flow::of(forward)?, None);
            if !nested.named_data.is_empty() {
                self.charge(self.named.len())?;
                named.get_or_insert_with(|| self.named.clone()).extend(nested.named_data.iter().cloned());
            }
            let mut inner = Translator::new(self.graph, named.as_ref().unwrap_or(self.named));
            (inner.depth, inner.work) = (self.depth + 1, self.work);
            let outputs = inner.method(forward, &flow, inputs)?;
            self.refusals.append(&mut inner.refusals);
            self.work = inner.work;
            Ok(outputs.into_iter().flatten().map(|output| self.graph.adopt(output)).collect())
        } else if let (payload::DEMO, &[Some(x), Some(y), _]) = (&*delegate.backend, inputs) {
            Ok(vec![x + y])
        } else {
            bail!("its payload cannot be read; export the model without that backend")
        }
    }
}
