//! Feeds an element-wise function dense chunks in its lane, whatever the operands' shapes, layouts and dtypes.

use super::chunks::drive_chunks;
use super::operand::Operand;
use crate::support::prelude::*;

pub const MAX_OPERANDS: usize = 3;
/// Up to this many elements are not worth sharing between threads.
const SERIAL: usize = 1 << 14;

/// Computes dense results from as many dense elements of each operand.
///
/// A `dyn Fn` would also bring a copy of each loop, for `FnOnce`.
pub trait Body: Sync {
    fn run(&self, inputs: &Inputs, results: &mut [u8]);
}

pub type Inputs<'a> = [&'a [u8]; MAX_OPERANDS];

impl<F: Fn(&Inputs, &mut [u8]) + Sync> Body for F {
    fn run(&self, inputs: &Inputs, results: &mut [u8]) {
        self(inputs, results)
    }
}

#[derive(Clone, Copy)]
pub struct Types {
    /// What the operands are rounded to.
    pub common: DType,
    /// What the body reads.
    pub lane: DType,
    /// What the body writes.
    pub result: DType,
}

/// What an element-wise function can return.
pub trait Outcome {
    type Lane: Number;

    fn into_lane(self) -> Self::Lane;
}

impl<T: Number> Outcome for T {
    type Lane = T;

    #[inline(always)]
    fn into_lane(self) -> T {
        self
    }
}

impl Outcome for bool {
    type Lane = Flag;

    #[inline(always)]
    fn into_lane(self) -> Flag {
        self.into()
    }
}

/// Resizes `out` and computes it. Only the innermost loop is compiled for each function.
#[inline]
pub fn apply<T: Number, R: Outcome, const N: usize>(
    cx: &Context,
    operands: &[Operand; N],
    common: DType,
    out: &mut TensorMut,
    function: impl Fn([T; N]) -> R + Sync,
) -> Result<()> {
    drive(
        cx,
        operands,
        Types { common, lane: T::DTYPE, result: R::Lane::DTYPE },
        out,
        &|inputs: &Inputs, results: &mut [u8]| {
            let results = cast_mut::<R::Lane>(results);
            let inputs: [&[T]; N] = core::array::from_fn(|operand| &cast(inputs[operand])[..results.len()]);
            for (index, result) in results.iter_mut().enumerate() {
                *result = function(core::array::from_fn(|operand| inputs[operand][index])).into_lane();
            }
        },
    )
}

/// Computes `out` if all is f32, small and already alike, with `b` perhaps 0-d, and says whether it did.
///
/// Compiled into a kernel, it saves the calls that would take longer than the arithmetic.
#[inline(always)]
pub fn tiny(a: &Tensor, b: &Tensor, out: &mut TensorMut, function: impl Fn(f32, f32) -> f32) -> bool {
    let (order, shape) = (out.dim_order(), out.shape());
    let is_a_like = a.dim_order() == order && same(a.shape(), shape);
    let is_b_like = b.rank() == 0 || b.dim_order() == order && same(b.shape(), shape);
    let is_f32 = a.dtype() == DType::F32 && b.dtype() == DType::F32 && out.dtype() == DType::F32;
    if !(is_f32 && a.bytes().len() <= 512 && is_a_like && is_b_like) {
        return false;
    }
    let pairs = cast_mut::<f32>(out.bytes_mut()).iter_mut().zip(cast::<f32>(a.bytes()));
    match cast::<f32>(b.bytes()) {
        &[b] => pairs.for_each(|(y, &a)| *y = function(a, b)),
        b => pairs.zip(b).for_each(|((y, &a), &b)| *y = function(a, b)),
    }
    true
}

pub fn drive(
    cx: &Context,
    operands: &[Operand],
    types: Types,
    out: &mut TensorMut,
    body: &dyn Body,
) -> Result<()> {
    // The usual cases: nothing to reorder or cast, and at most one number to repeat a few times.
    if let (true, Some(Operand::Tensor(lead))) = (
        (types.common, types.result) == (types.lane, out.dtype()),
        operands.iter().find(|operand| !operand.is_single()).or(operands.first()),
    ) && lead.numel() <= SERIAL
    {
        let (shape, order) = (lead.shape(), out.dim_order());
        let (mut inputs, mut odd, mut odd_count) = ([&[][..]; MAX_OPERANDS], 0, 0);
        for (position, operand) in operands.iter().enumerate() {
            match operand {
                Operand::Tensor(x)
                    if x.dtype() == types.lane && x.dim_order() == order && same(x.shape(), shape) =>
                {
                    inputs[position] = x.bytes();
                }
                _ => (odd, odd_count) = (position, odd_count + 1),
            }
        }
        let copies;
        if odd_count == 1
            && lead.numel() * types.lane.size() <= size_of::<Copies>()
            && operands[odd].shape().len() <= shape.len()
            && let Some(word) = repeated_word(&operands[odd], types.lane)
        {
            copies = Copies::default().map(|_| word);
            (inputs[odd], odd_count) = (&bytemuck::bytes_of(&copies)[..lead.numel() * types.lane.size()], 0);
        }
        if odd_count == 0 {
            out.resize(shape)?;
            body.run(&inputs, out.bytes_mut());
            return Ok(());
        }
    }
    drive_chunks(cx, operands, types, out, body)
}

type Copies = [u64; 32];

/// Eight bytes of copies of an operand that is one number, in the two common lanes.
#[inline(always)]
fn repeated_word(operand: &Operand, lane: DType) -> Option<u64> {
    let twice = |bits: u32| u64::from(bits) << 32 | u64::from(bits);
    match (operand, lane) {
        (Operand::Scalar(value), DType::F32) => Some(twice(f32::of(*value).to_bits())),
        (Operand::Scalar(Scalar::Int(value)), DType::I64) => Some(*value as u64),
        (Operand::Tensor(x), DType::F32) if x.dtype() == lane => {
            Some(twice(u32::from_ne_bytes(x.bytes().try_into().ok()?)))
        }
        (Operand::Tensor(x), DType::I64) if x.dtype() == lane => {
            Some(u64::from_ne_bytes(x.bytes().try_into().ok()?))
        }
        _ => None,
    }
}
