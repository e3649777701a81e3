//! Products, linear layers and convolutions. All are one product, and differ in how they read its operands.

use std::ops::Range;
use std::sync::Arc;

use pteron_graph::{Coding, ConvShape, Filter, Form, Node, Op, Unary, Value};
use pteron_runtime::{DType, Result, bail, ensure};

use super::elementwise::{activated, unary};
use super::images::{set_images, with_window};
use super::jobs::Job;
use super::{ArrayId, Lowering, Store, StoreId, inference};
use crate::array::{Array, volume};
use crate::device::Tiles;
use crate::lanes::Lane;
use crate::shader::{Expr, Kernel, Launch, Parameters, wgsl};
use crate::weights::Matrix;

/// Up to this many rows, a tile would be mostly empty.
const FEW_ROWS: usize = 4;
/// The same for the outputs of a convolution's group.
const FEW_OUTPUTS: usize = 4;

/// A stack of matrix products.
struct Sizes {
    stack: usize,
    rows: usize,
    columns: usize,
    depth: usize,
}

/// Which of the two kernels a product has.
#[derive(Clone, Copy, PartialEq)]
enum Method {
    Tiles(Tiles),
    Row,
}

/// How the left operand is read.
#[derive(Clone, Copy)]
enum Left {
    Rows,
    Images { shape: ConvShape, is_transposed: bool },
}

impl Left {
    fn apply(self, kernel: Kernel) -> Result<Kernel> {
        let Self::Images { shape, is_transposed } = self else { return Ok(kernel) };
        let channels = shape.inputs / shape.groups;
        let kernel = with_window(kernel, &shape.window)?.fix("group_channels", channels as u32);
        Ok(kernel
            .flag("IMAGES", true)
            .flag("TRANSPOSED", is_transposed)
            .flag("WHOLE_QUADS", channels.is_multiple_of(4)))
    }

    /// Describes a layer's outputs in a range, whose weights are rows that lie `pitch` apart. `arrays` are the layer's
    /// input and result.
    fn describe(
        self,
        p: &mut Parameters,
        arrays: &[Array],
        outputs: &Range<usize>,
        [depth, pitch, share]: [usize; 3],
    ) -> Sizes {
        let (x, result) = (&arrays[0], &arrays[1]);
        let (&width, pixels) = result.shape().split_last().unwrap_or((&1, &[]));
        let (columns, start, channels) = match self {
            Self::Images { shape, .. } => {
                set_images(p, x, result);
                let each = shape.outputs / shape.groups;
                let (channels, first) = (shape.inputs / shape.groups, outputs.start / each);
                (each.min(outputs.len()), (first * channels) as i64, channels)
            }
            Self::Rows => (outputs.len(), x.offset, 0),
        };
        let (stack, first) = (outputs.len() / columns, (outputs.start / share) as i64);
        let weights = arrays.get(2).map_or(0, |weights| weights.offset);
        let starts = [(start, channels), (weights, columns * pitch), (first, columns)];
        p.walk(0, &starts.map(|(offset, step)| Array::of_axes(offset, [(stack, step as i64)])));
        p.size("left_row", depth).size("left_step", 1).size("result_pitch", width);
        Sizes { stack, rows: volume(pixels), columns, depth }
    }
}

impl Method {
    /// `may_yield` is whether the other kernel is there for the sizes that suit it.
    fn launch(
        self,
        p: &mut Parameters,
        Sizes { stack, rows, columns, depth }: Sizes,
        may_yield: bool,
    ) -> Launch {
        if may_yield && (rows <= FEW_ROWS) != (self == Self::Row) {
            return Launch::default();
        }
        let (down, across) = match self {
            Self::Tiles(tiles) => (rows.div_ceil(4 * tiles.down), columns.div_ceil(4 * tiles.across)),
            Self::Row => (rows, columns.div_ceil(8)),
        };
        p.size("rows", rows).size("columns", columns).size("depth", depth);
        p.size("tiles_down", down).size("tiles_across", across);
        let work = (volume(&[stack, rows, columns]) as u64).saturating_mul(depth as u64);
        Launch { groups: stack * down * across, work, multiplies: true }
    }
}

