//! Tells what each node of a payload reads and makes.

use foldhash::HashMap;
use pteron_graph::{Graph, ValueId};
use pteron_runtime::{DType, Result};

use super::nodes;
use super::payload::Payload;
use super::values::Values;
use crate::{Outline, Sketch, Source, Subgraph};

impl Payload {
    pub(super) fn sketch(
        &self,
        graph: &mut Graph,
        inputs: &[Option<ValueId>],
        outputs: &[DType],
    ) -> Result<Outline> {
        let (mut makers, mut sketches) = (HashMap::default(), Vec::new());
        let source = |values: &Values, makers: &HashMap<u32, usize>, id: u32| match makers.get(&id) {
            Some(&position) => Some(Source::Node(position)),
            None => values.argument(id).map(Source::Argument),
        };
        let values = self.translate(graph, inputs, &mut |values, node| {
            let (mut sources, mut weights) = (Vec::new(), Vec::new());
            for &id in &values.read {
                match source(values, &makers, id) {
                    Some(source) => sources.push(source),
                    None => weights.extend(values.stored(id)?),
                }
            }
            let result = |&(id, value): &(u32, ValueId)| {
                let mut result = values.graph[value].clone();
                if values.is_quantized(id)? {
                    result.dtype = values.dtype(id)?;
                }
                Ok(result)
            };
            let results = values.written.iter().map(result).collect::<Result<_>>()?;
            makers.extend(values.written.iter().map(|&(id, _)| (id, sketches.len())));
            sketches.push(Sketch { clamp: nodes::clamp(node), sources, weights, results });
            Ok(())
        })?;
        let ids = (0..outputs.len()).map(|position| values.output_id(self.input_count(), position));
        let sources = ids.map(|id| Ok(source(&values, &makers, id?))).collect::<Result<_>>()?;
        values.outputs(self.input_count(), outputs)?;
        Ok(Outline { nodes: sketches, outputs: sources })
    }
}
