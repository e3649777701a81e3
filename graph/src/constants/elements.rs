//! Reads and writes the numbers in constants. These are plain loops, for vectors and for rare cases: a target packs a
//! layer's weights with its own kernels.

use bytemuck::{bytes_of, pod_read_unaligned as read};
use pteron_runtime::{Buffer, Bytes, DType, Result, Scalar, bf16, ensure, error, f16};

use super::{Constant, View};

fn decode(bytes: &[u8], dtype: DType) -> Option<Scalar> {
    Some(match dtype {
        DType::Bool => Scalar::Bool(bytes[0] != 0),
        DType::U8 => Scalar::Int(bytes[0].into()),
        DType::I8 => Scalar::Int(read::<i8>(bytes).into()),
        DType::U16 => Scalar::Int(read::<u16>(bytes).into()),
        DType::I16 => Scalar::Int(read::<i16>(bytes).into()),
        DType::U32 => Scalar::Int(read::<u32>(bytes).into()),
        DType::I32 => Scalar::Int(read::<i32>(bytes).into()),
        DType::I64 => Scalar::Int(read(bytes)),
        DType::F16 => Scalar::Double(read::<f16>(bytes).into()),
        DType::BF16 => Scalar::Double(read::<bf16>(bytes).into()),
        DType::F32 => Scalar::Double(read::<f32>(bytes).into()),
        DType::F64 => Scalar::Double(read(bytes)),
        _ => return None,
    })
}

impl Constant {
    /// The bytes of `number` as an element of `dtype`, if that means the same.
    ///
    /// PyTorch rounds a number to f32 before it meets an f32 tensor. But it computes 16-bit tensors in f32 with the
    /// number unrounded, and a fraction turns integers into floats, so for those it must be exact.
    pub fn encode(number: Scalar, dtype: DType) -> Option<Vec<u8>> {
        let (real, whole) = (number.to_f64(), number.to_i64());
        let bytes = match dtype {
            DType::F64 => return Some(real.to_le_bytes().into()),
            DType::F32 if (real as f32).is_finite() == real.is_finite() => {
                return Some((real as f32).to_le_bytes().into());
            }
            DType::F16 => bytes_of(&f16::from_f64(real)).to_vec(),
            DType::BF16 => bytes_of(&bf16::from_f64(real)).to_vec(),
            DType::Bool if matches!(number, Scalar::Bool(_)) => vec![whole as u8],
            DType::U8 | DType::I8 | DType::U16 | DType::I16 | DType::I32 | DType::I64
                if matches!(number, Scalar::Int(_)) =>
            {
                whole.to_le_bytes()[..dtype.size()].into()
            }
            _ => return None,
        };
        (decode(&bytes, dtype)?.to_f64() == real).then_some(bytes)
    }

    /// A constant of no axes, if [`encode`](Self::encode) can write the number.
    pub fn of_number(number: Scalar, dtype: DType) -> Option<Self> {
        Self::made(Bytes::new(Buffer::copy_of(&Self::encode(number, dtype)?).ok()?), dtype, &[]).ok()
    }

    /// The elements in row-major order, aligned, and with a whole byte for each narrower one.
    pub fn dense(&self) -> Result<Bytes> {
        if let Some(bytes) = self.contiguous() {
            return Ok(bytes);
        }
        let width = self.dtype.size();
        let mut copy = Buffer::zeroed(self.view.count().saturating_mul(width))?;
        if let Some(span) = self.span().filter(|_| self.view.is_contiguous()) {
            copy.copy_from_slice(span);
            return Ok(Bytes::new(copy));
        }
        let mut targets = copy.chunks_exact_mut(width);
        self.view.for_each_run(&mut |start, len, stride| {
            for (at, target) in (0..len).map(|index| start + index * stride).zip(&mut targets) {
                match width {
                    1 => target[0] = self.byte_at(at),
                    _ => target.copy_from_slice(&self.bytes[at * width..][..width]),
                }
            }
        });
        Ok(Bytes::new(copy))
    }

    /// The element of at most 8 bits at a position of the storage. One of `i8` keeps its sign.
    #[inline]
    pub fn byte_at(&self, position: usize) -> u8 {
        if !self.has_fields() {
            return self.bytes[position];
        }
        let start = (position ^ usize::from(self.is_high_first)) as u64 * self.bits as u64;
        let byte = |index: u64| self.bytes.get(index as usize).copied().unwrap_or(0);
        let pair = u16::from_le_bytes([byte(start / 8), byte(start / 8 + 1)]);
        let (top, spare) = (((pair >> (start % 8)) as u8) << (8 - self.bits), 8 - self.bits);
        if self.dtype == DType::I8 { (top as i8 >> spare) as u8 } else { top >> spare }
    }