impl Lowering<'_> {
    /// The kernels for a result whose rows are counted by these axes.
    fn methods(&self, result: &Value, rows: Range<usize>, may_shrink: bool) -> Vec<Method> {
        let (tiles, rows) = (Method::Tiles(self.abilities.tiles), &result.shape[rows]);
        match rows.iter().map(|dim| dim.bound).product::<usize>() {
            ..=FEW_ROWS => vec![Method::Row],
            _ if may_shrink && rows.iter().any(|dim| !dim.is_fixed()) => vec![Method::Row, tiles],
            _ => vec![tiles],
        }
    }

    fn product(&self, method: Method, x: ArrayId) -> Kernel {
        let kernel = match method {
            Method::Row => Kernel::new(wgsl!("row")).together(self.abilities.has_subgroups),
            Method::Tiles(Tiles { down, across, quads }) => {
                let kernel = Kernel::new(wgsl!("tiles")).threads(down * across);
                kernel.constant("DOWN", down).constant("ACROSS", across).constant("QUADS", quads)
            }
        };
        kernel.with(wgsl!("product")).read("x", self.source(x))
    }

    pub(super) fn matmul(&mut self, node: &Node) -> Result<()> {
        let (x, y, result) = (self.stored(node.inputs[0])?, self.stored(node.inputs[1])?, self.result(node)?);
        let value = &self.graph[node.outputs[0]];
        let methods = self.methods(value, value.rank() - 2..value.rank() - 1, true);
        let may_yield = methods.len() > 1;
        let kernel = |&method: &Method| {
            self.product(method, x).read("y", self.source(y)).launch(&[x, y, result], move |arrays, p| {
                let (stack, matrix) = arrays[2].shape().split_at(arrays[2].rank() - 2);
                let starts = [0, 1, 2]
                    .map(|index| arrays[index].splice(arrays[index].rank() - 2, 2, []).repeated(stack));
                let [left, right] = [0, 1].map(|index| &arrays[index].strides()[arrays[index].rank() - 2..]);
                p.walk(0, &starts).step("left_row", left[0]).step("left_step", left[1]);
                p.step("right_step", right[0]).step("right_column", right[1]).size("result_pitch", matrix[1]);
                let depth = arrays[0].shape()[arrays[0].rank() - 1];
                method.launch(
                    p,
                    Sizes { stack: volume(stack), rows: matrix[0], columns: matrix[1], depth },
                    may_yield,
                )
            })
        };
        self.compute(node, self.headed(result, &[x, y], methods.iter().map(kernel).collect()))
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
        let (method, depth) = (Method::Tiles(self.abilities.tiles), volume(&shape.filter_shape()[1..]));
        let kernel = left.apply(self.product(method, x))?.read("y", self.source(y));
        let kernel = kernel.fix("right_column", depth as u32).fix("right_step", 1).launch(
            &[x, result, y],
            move |arrays, p| {
                let sizes = left.describe(p, arrays, &(0..shape.outputs), [depth, depth, 1]);
                method.launch(p, sizes, false)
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
        let (x, value, coding) =
            (self.dense(node.inputs[0])?, &self.graph[node.outputs[0]], weights.coding());
        let mut matrix = Matrix::of_layer(weights)?;
        matrix.is_paired = gate.is_some();
        let (matrix, mut kernels) = (Arc::new(matrix), Vec::new());
        let (depth, share) = (matrix.depth, 1 + usize::from(gate.is_some()));
        let (group_outputs, is_direct) = match left {
            Left::Images { shape, is_transposed } if shape.groups > 1 => {
                let outputs = shape.outputs / shape.groups;
                (outputs, outputs <= FEW_OUTPUTS && !is_transposed && !coding.is_dynamic())
            }
            _ => (2, false),
        };
        let methods = self.methods(value, 0..value.rank() - 1, matches!(node.op, Op::Linear(_)));
        let may_yield = methods.len() > 1;
        // The leading axes of the input that count what has a range of its own.
        let token_axes = match (coding, left) {
            (Coding::BytesAtOnce(_), _) => 0,
            (_, Left::Images { .. }) => 1,
            (_, Left::Rows) => value.rank() - 1,
        };
        let finds_own_range = move |method: Method| method == Method::Row && token_axes + 1 == value.rank();
        let mut ranges = None;
        if coding.is_dynamic() && !methods.iter().all(|&method| finds_own_range(method)) {
            let is_shared = methods.iter().any(|&method| finds_own_range(method));
            let (kernel, store) =
                self.ranges(x, coding, token_axes, is_shared, value.count() / weights.outputs())?;
            kernels.push(kernel);
            ranges = Some(store);
        }
        for piece in matrix.pieces(group_outputs, self.abilities.binding_bytes)? {
            let stores =
                [Store::Codes, Store::Numbers].map(|store| self.store(store(matrix.clone(), piece.clone())));
            let packed = |kernel| matrix.read_by(kernel, stores, piece.len(), self.abilities.has_f16);
            if is_direct {
                let kernel =
                    left.apply(packed(Kernel::for_each(wgsl!("depthwise"))))?.read("x", self.source(x));
                kernels.push(depthwise(kernel, [x, own], piece, [group_outputs, depth]));
                continue;
            }
            for &method in &methods {
                let mut kernel = left.apply(packed(self.product(method, x)))?.flag("PACKED", true);
                kernel = match ranges.filter(|_| !finds_own_range(method)) {
                    Some(ranges) => {
                        kernel.flag("STORED_RANGES", true).bind("ranges", ranges, "vec4<f32>", false)
                    }
                    None if coding.is_dynamic() => with_range(kernel, coding).flag("OWN_RANGE", true),
                    None => kernel,
                };
                if let Some(function) = gate {
                    let opened = unary(function, DType::F32, Expr::First)?;
                    kernel = kernel.flag("GATED", true).function("gate", "first: f32", Lane::Real, &opened);
                }
                let piece = piece.clone();
                kernels.push(kernel.flag("QUANTIZES", coding.is_dynamic()).launch(
                    &[x, own],
                    move |arrays, p| {
                        let sizes = left.describe(p, arrays, &piece, [depth, 1, share]);
                        p.size("token_rows", sizes.rows / volume(&arrays[0].shape()[..token_axes]).max(1));
                        method.launch(p, sizes, may_yield)
                    },
                ));
            }
        }
        Ok(self.headed(own, &[x], kernels))
    }

    /// The kernel that finds a layer's ranges, of which there are at most `most`, and the store that it leaves them in.
    /// If it `is_shared` with a kernel for few rows, it leaves those to that.
    fn ranges(
        &mut self,
        x: ArrayId,
        coding: &Coding,
        token_axes: usize,
        is_shared: bool,
        most: usize,
    ) -> Result<(Kernel, StoreId)> {
        let bytes = self.room(most.saturating_mul(4), DType::F32)?;
        let store = self.store(Store::Scratch(bytes));
        self.look(&[x], &[], move |arrays, _| {
            let has_numbers = arrays[0].count() > 0 || arrays[0].shape()[..token_axes.max(1)].contains(&0);
            ensure!(
                has_numbers || token_axes != 1,
                "an image without pixels has no range to be quantised by"
            );
            Ok(arrays[0])
        })?;
        let kernel = with_range(Kernel::new(wgsl!("ranges")), coding).together(self.abilities.has_subgroups);
        let kernel = kernel.preparing().read("x", self.source(x)).bind("ranges", store, "vec4<f32>", true);
        let kernel = kernel.launch(&[x], move |arrays, p| {
            let (tokens, len) = arrays[0].shape().split_at(token_axes);
            let is_idle = arrays[0].count() == 0 || (is_shared && volume(tokens) <= FEW_ROWS);
            let launch =
                p.step("x_offset", arrays[0].offset).size("len", volume(len)).each(arrays[0].count(), 1);
            if is_idle { Launch::default() } else { Launch { groups: volume(tokens), ..launch } }
        });
        Ok((kernel, store))
    }
}

fn with_range(kernel: Kernel, coding: &Coding) -> Kernel {
    match coding {
        Coding::BytesAtOnce(least) => kernel.flag("AT_ONCE", true).fix("least_scale", least.to_bits()),
        _ => kernel,
    }
    .with(wgsl!("range"))
}

fn depthwise(
    kernel: Kernel,
    arrays: [ArrayId; 2],
    piece: Range<usize>,
    [group_outputs, depth]: [usize; 2],
) -> Kernel {
    let kernel = kernel.fix("group_outputs", group_outputs as u32);
    kernel.fix("first_row", piece.start as u32).fix("rows", piece.len() as u32).launch(
        &arrays,
        move |arrays, p| {
            set_images(p, &arrays[0], &arrays[1]);
            let (pixels, outputs) = arrays[1].shape().split_at(3);
            Launch {
                multiplies: true,
                ..p.size("result_pitch", outputs[0]).each(volume(pixels) * piece.len(), depth)
            }
        },
    )
}
