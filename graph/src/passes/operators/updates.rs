//! Puts a token's keys and values straight into their cache. The exporter copies the cache, changes the copy, and copies
//! that back.

use crate::{Argument, Graph, Loading, Op, ValueId};

/// Makes each `index_put` of a state, whose result is that state's next version, an update in place.
pub fn put_in_place(graph: &mut Graph, cx: &Loading) {
    let Some(kernel) = cx.kernel("aten::index_put_").filter(|_| !graph.states.is_empty()) else { return };
    let mut versions: Vec<Option<ValueId>> = vec![None; graph.value_count()];
    for write in 0..graph.nodes.len() {
        let (Op::Write(_), &[old, contents]) = (&graph.nodes[write].op, &graph.nodes[write].inputs[..])
        else {
            continue;
        };
        let (Some(put), new) = (graph[contents].producer, graph.nodes[write].outputs[0]) else { continue };
        let put = &mut graph.nodes[put];
        let Op::Call(call) = &mut put.op else { continue };
        if call.name() == "index_put.out"
            && put.inputs.first() == Some(&old)
            && !put.inputs[1..].contains(&old)
        {
            call.args.truncate(kernel.signature().len());
            (call.kernel, call.args[0]) = (kernel, Argument::Updated { input: 0, output: 0 });
            (put.outputs[0], versions[contents.0]) = (new, Some(new));
            // With no result and no effect, it is swept away.
            (graph.nodes[write].op, graph.nodes[write].outputs) = (Op::Copy, Vec::new());
        }
    }
    let uses = graph.nodes.iter_mut().flat_map(|node| &mut node.inputs).chain(&mut graph.outputs);
    uses.for_each(|value| *value = versions[value.0].unwrap_or(*value));
    graph.sweep();
}