    /// The element at a position of the storage, as the nearest f32.
    #[inline]
    pub fn float_at(&self, position: usize) -> f32 {
        let bytes = |width: usize| &self.bytes[position * width..][..width];
        match self.dtype {
            DType::U8 => self.byte_at(position).into(),
            DType::I8 => (self.byte_at(position) as i8).into(),
            DType::F32 => read(bytes(4)),
            DType::F16 => read::<f16>(bytes(2)).into(),
            dtype => decode(bytes(dtype.size()), dtype).map_or(f32::NAN, |number| number.to_f64() as f32),
        }
    }

    /// The elements in row-major order, exactly.
    pub fn numbers(&self) -> Result<Vec<Scalar>> {
        let (bytes, dtype) = (self.dense()?, self.dtype);
        let number =
            |element| decode(element, dtype).ok_or_else(|| error!(Unsupported, "{dtype} is no real type"));
        bytes.chunks_exact(dtype.size()).map(number).collect()
    }

    /// The elements in row-major order, each as the nearest f32.
    pub fn floats(&self) -> Result<Vec<f32>> {
        let (bytes, dtype, mut floats) = (self.dense()?, self.dtype, Vec::new());
        floats.try_reserve_exact(self.view.count())?;
        match dtype {
            _ if bytes.is_empty() => {}
            DType::F32 => floats.extend_from_slice(bytemuck::cast_slice(&bytes)),
            DType::I8 => floats.extend(bytes.iter().map(|&byte| f32::from(byte as i8))),
            DType::I32 => floats.extend(bytemuck::cast_slice(&bytes).iter().map(|&whole: &i32| whole as f32)),
            _ => {
                for element in bytes.chunks_exact(dtype.size()) {
                    let number = decode(element, dtype)
                        .ok_or_else(|| error!(Unsupported, "{dtype} is no real type"))?;
                    floats.push(number.to_f64() as f32);
                }
            }
        }
        Ok(floats)
    }

    /// What [`Op::Dequantize`](crate::Op::Dequantize) makes of this constant, with its offsets and terms if any.
    pub fn dequantized(&self, scales: &Self, rest: &[&Self]) -> Result<Self> {
        let mut floats = self.floats()?;
        if let Some(offsets) = rest.first() {
            combine((&mut floats, self.shape()), offsets, |x, offset| x - offset)?;
        }
        combine((&mut floats, self.shape()), scales, |x, scale| x * scale)?;
        if let Some(terms) = rest.get(1) {
            combine((&mut floats, self.shape()), terms, |x, term| x + term)?;
        }
        Self::of_floats(&floats, self.shape())
    }

    /// What [`Op::Lookup`](crate::Op::Lookup) makes of this constant.
    pub fn looked_up(&self, palettes: &Self) -> Result<Self> {
        let (mut floats, entries) = (self.floats()?, palettes.floats()?);
        let (&len, counts) = palettes.shape().split_last().ok_or_else(|| error!("a palette has no axes"))?;
        let (view, mut rest) = (blocks(self.shape(), counts), &mut floats[..]);
        ensure!(
            view.count() == rest.len() && view.end() * len <= entries.len(),
            "its palettes do not fit it"
        );
        view.for_each_run(&mut |start, run, stride| {
            for (index, x) in rest.split_off_mut(..run).unwrap_or_default().iter_mut().enumerate() {
                *x =
                    entries[(start + index * stride) * len..][..len].get(*x as usize).copied().unwrap_or(0.0);
            }
        });
        Self::of_floats(&floats, self.shape())
    }

    /// Its storage from its first element to its last: all of its elements, and perhaps others.
    pub fn reach(&self) -> &[u8] {
        let [start, end] =
            [self.view.offset, self.view.end()].map(|position| position as u64 * self.bits as u64);
        self.bytes.get((start / 8) as usize..end.div_ceil(8) as usize).unwrap_or_default()
    }

    /// The same, if each element has bytes of its own.
    fn span(&self) -> Option<&[u8]> {
        (!self.has_fields()).then(|| self.reach())
    }

    /// The same, for an f32 constant.
    pub(crate) fn float_span(&self) -> Option<&[f32]> {
        bytemuck::try_cast_slice(self.span().filter(|_| self.dtype == DType::F32)?).ok()
    }

    /// The number that every element is, if they all have the same bits.
    pub fn uniform_element(&self) -> Option<Scalar> {
        if self.has_fields() {
            let (first, view) = (self.view.offset, &self.view);
            let is_uniform =
                view.count() > 0 && (first..view.end()).all(|at| self.byte_at(at) == self.byte_at(first));
            return is_uniform.then(|| Scalar::Int(self.float_at(first) as i64));
        }
        let span = self.span()?;
        let (first, rest) = span.split_at_checked(self.dtype.size())?;
        // Bytes that equal themselves shifted by one element repeat the first.
        decode(first, self.dtype).filter(|_| *rest == span[..rest.len()])
    }

