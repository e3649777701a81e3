//! Takes rows of a table that is not stored as plain floats, such as an embedding, and widens only those.

use std::sync::Arc;

use pteron_compute::{Isa, bf16_to_f32, f16_to_f32};
use pteron_graph::passes::stored::Stored;
use pteron_graph::{Coded, Dim, Graph, Node, Op, Private, Role, Shapes, ValueId};
use pteron_runtime::{DType, Serial, bail};

use crate::routines::Body;

/// [`Op::Take`] along the first axis of a table. The one operand is the indices.
#[derive(Clone)]
pub(crate) struct Rows {
    /// It has a row for each index of the table's axes but the last.
    table: Coded,
}

pub(crate) fn take(graph: &mut Graph, node: &Node) -> Option<ValueId> {
    let (Op::Take(0), &[table, indices]) = (&node.op, &node.inputs[..]) else { return None };
    let is_plain = graph[table].constant.as_deref().is_some_and(|constant| constant.is_addressable());
    if is_plain || graph[table].dtype != DType::F32 || graph[table].rank() < 2 {
        return None;
    }
    let table = Stored::of(graph, table)?.matrix(graph[table].rank() - 1)?;
    table
        .codes
        .view()
        .is_contiguous()
        .then(|| graph.add(Op::Private(Arc::new(Rows { table })), &[indices]).ok())?
}

impl Private for Rows {
    fn name(&self) -> &'static str {
        "embedding"
    }

    fn role(&self) -> Role {
        Role::Computes
    }

    fn result_type(&self, operands: &[DType]) -> Option<DType> {
        matches!(operands, [DType::I32 | DType::I64]).then_some(DType::F32)
    }

    fn infer(&self, _: &dyn Shapes, out: &mut Vec<Dim>) -> Option<()> {
        out.extend(self.table.codes.shape()[1..].iter().map(|&size| Dim::fixed(size)));
        Some(())
    }

    fn made_bytes(&self) -> usize {
        0
    }
}

impl Rows {
    pub fn prepare(&self, isa: Isa) -> Body {
        let table = self.table.clone();
        let (count, [rows, len]) = (table.codes.shape()[0], table.shape);
        Box::new(move |cx, operands, out| {
            let (indices, codes) = (operands.args.tensor(0)?, &table.codes);
            let mut halves = cx.scratch::<u16>(if codes.bits() == 16 { len } else { 0 })?;
            for (position, out) in out.cast_mut::<f32>()?.chunks_exact_mut(rows / count * len).enumerate() {
                let index = match indices.dtype() {
                    DType::I32 => indices.cast::<i32>()?[position].into(),
                    _ => indices.cast::<i64>()?[position],
                };
                let Some(index) = usize::try_from(index).ok().filter(|&index| index < count) else {
                    bail!("index {index} is out of range for {count} rows");
                };
                for (row, out) in (index * (rows / count)..).zip(out.chunks_exact_mut(len)) {
                    let start = codes.view().offset + row * len;
                    if codes.bits() == 16 {
                        // The copy aligns them.
                        bytemuck::cast_slice_mut(&mut halves)
                            .copy_from_slice(&codes.storage()[2 * start..][..2 * len]);
                    }
                    match codes.dtype() {
                        DType::F16 => f16_to_f32(isa, bytemuck::cast_slice(&halves), out, &Serial),
                        DType::BF16 => bf16_to_f32(isa, bytemuck::cast_slice(&halves), out, &Serial),
                        _ => out.iter_mut().zip(start..).for_each(|(x, at)| *x = codes.float_at(at)),
                    }
                    table.decode(row, out);
                }
            }
            Ok(())
        })
    }
}
