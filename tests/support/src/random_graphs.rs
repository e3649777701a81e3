//! Random programs, with views, dim orders, reused memory, payloads, state, branches and a dynamic axis.
//!
//! They run on NaNs, infinities and both zeros too, and on lengths of 0 and 1 that differ between the inputs.

use pteron::{DType, DimOrder};
use pteron_builder::xnnpack::{self, Payload, xnn};
use pteron_builder::{ConvOptions, Dim, MethodBuilder, Spec, Var, args};

use crate::blocks::{
    Mask, attention, enlarged, expanded, normalised, padded, rotary, shuffled, size_of, unsqueezed,
};
use crate::choices::Choices;
use crate::compare::{compare_where_plain_runs, weights};

/// The bound of the dynamic axis.
const LENGTH: usize = 7;

/// A tensor, and which of its axes has the dynamic length.
#[derive(Clone, Copy)]
struct Item<'m> {
    x: Var<'m>,
    varying: Option<usize>,
}

struct Generator<'m> {
    m: &'m MethodBuilder,
    rng: Choices,
    items: Vec<Item<'m>>,
    /// Values from inside patterns, which are outputs too and so cannot be fused away.
    shown: Vec<Var<'m>>,
    /// An input whose signs select rows.
    odds: Var<'m>,
}

