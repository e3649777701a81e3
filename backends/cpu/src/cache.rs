//! Lets attention over a cache stop where its mask hides the rest.
//!
//! A hidden key has the weight 0 only if its score is finite, and 0 times a value is 0 only if that is finite too. Reading
//! them to find out is the very cost to save. So the step looks at what each run puts into the cache, and at all of it only
//! after a reset or a restore.

use std::cell::Cell;
use std::sync::Arc;

use pteron_compute::{self as compute, Strided};
use pteron_graph::{Argument, Dim, Graph, Node, Op, Private, Role, Shapes, ValueId};
use pteron_runtime::{Context, DType, Result, Scalar};

use crate::routines::Operands;

/// With queries, keys and their scale up to this, no score of up to [`MAX_DEPTH`] products passes 2e25.
const LARGE: f32 = 1e7;
const MAX_DEPTH: usize = 1 << 14;
/// A mask at or below the first hides a key, if it is above the second for another. The weight is then under e^-1e29.
const HIDDEN: [f32; 2] = [-1e30, -1e20];

/// Attention with a mask. Its last two operands are what this run has put into the keys and into the values.
pub(crate) struct Cached(pub Op);

/// The rule for attention whose keys and values are each a state that only one `index_put_` ever writes.
pub(crate) fn watch(graph: &mut Graph, node: &Node, updates: &[usize]) -> Option<ValueId> {
    let (Op::Attention(op), &[_, keys, values, _]) = (&node.op, &node.inputs[..]) else { return None };
    let news = [keys, values].map(|mut cache| {
        while let Some((Op::Reshape(_), &[x])) = graph.made_by(cache) {
            cache = x;
        }
        graph[cache].state.filter(|&state| updates[state] == 1 && graph.states[state].first.is_some())?;
        let (Op::Call(put), operands) = graph.made_by(cache)? else { return None };
        let Argument::Input(new) = *put.args.get(2)? else { return None };
        let replaces = put.name() == "index_put_" && put.number(3).map(Scalar::to_i64) == Some(0);
        Some(operands[new]).filter(|&new| replaces && graph[new].dtype == DType::F32)
    });
    let operands = [&node.inputs[..], &[news[0]?, news[1]?]].concat();
    (op.scale.abs() <= LARGE)
        .then(|| graph.add(Op::Private(Arc::new(Cached(node.op.clone()))), &operands).ok())?
}

fn is_modest(numbers: &[f32]) -> bool {
    numbers.chunks(256).all(|chunk| chunk.iter().fold(true, |all, number| all & (number.abs() <= LARGE)))
}

/// The epoch in which the whole cache was last looked at, and whether it has been modest since.
#[derive(Default)]
pub(crate) struct Watch(Cell<Option<(u64, bool)>>);

impl Watch {
    /// Whether the queries, keys and values are all modest. It must be asked in every run.
    pub fn is_modest(&self, cx: &Context, operands: &Operands) -> Result<bool> {
        let Some(epoch) = cx.state_epoch() else { return Ok(false) };
        let (was, first) =
            self.0.get().filter(|known| known.0 == epoch).map_or((true, 1), |known| (known.1, 4));
        let is = was && is_modest(operands.floats(first)?) && is_modest(operands.floats(first + 1)?);
        self.0.set(Some((epoch, is)));
        Ok(is && is_modest(operands.floats(0)?))
    }
}

/// How many of the first keys matter, if all operands are modest.
pub(crate) fn seen_keys(kernel: &compute::Attention, mask: Strided<4>) -> usize {
    if mask.strides[3] != 1 || kernel.depth > MAX_DEPTH {
        return kernel.keys;
    }
    let sizes = [kernel.batch, kernel.heads, kernel.queries];
    let [batch, heads, queries] = [0, 1, 2].map(|axis| if mask.strides[axis] == 0 { 1 } else { sizes[axis] });
    let seen = |index: usize| {
        let at = [index / queries / heads, index / queries % heads, index % queries];
        let row = &mask.data[at.iter().zip(mask.strides).map(|(at, stride)| at * stride).sum::<usize>()..]
            [..kernel.keys];
        let len = row.iter().rposition(|&term| term > HIDDEN[0] || term.is_nan()).map_or(0, |last| last + 1);
        if row[..len].iter().rev().any(|&term| term > HIDDEN[1]) { len } else { kernel.keys }
    };
    (0..batch * heads * queries).map(seen).max().unwrap_or(0)
}

/// The operands of the attention itself.
struct Own<'a>(&'a dyn Shapes);

impl Shapes for Own<'_> {
    fn count(&self) -> usize {
        4
    }

    fn get(&self, index: usize) -> Option<&[Dim]> {
        self.0.get(index)
    }
}

impl Private for Cached {
    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn role(&self) -> Role {
        Role::Heavy
    }

    fn result_type(&self, operands: &[DType]) -> Option<DType> {
        self.0.result_type(operands).ok()
    }

    fn infer(&self, operands: &dyn Shapes, out: &mut Vec<Dim>) -> Option<()> {
        self.0.try_infer(&Own(operands), out)
    }

    fn made_bytes(&self) -> usize {
        0
    }
}
