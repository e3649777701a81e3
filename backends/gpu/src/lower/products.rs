//! Products, linear layers and convolutions. All are one product, and differ in how they read its operands.

use std::ops::Range;
use std::sync::Arc;

use pteron_graph::{ConvShape, Filter, Form, Node, Op, Unary, Value};
use pteron_runtime::{DType, Result, bail};

use super::depthwise::FEW_OUTPUTS;
use super::elementwise::{activated, unary};
use super::images::{set_images, with_window};
use super::jobs::Job;
use super::tiling::{Sizes, Tiling};
use super::{ArrayId, Lowering, Order, Store, StoreId, inference};
use crate::array::{Array, volume};
use crate::lanes::Lane;
use crate::shader::{Expr, Kernel, Parameters, wgsl};
use crate::weights::Matrix;

/// How the left operand is read.
#[derive(Clone, Copy)]
enum Left {
    Rows,
    Images { shape: ConvShape, is_transposed: bool },
}

impl Left {
    fn apply(self, kernel: Kernel) -> Result<Kernel> {
        let Self::Images { shape, is_transposed } = self else { return Ok(kernel) };
        Ok(with_window(kernel, &shape.window)?.flag("IMAGES", true).flag("TRANSPOSED", is_transposed))
    }

    /// How many steps of this depth lie together.
    fn run(self, depth: usize) -> usize {
        if let Self::Images { shape, .. } = self { shape.inputs / shape.groups } else { depth }
    }

    /// Describes a layer's outputs in a range. `arrays` are its input, its result, and its weights unless they are packed.
    fn describe(
        self,
        p: &mut Parameters,
        arrays: &[Array],
        outputs: &Range<usize>,
        [depth, share]: [usize; 2],
    ) -> Sizes {
        let (x, result, run) = (&arrays[0], &arrays[1], self.run(depth));
        let (&width, pixels) = result.shape().split_last().unwrap_or((&1, &[]));
        let (columns, start) = match self {
            Self::Images { shape, .. } => {
                set_images(p, x, result);
                let each = shape.outputs / shape.groups;
                (each.min(outputs.len()), (outputs.start / each * run) as i64)
            }
            Self::Rows => (outputs.len(), x.offset),
        };
        let (stack, first) = (outputs.len() / columns, (outputs.start / share) as i64);
        let weights = arrays.get(2).map_or((0, columns.div_ceil(4)), |own| (own.offset, columns * depth));
        let starts = [(start, run), weights, (first, columns)];
        p.walk(0, &starts.map(|(offset, step)| Array::of_axes(offset, [(stack, step as i64)])));
        p.size("left_row", depth).size("left_step", 1).size("result_pitch", width);
        Sizes { stack, rows: volume(pixels), columns, taps: depth / run.max(1), run }
    }
}