impl<'m> Generator<'m> {
    /// Mostly the latest, so that chains form.
    fn pick(&mut self) -> Item<'m> {
        self.items[if self.rng.usize(0..4) > 0 {
            self.items.len() - 1
        } else {
            self.rng.usize(0..self.items.len())
        }]
    }

    fn partner(&mut self, item: Item<'m>) -> Var<'m> {
        let alike = self
            .items
            .iter()
            .filter(|other| (other.x.shape(), other.varying) == (item.x.shape(), item.varying));
        self.rng.pick(&alike.map(|other| other.x).collect::<Vec<_>>())
    }

    fn constant(&mut self, shape: &[usize]) -> Var<'m> {
        weights(self.m, &mut self.rng, shape)
    }

    /// Now and then gives a value inside a pattern a second user.
    fn inner(&mut self, x: Var<'m>) -> Var<'m> {
        self.shown.extend(self.rng.one_in(5).then_some(x));
        x
    }

    /// Zeros of either sign, or ones, in a shape that may broadcast a length that has dropped to 1.
    fn neutral(&mut self, x: Var<'m>, number: f32) -> Var<'m> {
        let shape = &x.shape()[self.rng.usize(0..x.shape().len() + 1)..];
        self.m.constant(&vec![number; shape.iter().product()], shape)
    }

    fn mask(&mut self, x: Var<'m>, memory: Var<'m>) -> Mask<'m> {
        // A number for each key, from the keys' own source or from the queries'.
        let keys = unsqueezed(self.rng.pick(&[memory, memory, x]).select(2, 0).select(0, 0), 0);
        let fill = self.rng.pick(&[f32::NEG_INFINITY, f32::MIN, -1e4]);
        let hidden =
            self.m.call("aten::logical_not.out", args![keys.lt(0.5)], keys.spec().with_dtype(DType::Bool));
        self.rng.pick(&[
            Mask::None,
            Mask::Added(keys),
            Mask::Chosen(hidden, fill),
            Mask::Filled(hidden, fill),
        ])
    }

    fn grow(&mut self) -> Option<Item<'m>> {
        let item = self.pick();
        let x = match self.rng.usize(0..12) {
            9 | 10 => self.resample(item)?,
            0..3 => return self.rearrange(item),
            3..6 => self.pointwise(item),
            6..9 => self.layer(item)?,
            _ => self.boundary(item)?,
        };
        Some(Item { x, ..item })
    }

    fn pointwise(&mut self, item: Item<'m>) -> Var<'m> {
        let x = item.x;
        match self.rng.usize(0..22) {
            0 => x.relu(),
            1 => x.tanh(),
            2 => x.gelu(),
            3 => x * self.inner(x.sigmoid()),
            4 => x * self.inner((x + 3.0).hardtanh(0.0, 6.0)) / 6.0,
            5 => x.sin(),
            6 => x * self.rng.pick(&[0.5, 1.0, -1.0, 0.0]),
            7 | 8 => x + self.partner(item),
            9 => self.partner(item).tanh() * x,
            10 => self.partner(item) - x,
            11 => {
                let zero = self.rng.pick(&[0.0, -0.0]);
                if self.rng.one_in(2) { x + self.neutral(x, zero) } else { x - self.neutral(x, zero) }
            }
            12 => x * self.neutral(x, 1.0),
            13 => {
                let other = self.partner(item);
                expanded(x, &Vec::from_iter((0..x.shape().len()).map(|axis| size_of(other, axis))))
            }
            14 if x.shape()[x.shape().len() - 1].is_multiple_of(2) => {
                rotary(x, self.partner(item).tanh(), self.partner(item).sin())
            }
            // The condition is exact, since rounding could otherwise turn it.
            16 => self.odds.slice(0, 0, 1).gt(0.0).choose(x, self.partner(item)),
            17 => x * self.odds.slice(0, 1, 2).lt(0.0),
            18 => x - x.amax(&[self.rng.usize(0..x.shape().len()) as i64], true),
            19 => x * self.inner(x * 1.702).sigmoid(),
            15 => {
                let shape = x.shape();
                x + self.constant(&shape[shape.len() - 1..]).expand(&shape)
            }
            _ => {
                let sizes = x.shape().into_iter().enumerate().skip(self.rng.usize(0..x.shape().len()));
                let shape: Vec<_> = sizes
                    .map(|(a, n)| if Some(a) == item.varying || self.rng.one_in(2) { 1 } else { n })
                    .collect();
                if self.rng.one_in(2) { x * self.constant(&shape) } else { self.constant(&shape) + x }
            }
        }
    }

    fn rearrange(&mut self, item @ Item { x, mut varying }: Item<'m>) -> Option<Item<'m>> {
        let (shape, rank) = (x.shape(), x.shape().len());
        let axis = Some(self.rng.usize(0..rank)).filter(|&axis| Some(axis) != varying)?;
        let (size, at) = (shape[axis], axis as i64);
        let mut sizes: Vec<Dim> = shape.iter().map(|&size| size.into()).collect();
        varying.inspect(|&axis| sizes[axis] = x.sym_size(axis as i64).into());
        let mut order: Vec<usize> = (0..rank).collect();
        (1..rank).for_each(|axis| order.swap(axis, self.rng.usize(0..axis + 1)));
        let shift = |varying: Option<usize>, by: isize| {
            varying.map(|v| if v > axis { v.wrapping_add_signed(by) } else { v })
        };
        let x = match self.rng.usize(0..14) {
            0 | 1 => {
                varying = order.iter().position(|&axis| Some(axis) == varying);
                x.permute(order.iter().map(|&axis| axis as i64).collect::<Vec<_>>())
            }
            2 => x.to_dim_order(DimOrder::new(order)?),
            3 if rank < 5 => {
                let factor = self.rng.pick(&(1..=size).filter(|n| size % n == 0).collect::<Vec<_>>());
                sizes.splice(axis..=axis, [factor, size / factor].map(Dim::from));
                varying = shift(varying, 1);
                x.to_dim_order(DimOrder::CONTIGUOUS).view(sizes)
            }
            4 | 5 if axis + 1 < rank && varying != Some(axis + 1) => {
                sizes.splice(axis..axis + 2, [Dim::from(size * shape[axis + 1])]);
                varying = shift(varying, -1);
                if self.rng.one_in(2) {
                    x.view_copy(sizes)
                } else {
                    x.to_dim_order(DimOrder::CONTIGUOUS).et_view(sizes)
                }
            }
            6 => x.slice(at, self.rng.usize(0..size) as i64, size as i64),
            7 if size < 20 => self.m.cat(&[x, self.partner(item)], at),
            8 if size > 1 => x.split(&[1, size - 1], at)[self.rng.usize(0..2)],
            9 if rank > 1 => {
                varying = shift(varying, -1);
                if self.rng.one_in(2) { x.select(at, -1) } else { x.mean(&[at], false) }
            }
            10 if size == 1 && !x.spec().dynamic => {
                x.expand(&[&shape[..axis], &[3], &shape[axis + 1..]].concat())
            }
            11 if rank < 5 => {
                varying = shift(varying, 1);
                unsqueezed(x, axis + 1)
            }
            12 if !x.spec().dynamic && size <= LENGTH => {
                varying = Some(axis);
                let mut indices = vec![None; axis];
                indices.push(Some(self.odds.slice(0, 0, size as i64).gt(0.0)));
                self.m.call("aten::index.Tensor_out", args![x, indices], Spec::f32(&shape).dynamic())
            }
            _ => x.copy(),
        };
        Some(Item { x, varying })
    }

    /// What a convolution can read through, or write into.
    fn resample(&mut self, item @ Item { x, .. }: Item<'m>) -> Option<Var<'m>> {
        let (shape, axis) = (x.shape(), self.rng.usize(0..x.shape().len()));
        let is_image = Some(shape.len() == 4).filter(|_| !x.spec().dynamic)?;
        Some(match self.rng.usize(0..9) {
            0 | 1 if is_image => padded(x, 1, shape[2].min(shape[3]) > 1 && self.rng.one_in(2)),
            2 if is_image => enlarged(x),
            3 if is_image => {
                let groups = self.rng.pick(&[Some(1), Some(shape[1]), Some(1).filter(|_| shape[0] > 1)]);
                normalised(&mut self.rng, x, groups)
            }
            4 | 5 if is_image => {
                let other = self.layer(item).filter(|other| other.shape()[2..] == shape[2..])?;
                let joined = self.m.cat(&self.rng.pick(&[[x, other], [other, x]]), 1);
                if joined.shape()[1].is_multiple_of(2) { shuffled(joined) } else { joined }
            }
            6 => self.m.call("aten::flip.out", args![x, [axis as i64]], x.spec()),
            _ => {
                let mut spec = x.spec();
                spec.shape[axis] = self.rng.usize(1..10);
                let table =
                    Vec::from_iter((0..spec.shape[axis]).map(|_| self.rng.usize(0..shape[axis]) as i64));
                let table = self.m.constant(&table, [table.len()]);
                self.m.call("aten::index_select.out", args![x, axis as i64, table], spec)
            }
        })
    }

    fn layer(&mut self, item @ Item { x, varying }: Item<'m>) -> Option<Var<'m>> {
        let (shape, outputs) = (x.shape(), self.rng.usize(1..20));
        let (rank, last) = (shape.len(), shape[shape.len() - 1]);
        let (is_image, has_rows) = (rank == 4 && varying != Some(1), varying != Some(rank - 1));
        Some(match self.rng.usize(0..12) {
            0..5 if is_image => {
                let (kernel, mut options) = ([1, 1, 3, 5][self.rng.usize(0..4)], ConvOptions::default());
                options.padding = kernel / 2;
                options.groups = if self.rng.usize(0..3) == 0 { shape[1] } else { 1 };
                options.stride = if varying.is_none() { self.rng.usize(1..3) } else { 1 };
                let outputs = if options.groups > 1 || self.rng.one_in(2) { shape[1] } else { outputs };
                let filter = self.constant(&[outputs, shape[1] / options.groups, kernel, kernel]);
                x.conv(filter, self.rng.one_in(2).then(|| self.constant(&[outputs])), options)
            }
            5 if is_image => {
                let [gamma, beta, mean, deviation] = [(); 4].map(|()| self.constant(&shape[1..2]));
                x.batch_norm(gamma, beta, mean, deviation * deviation, 0.5)
            }
            6 if is_image && self.rng.one_in(2) => x.max_pool2d(3, 1, 1),
            6 if is_image => x.avg_pool2d(3, 1, 1),
            0..3 if rank == 3 && has_rows && varying != Some(0) => {
                let x = x.tanh();
                let memory = if self.rng.one_in(2) { x } else { self.partner(item).tanh() };
                let mask = self.mask(x, memory);
                let [y, inside @ ..] = attention(&mut self.rng, [x, memory], 2 - last % 2, mask);
                let inside = self.rng.pick(&inside);
                self.inner(inside);
                y
            }
            7 => x.softmax(self.rng.usize(0..rank) as i64),
            8 if has_rows => x.layer_norm(Some(self.constant(&[last])), None, 0.1),
            9 if has_rows => x * (self.inner((x * x).mean(&[-1], true)) + 0.1).rsqrt(),
            10 => x * x.mean(&[self.rng.usize(0..rank) as i64], true).sigmoid(),
            _ if has_rows && rank > 1 && !(x.spec().dynamic && rank > 3) => {
                let (rows, outputs) =
                    (x.to_dim_order(DimOrder::CONTIGUOUS), if self.rng.one_in(2) { last } else { outputs });
                let bias = self.rng.one_in(2).then(|| self.constant(&[outputs]));
                let y = rows.linear(self.constant(&[outputs, last]), bias);
                if outputs == last && self.rng.one_in(2) { self.inner(y) + self.partner(item) } else { y }
            }
            _ => return None,
        })
    }

    /// What changes state, ends a region, or joins it from a payload.
    fn boundary(&mut self, item @ Item { x, .. }: Item<'m>) -> Option<Var<'m>> {
        let (m, other, is_static) = (self.m, self.partner(item), !x.spec().dynamic);
        let plain = |x: Var<'m>| x.to_dim_order(DimOrder::CONTIGUOUS);
        Some(match self.rng.usize(0..6) {
            0 | 5 if is_static => {
                let state = m.state(&self.rng.floats(x.shape().iter().product(), 1.0), x.shape());
                // Passes would like to read the old version later, and to fuse what is made of it with what follows.
                let old = match self.rng.usize(0..4) {
                    0 => x,
                    1 => state.copy(),
                    2 => state.view_copy(x.shape()),
                    _ => self.layer(Item { x: state, ..item }).filter(|y| y.shape() == x.shape())?,
                };
                for _ in 0..self.rng.usize(1..3) {
                    state.assign(if self.rng.one_in(4) { other } else { (state + x).tanh() });
                }
                if self.rng.one_in(2) { state - old } else { old.relu() + state }
            }
            1 => {
                let total = m.call(
                    "aten::sum.IntList_out",
                    args![self.items[0].x, [0i64; 0], false, ()],
                    Spec::f32([]),
                );
                m.cond(total.gt(0.0), || [plain(x.relu() + other)], || [plain(other.copy())])[0]
            }
            2 if is_static => m.repeat(2, [plain(x)], |_, [y]| [plain((y + other).tanh())])[0],
            _ => {
                let (mut payload, declared) = (Payload::new(), || xnnpack::Value::f32(x.shape()));
                let [left, right] = [0, 1].map(|argument| payload.value(declared().input(argument)));
                let [sum, output] = [2, 3].map(|argument| payload.value(declared().output(argument)));
                payload.clamped(
                    xnn::Op::Add,
                    xnn::BinaryArgs { left, right, output: sum, flags: 0 },
                    -1.0,
                    2.0,
                );
                payload.node(xnn::Op::Sigmoid, xnn::UnaryArgs { input: sum, output, flags: 0 });
                let (a, b) = (plain(x), plain(other));
                m.delegate(payload.into_delegate(), args![a, b], [a.spec(), a.spec()])[self.rng.usize(0..2)]
            }
        })
    }
}

/// Compares the two paths on one program, and returns the names of the optimised steps.
pub fn check(rng: Choices, label: &str) -> Vec<String> {
    let (pte, calls) = generate(rng, label);
    compare_where_plain_runs(pte, &calls, label)
}

/// A program, and the shapes of some calls of it.
pub fn generate(mut rng: Choices, label: &str) -> (Vec<u8>, Vec<Vec<Vec<usize>>>) {
    let m = MethodBuilder::new("forward");
    let mut shape: Vec<usize> = (0..[2, 3, 4, 4][rng.usize(0..4)]).map(|_| rng.usize(1..7)).collect();
    let varying = rng.one_in(2).then(|| rng.usize(0..shape.len()));
    varying.inspect(|&axis| shape[axis] = LENGTH);
    let spec = if varying.is_some() { Spec::f32(&shape).dynamic() } else { Spec::f32(&shape) };
    let items = (0..2).map(|_| Item { x: m.input(spec.clone()), varying }).collect();
    let mut generator =
        Generator { m: &m, rng, items, shown: Vec::new(), odds: m.input(Spec::f32([LENGTH])) };
    for _ in 0..generator.rng.usize(2..30) {
        let item = generator.grow().filter(|item| item.x.shape().iter().product::<usize>() < 20_000);
        generator.items.extend(item);
    }
    let outputs: Vec<Var> = (0..3).map(|_| generator.pick().x).collect();
    let pte = m.build([outputs, generator.shown].concat()).unwrap_or_else(|error| panic!("{label}: {error}"));
    let call = |lengths: [usize; 2]| {
        let mut shapes = vec![shape.clone(), shape.clone(), vec![LENGTH]];
        varying.inspect(|&axis| (shapes[0][axis], shapes[1][axis]) = lengths.into());
        shapes
    };
    let calls = [[LENGTH; 2], [3, 3], [1, 1], [1, 5], [0, 0], [4, 1], [LENGTH; 2], [1, 0], [2, 2]].map(call);
    (pte, calls.into())
}