    /// The same, for floats of at most 32 bits.
    pub fn uniform(&self) -> Option<f32> {
        self.is_float().then(|| self.uniform_element())?.map(|number| number.to_f64() as f32)
    }
}

/// Combines each element of an array with the parameter of its block.
fn combine(
    (floats, shape): (&mut [f32], &[usize]),
    parameters: &Constant,
    function: impl Fn(f32, f32) -> f32,
) -> Result<()> {
    let (view, numbers, mut rest) = (blocks(shape, parameters.shape()), parameters.floats()?, floats);
    ensure!(view.count() == rest.len() && view.end() <= numbers.len(), "its scales do not fit it");
    // An innermost run either repeats one parameter, or takes neighbouring ones.
    view.for_each_run(&mut |start, len, stride| {
        let run = rest.split_off_mut(..len).unwrap_or_default().iter_mut();
        match (stride, numbers[start]) {
            (0, number) => run.for_each(|x| *x = function(*x, number)),
            _ => run.zip(&numbers[start..]).for_each(|(x, &number)| *x = function(*x, number)),
        }
    });
    Ok(())
}

/// Where each element of `shape` finds the parameter of its block, in a dense array of shape `counts`.
fn blocks(shape: &[usize], counts: &[usize]) -> View {
    let (own, mut view) = (View::dense(counts), View::dense(&[]));
    for (axis, &size) in shape.iter().enumerate() {
        let (count, stride) = counts.get(axis).map_or((1, 0), |&count| (count.max(1), own.strides[axis]));
        view.shape.extend([count, size / count]);
        view.strides.extend([stride, 0]);
    }
    view
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_encoded_only_if_it_keeps_its_meaning() {
        let fits = |number, dtype| Constant::of_number(number, dtype).and_then(|c| c.uniform_element());
        assert_eq!(fits(Scalar::Int(-3), DType::I8), Some(Scalar::Int(-3)));
        assert_eq!(fits(Scalar::Int(3), DType::F16), Some(Scalar::Double(3.0)));
        assert_eq!(fits(Scalar::Double(0.1), DType::F32), Some(Scalar::Double(0.1f32.into())));
        for (number, dtype) in [
            (Scalar::Int(-3), DType::U8),
            (Scalar::Double(2.0), DType::I32),
            (Scalar::Double(0.1), DType::F16),
            (Scalar::Double(1e300), DType::F32),
            (Scalar::Int(1), DType::Bool),
        ] {
            assert_eq!(fits(number, dtype), None, "{number} as {dtype}");
        }
    }

    #[test]
    fn fields_cross_bytes_and_keep_their_sign() {
        let bytes = || Bytes::from(vec![0b1011_1001, 0b0000_1001]);
        let floats = |constant: Result<Constant>| constant.unwrap().floats().unwrap();
        assert_eq!(floats(Constant::of_fields(bytes(), DType::U8, 3, &[4])), [1.0, 7.0, 6.0, 4.0]);
        assert_eq!(floats(Constant::of_fields(bytes(), DType::I8, 4, &[3])), [-7.0, -5.0, -7.0]);
        let swapped = Constant::of_fields(bytes(), DType::U8, 4, &[4]).map(Constant::high_first);
        assert_eq!(floats(swapped), [11.0, 9.0, 0.0, 9.0]);
        assert!(Constant::of_fields(bytes(), DType::U8, 6, &[3]).is_err());
    }

    #[test]
    fn a_misaligned_constant_is_copied_only_when_it_is_read() {
        let bytes = Bytes::new(Buffer::copy_of(&[0, 0, 0, 0x80, 0x3f, 0, 0, 0, 0x40]).unwrap());
        let constant = Constant::new(bytes.slice(1..9).unwrap(), DType::F32, &[2]).unwrap();
        assert!(constant.contiguous().is_none() && constant.made_bytes() == 0);
        assert_eq!(constant.floats().unwrap(), [1.0, 2.0]);
    }

    #[test]
    fn nibbles_are_dequantised_by_groups_from_rows_that_start_a_byte() {
        let odd = Constant::of_nibbles(vec![0x21, 0xF3, 0x54, 0xF6].into(), [2, 3]).unwrap();
        assert_eq!(odd.floats().unwrap(), [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
        let nibbles = Constant::of_nibbles(vec![0x98, 0xBA, 0x67, 0x45].into(), [2, 4]).unwrap();
        let scales = Constant::of_floats(&[1.0, 10.0, 0.5, 2.0], &[2, 2]).unwrap();
        let real = nibbles.dequantized(&scales, &[&Constant::of_number(Scalar::Int(8), DType::U8).unwrap()]);
        assert_eq!(real.unwrap().floats().unwrap(), [0.0, 1.0, 20.0, 30.0, -0.5, -1.0, -6.0, -8.0]);
    }
}
