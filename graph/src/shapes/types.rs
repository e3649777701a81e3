//! The type of each operation's result.

use pteron_runtime::DType::{self, BF16, Bool, F16, F32, I8, I16, I32, I64, U8, U16};
use pteron_runtime::{Result, error};

use crate::{Constant, Op, Reduction};

impl Op {
    pub fn result_type(&self, operands: &[DType]) -> Result<DType> {
        let unfit = || error!(Unsupported, "{} does not take operands of types {operands:?}", self.name());
        self.try_type(operands).ok_or_else(unfit)
    }

    fn try_type(&self, operands: &[DType]) -> Option<DType> {
        let alike =
            |all: &[DType]| all.first().copied().filter(|first| all.iter().all(|dtype| dtype == first));
        let is_real = |dtype: &DType| matches!(dtype, F32 | F16 | BF16);
        let is_level = |dtype: &DType| matches!(dtype, U8 | I8 | U16 | I16 | I32);
        let are_parameters = |rest: &[DType]| match rest {
            [scale] | [scale, U8 | I8 | I16 | I32 | I64] => scale.is_float(),
            _ => false,
        };
        match (self, operands) {
            (Self::Unary(_) | Self::Binary(_, None) | Self::Math(_), _) => alike(operands),
            (Self::Compare(_), _) => alike(operands).map(|_| Bool),
            (Self::Select, [Bool, rest @ ..]) => alike(rest),
            (Self::Cast(to) | Self::Fill(_, to), _) => Some(*to),
            (Self::Quantize(to, _), [F32, rest @ ..]) => {
                (is_level(to) && are_parameters(rest)).then_some(*to)
            }
            (Self::Dequantize, [from, scale, rest @ ..]) => {
                let is_number = |dtype: &DType| is_level(dtype) || is_real(dtype);
                let fits = is_number(from) && scale.is_float();
                (fits && rest.iter().all(|dtype| is_number(dtype) || *dtype == I64)).then_some(F32)
            }
            (Self::Lookup, [U8, entries]) => (is_level(entries) || is_real(entries)).then_some(F32),

            (Self::Copy | Self::Reshape(_) | Self::Permute(_) | Self::Broadcast(_), _)
            | (Self::Slice(_) | Self::Strided(_) | Self::Concat(_) | Self::Write(_), _) => alike(operands),
            // A payload's fill is an f32, whatever type it stores the result in.
            (Self::Pad(pad), &[x]) => (is_real(&x) || Constant::encode(pad.fill, x).is_some()).then_some(x),
            (Self::Take(_) | Self::Gather(_), &[x, I32 | I64]) => Some(x),
            (Self::Scatter { .. }, &[x, I32 | I64, source]) => alike(&[x, source]),

            (Self::Reduce(Reduction::ArgMax | Reduction::ArgMin, _), _) => Some(I64),
            (Self::Reduce(Reduction::Any, _), _) => alike(operands).filter(|dtype| *dtype == Bool),
            (Self::Reduce(..), _) => alike(operands),
            (Self::ArgMaxPool(_), [x]) => is_real(x).then_some(I32),
            // Weights keep the type that they are stored in, so that nothing has to widen them before packing does.
            (Self::Filter(_), [x, ..]) => operands.iter().all(is_real).then_some(*x),
            (Self::Binary(..) | Self::Pool(..) | Self::MatMul | Self::Linear(_) | Self::Conv(_), _)
            | (Self::ConvTranspose(..) | Self::Resize(..) | Self::Softmax | Self::Norm(_), _)
            | (Self::GroupNorm(_) | Self::Gate(_) | Self::Rotate(_) | Self::Attention(_), _) => {
                alike(operands).filter(is_real)
            }

            (Self::Private(op), _) => op.result_type(operands),
            (Self::Select | Self::Quantize(..) | Self::Dequantize | Self::Pad(_) | Self::Take(_), _)
            | (Self::Gather(_) | Self::Scatter { .. } | Self::ArgMaxPool(_) | Self::Filter(_), _)
            | (Self::Lookup | Self::Read(_) | Self::Call(_), _) => None,
        }
    }
}