impl Lowering<'_> {
    /// The kernels for a result whose rows are counted by these axes. Both operands lie in runs of `grain` steps.
    fn tilings(
        &self,
        x: ArrayId,
        result: &Value,
        rows: Range<usize>,
        may_shrink: bool,
        grain: usize,
    ) -> Vec<Tiling> {
        let (rows, entry) = (&result.shape[rows], self.entry(x));
        let most = [rows.iter().map(|dim| dim.bound).product(), result.count()];
        let may_shrink = may_shrink && rows.iter().any(|dim| !dim.is_fixed());
        let grain = if entry.order == Order::Dense && entry.is_aligned { grain } else { 1 };
        Tiling::all(self.abilities.tiles, most, may_shrink, grain)
    }

    fn product(&self, tiling: Tiling, x: ArrayId) -> Kernel {
        tiling
            .apply(Kernel::new(wgsl!("product")))
            .with(wgsl!("operands"))
            .read_fours("x", self.entry(x).store)
    }

    pub(super) fn matmul(&mut self, node: &Node) -> Result<()> {
        let (x, y, result) = (self.stored(node.inputs[0])?, self.stored(node.inputs[1])?, self.result(node)?);
        let value = &self.graph[node.outputs[0]];
        let depth =
            self.graph[node.inputs[0]].shape.last().filter(|dim| dim.is_fixed()).map_or(1, |dim| dim.bound);
        let tilings = self.tilings(x, value, value.rank() - 2..value.rank() - 1, true, depth);
        let kernel = |&tiling: &Tiling| {
            self.product(tiling, x).read("y", self.source(y)).launch(&[x, y, result], move |arrays, p| {
                let (stack, matrix) = arrays[2].shape().split_at(arrays[2].rank() - 2);
                let starts = [0, 1, 2]
                    .map(|index| arrays[index].splice(arrays[index].rank() - 2, 2, []).repeated(stack));
                let [left, right] = [0, 1].map(|index| &arrays[index].strides()[arrays[index].rank() - 2..]);
                p.walk(0, &starts).step("left_row", left[0]).step("left_step", left[1]);
                p.step("right_step", right[0]).step("right_column", right[1]).size("result_pitch", matrix[1]);
                let (stack, run) = (volume(stack), arrays[0].shape()[arrays[0].rank() - 1]);
                tiling.launch(p, Sizes { stack, rows: matrix[0], columns: matrix[1], taps: 1, run })
            })
        };
        self.compute(node, self.headed(result, &[x, y], tilings.iter().map(kernel).collect()))
    }

    /// A layer whose weights are computed.
    pub(super) fn filter(&mut self, node: &Node, filter: &Filter) -> Result<()> {
        let (left, shape) = match filter.form {
            Form::Conv(shape) if !filter.is_dynamic => (Left::Images { shape, is_transposed: false }, shape),
            Form::Transposed(shape, _) if !filter.is_dynamic => {
                (Left::Images { shape, is_transposed: true }, shape)
            }
            _ => bail!(Unsupported, "the GPU has no kernel for its weights"),
        };
        let (x, y, result) = (self.dense(node.inputs[0])?, self.dense(node.inputs[1])?, self.result(node)?);
        let (value, depth) = (&self.graph[node.outputs[0]], volume(&shape.filter_shape()[1..]));
        let tiling = self.tilings(x, value, 0..value.rank() - 1, false, left.run(depth))[0];
        let kernel = left.apply(self.product(tiling, x))?.read("y", self.source(y));
        let kernel = kernel.fix("right_column", depth as u32).fix("right_step", 1).launch(
            &[x, result, y],
            move |arrays, p| {
                let sizes = left.describe(p, arrays, &(0..shape.outputs), [depth, 1]);
                tiling.launch(p, sizes)
            },
        );
        let mut draft = self.draft(self.headed(result, &[x, y], vec![kernel]), &node.inputs[2..]);
        if let Some(&bias) = node.inputs.get(2) {
            draft.job.expr = Expr::call("add", Lane::Real, [Expr::First, self.term(&mut draft, bias)?])?;
        }
        self.compute(node, draft.job)
    }

    pub(super) fn layer(&mut self, node: &Node) -> Result<()> {
        let result = self.result(node)?;
        let mut own = result;
        if node.inputs.len() > 1 {
            // Without the residual, which may be larger.
            let from = [self.array(node.inputs[0])?];
            own = self.derive(self.entry(result), &from, &[], inference(node.op.clone()))?;
        }
        let job = Job { space: result, ..self.weighted_product(node, own, None)? };
        let mut draft = self.draft(job, &node.inputs[1..]);
        if let Some(&residual) = node.inputs.get(1) {
            draft.job.expr = Expr::call("add", Lane::Real, [Expr::First, self.term(&mut draft, residual)?])?;
        }
        draft.job.expr = activated(draft.job.expr, node.op.layer().and_then(|layer| layer.1))?;
        self.compute(node, draft.job)
    }

    /// The two halves come from one layer, which has waited. It is made again, to multiply them in its registers.
    pub(super) fn gate(&mut self, node: &Node, function: Unary) -> Result<()> {
        let (both, graph) = (self.array(node.inputs[0])?, self.graph);
        let layer = graph[node.inputs[0]].producer().map(|maker| &graph.nodes[maker]);
        let layer = layer.filter(|layer| matches!((&layer.op, &layer.inputs[..]), (Op::Linear(own), [_]) if own.activation.is_none()));
        let (Some(layer), Some(mut bare)) = (layer, self.waiting.remove(&both)) else {
            bail!(Unsupported, "the GPU has a gate only as part of a layer");
        };
        let result = self.result(node)?;
        let job = self.weighted_product(layer, result, Some(function))?;
        bare.lineage.covers.append(&mut self.lineage.covers);
        self.compute(node, Job { name: "gated_linear", lineage: bare.lineage, ..job })
    }

    /// The job of a layer's own arithmetic, whose result has the shape of `own`.
    fn weighted_product(&mut self, node: &Node, own: ArrayId, gate: Option<Unary>) -> Result<Job> {
        let (weights, left) = match &node.op {
            Op::Linear(layer) => (&layer.weights, Left::Rows),
            Op::Conv(conv) if conv.is_pointwise() && !conv.weights.coding().is_dynamic() => {
                (&conv.weights, Left::Rows)
            }
            Op::Conv(conv) => (&conv.weights, Left::Images { shape: conv.shape, is_transposed: false }),
            Op::ConvTranspose(conv, _) => {
                (&conv.weights, Left::Images { shape: conv.shape, is_transposed: true })
            }
            _ => bail!("it is no layer"),
        };
        let (value, coding) = (&self.graph[node.outputs[0]], weights.coding());
        let prelude = self.prelude(node, coding, matches!(left, Left::Images { .. }))?;
        let (x, token_axes) = (prelude.x, prelude.token_axes);
        let mut matrix = Matrix::of_layer(weights)?;
        matrix.is_paired = gate.is_some();
        if let Left::Images { shape, is_transposed } = left
            && shape.groups > 1
        {
            if shape.outputs / shape.groups <= FEW_OUTPUTS && !is_transposed && !coding.is_dynamic() {
                return self.depthwise([x, own], shape, matrix);
            }
            matrix.run = Some(shape.outputs / shape.groups);
        }
        let (depth, share) = (matrix.depth, 1 + usize::from(gate.is_some()));
        let grain = matrix.grain(left.run(depth));
        let tilings = self.tilings(x, value, 0..value.rank() - 1, matches!(node.op, Op::Linear(_)), grain);
        let has_own_prelude = |tiling: &Tiling| tiling.is_for_few_rows() && token_axes + 1 == value.rank();
        let (mut kernels, mut prepared) = (Vec::new(), None);
        if !prelude.is_empty() && !tilings.iter().all(has_own_prelude) {
            let (is_shared, most) = (tilings.iter().any(has_own_prelude), value.count() / weights.outputs());
            let (kernel, stored) = self.prepare(&prelude, is_shared, most)?;
            kernels.push(kernel);
            prepared = Some(stored);
        }
        let matrix = Arc::new(matrix);
        for (piece, stores) in self.pieces(&matrix)? {
            for &tiling in &tilings {
                let prepared = prepared.filter(|_| !has_own_prelude(&tiling));
                let input = prepared.map_or(x, |prepared| prepared.x);
                let kernel = matrix.read_by(self.product(tiling, input), stores, piece.len());
                let mut kernel = left.apply(kernel)?.flag("PACKED", true);
                if let Some(scales) = prepared.and_then(|prepared| prepared.scales) {
                    kernel = kernel.flag("STORED_SCALES", true).bind("scales", scales, "f32", false);
                } else if prepared.is_none() && !prelude.is_empty() {
                    kernel = prelude.apply(kernel, self.abilities.has_subgroups).flag("OWN_PRELUDE", true);
                }
                if let Some(function) = gate {
                    let opened = unary(function, DType::F32, Expr::First)?;
                    kernel = kernel.flag("GATED", true).function("gate", "first: f32", Lane::Real, &opened);
                }
                let piece = piece.clone();
                kernels.push(kernel.launch(&[input, own], move |arrays, p| {
                    let sizes = left.describe(p, arrays, &piece, [depth, share]);
                    p.size("token_rows", sizes.rows / volume(&arrays[0].shape()[..token_axes]).max(1));
                    tiling.launch(p, sizes)
                }));
            }
        }
        Ok(self.headed(own, &[x], kernels))
    }

    /// The ranges of a matrix's rows that fit a binding, each with its codes and its numbers.
    pub(super) fn pieces(&mut self, matrix: &Arc<Matrix>) -> Result<Vec<(Range<usize>, [StoreId; 2])>> {
        let pieces = matrix.pieces(self.abilities.binding_bytes)?.into_iter().map(|piece| {
            let stores =
                [Store::Codes, Store::Numbers].map(|store| self.store(store(matrix.clone(), piece.clone())));
            (piece, stores)
        });
        Ok(pieces.collect())
    }
}
