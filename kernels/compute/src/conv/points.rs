//! Winograd's F(4, r) along one axis, for any filter: its transforms, and the pieces that a filter is cut into.
//!
//! With a stride, a filter's taps fall into phases, each of which meets every stride-th input. A long phase is cut again,
//! into pieces of `r` taps. All pieces have the same positions, so their products add up before they are transformed back.

use pteron_terms::Slide;

use crate::simd::Vector;

/// The most positions.
pub(super) const MOST: usize = 8;
/// The points after position 0, which is at infinity. Each size takes the first few, which round the least.
const FINITE: [f64; MOST - 1] = [1.0, -1.0, 0.0, 2.0, -0.5, 0.5, -2.0];
/// The position whose product is added as it is to all four outputs, so that it can carry the bias.
pub(super) const AT_ONE: usize = 1;

/// What one position takes of each input row and of each tap.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub inputs: [f32; MOST],
    pub taps: [f32; MOST],
}

/// How a filter is cut along one axis.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pieces {
    /// The most in a piece: `r`.
    pub(super) taps: usize,
    pub(super) count: usize,
    /// How many, the first ones, have that many taps. The position at infinity takes only the last tap, so no others.
    pub(super) whole: usize,
    stride: usize,
}

impl Pieces {
    /// The cut that multiplies least, and of those the one of the smallest `r`. Strides of over 4 gain too little.
    pub(super) fn new(Slide { kernel, stride, .. }: Slide) -> Option<Self> {
        let cut = |taps: usize| {
            let (rounds, rest) = (kernel / (stride * taps), kernel % (stride * taps));
            let whole = rounds * stride + rest.saturating_sub(stride * (taps - 1));
            Self { taps, count: rounds * stride + rest.min(stride), whole, stride }
        };
        // Five taps round worse than four, so they must save more than a little.
        let cost = |pieces: &Self| pieces.products() * if pieces.taps == 5 { 8 } else { 7 };
        (stride <= 4 && stride < kernel && kernel <= 1 << 12).then(|| (2..=5).map(cut).min_by_key(cost))?
    }

    pub(super) fn positions(&self) -> usize {
        self.taps + 3
    }

    /// The products for four outputs.
    pub(super) fn products(&self) -> usize {
        (self.positions() - 1) * self.count + self.whole
    }

    /// The pieces that a position takes.
    #[inline(always)]
    pub(super) fn at(&self, position: usize) -> usize {
        if position == 0 { self.whole } else { self.count }
    }

    /// The filter's tap that is a piece's first. Its others follow a stride apart.
    #[inline(always)]
    pub(super) fn first_tap(&self, piece: usize) -> usize {
        piece / self.stride * self.stride * self.taps + piece % self.stride
    }
}

/// The `taps + 3` positions of F(4, `taps`).
pub(super) fn positions(taps: usize) -> [Position; MOST] {
    let points = &FINITE[..taps + 2];
    core::array::from_fn(|position| {
        let own = position.checked_sub(1).map(|index| FINITE[index]);
        // The polynomial that is zero at all other points, and its value at this one.
        let (mut polynomial, mut value) = ([0.0; MOST], 1.0);
        polynomial[0] = 1.0;
        for &point in points.iter().filter(|&&point| Some(point) != own) {
            let mut lower = 0.0;
            for coefficient in &mut polynomial {
                (*coefficient, lower) = (lower - point * *coefficient, *coefficient);
            }
            value *= own.map_or(1.0, |own| own - point);
        }
        let taps = core::array::from_fn(|tap| match own {
            Some(own) => ((0..tap).map(|_| own).product::<f64>() / value) as f32,
            None => f32::from(tap + 1 == taps),
        });
        Position { inputs: polynomial.map(|coefficient| coefficient as f32), taps }
    })
}

/// Loads `count` products that are `stride` apart, and turns them into four outputs.
///
/// # Safety
/// Each must be a whole vector.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
pub(super) unsafe fn outputs<V: Vector>(products: *const f32, stride: usize, count: usize) -> [V; 4] {
    // SAFETY: the caller's contract.
    unsafe {
        let (one, minus_one) = (V::load(products.add(stride)), V::load(products.add(2 * stride)));
        let (sum, difference) = (one + minus_one, one - minus_one);
        let mut outputs =
            [sum + V::load(products.add(3 * stride)), difference, sum, difference + V::load(products)];
        for position in 4..MOST {
            if position < count {
                let (product, point) =
                    (V::load(products.add(position * stride)), FINITE[position - 1] as f32);
                outputs[0] = outputs[0] + product;
                for (output, power) in
                    outputs[1..].iter_mut().zip([point, point * point, point * point * point])
                {
                    *output = product.mul_add(V::splat(power), *output);
                }
            }
        }
        outputs
    }
}
