//! Gives an input the dtype and the shape that its method takes, where that needs no guess.

use pteron::{DType, Result, Scalar, TensorInfo, ValueInfo, bail, ensure};

use super::normalize::Normalize;
use super::source::{Fill, Source};
use crate::array::{Array, count};
use crate::formats::table::{self, Table};
use crate::number::Number;
use crate::text::note;

/// One input of a method, and what the command line says about it.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub info: &'a ValueInfo,
    /// From `@SHAPE`.
    pub shape: Option<&'a [usize]>,
    /// What messages call the input.
    pub place: &'a str,
    pub normalize: Option<&'a Normalize>,
    /// The model, whose side files may say how a picture is prepared, and what is set if they do.
    pub beside: Option<(&'a std::path::Path, &'a std::cell::Cell<bool>)>,
    pub seed: u64,
}

impl Target<'_> {
    /// None and text have no array. A shape that the source itself states is left for the method to check.
    pub fn fit(&self, source: Source) -> Result<Option<Array>> {
        let dtype = match (self.info, &source) {
            (ValueInfo::Tensor(info), _) => return self.tensor(source, info).map(Some),
            (ValueInfo::None, Source::None) => return Ok(None),
            (ValueInfo::Text(stored), Source::Word(given)) if stored == given => return Ok(None),
            (ValueInfo::Text(_), _) => bail!(InvalidInput, "the export fixed it at {}", self.info),
            (ValueInfo::Scalar(Scalar::Bool(_)), _) => DType::Bool,
            (ValueInfo::Scalar(Scalar::Double(_)), _) => DType::F64,
            _ => DType::I64,
        };
        self.tensor(source, &TensorInfo::new(dtype, Vec::new(), pteron::DimOrder::CONTIGUOUS, false)?)
            .map(Some)
    }

    pub fn note(&self, message: impl std::fmt::Display) {
        note(format_args!("{}: {message}", self.place));
    }

    fn tensor(&self, source: Source, info: &TensorInfo) -> Result<Array> {
        let dtype = info.dtype();
        // Checked first, because a picture or a fill takes as much memory as the shape asks for.
        if let Some(shape) = self.shape {
            let fits =
                shape.len() == info.shape().len() && shape.iter().zip(info.shape()).all(|(a, b)| a <= b);
            ensure!(fits, InvalidInput, "shape {shape:?} does not fit {info}");
        }
        let own_or_given =
            |own: Vec<usize>| if self.shape.is_some() { self.arrange(1, count(&own), info) } else { Ok(own) };
        match source {
            Source::Array(array) => {
                let array = self.convert(array, dtype)?;
                Array::new(dtype, own_or_given(array.shape)?, array.bytes)
            }
            Source::Numbers(numbers) if numbers.shape.is_empty() => {
                Array::from_numbers(dtype, self.arrange(1, 1, info)?, numbers.values())
            }
            Source::Numbers(numbers) => {
                Array::from_numbers(dtype, own_or_given(numbers.shape.clone())?, numbers.values())
            }
            Source::List(values) => {
                Array::from_numbers(dtype, self.arrange(1, values.len(), info)?, values.into_iter())
            }
            Source::Table(text) => {
                let mut attempts =
                    table::delimiters(&text).into_iter().map(|mark| self.table(&text, mark, info));
                let first = attempts.next().unwrap_or_else(|| bail!(InvalidInput, "it holds no numbers"));
                first.or_else(|error| attempts.find_map(Result::ok).ok_or(error))
            }
            Source::Raw(bytes) => {
                let (len, size) = (bytes.len(), dtype.size());
                ensure!(
                    len % size == 0,
                    InvalidInput,
                    "it has {len} bytes, but {info} takes {}",
                    info.max_bytes()
                );
                let shape = self.arrange(1, len / size, info);
                Array::new(dtype, shape.map_err(|why| why.within(format_args!("{len} raw bytes")))?, bytes)
            }
            #[cfg(feature = "pictures")]
            Source::Picture(file) => super::picture::read(&file, info, self),
            #[cfg(not(feature = "pictures"))]
            Source::Picture(_) => bail!(Unsupported, "this build lacks the `pictures` feature"),
            Source::Fill(fill) => generate(fill, dtype, self.shape.unwrap_or(info.shape()), self.seed),
            Source::Word(_) | Source::None => bail!(InvalidInput, "it must be {}", self.info),
        }
    }

    /// Only what NumPy makes unasked is converted: any other dtype was chosen, so a mismatch is a mistake.
    fn convert(&self, array: Array, dtype: DType) -> Result<Array> {
        match (array.dtype, dtype) {
            (from, _) if from == dtype => Ok(array),
            (from @ (DType::F64 | DType::I64 | DType::Complex128), _) | (from @ DType::F32, DType::BF16) => {
                array.convert(dtype).inspect(|_| self.note(format_args!("converted from {from} to {dtype}")))
            }
            (from, _) => bail!(InvalidInput, "it is {from}, but must be {dtype}; save it as {dtype}"),
        }
    }

    fn table(&self, text: &str, delimiter: char, info: &TensorInfo) -> Result<Array> {
        let Table { rows, columns, values, remarks, gaps } = table::read(text, delimiter)?;
        let shape = self.arrange(rows, columns, info);
        let (first, rest) = values.split_at(columns);
        let counts_up = rows > 1 && columns > 1 && first.iter().zip(0..).all(|(x, n)| *x == Number::Int(n));
        let has_only_floats = rest.iter().all(|number| matches!(number, Number::Float(_)));
        ensure!(
            !(counts_up && self.shape.is_none() && self.arrange(rows - 1, columns, info).is_ok())
                || (shape.is_ok() && !has_only_floats),
            InvalidInput,
            "its first row, 0 to {}, may be data or pandas' headings; save it with header=False, or give the @SHAPE",
            columns - 1
        );
        // What was passed over cannot be data if the rest fills all the room that there is.
        let is_full = self.shape.is_some() || values.len() == count(info.shape());
        let is_as_wide = match Vec::from_iter(info.shape().iter().filter(|&&size| size != 1))[..] {
            [_] if rows > 1 => true,
            ref sizes => sizes.last() == Some(&&columns),
        };
        for gap in &gaps {
            let is_settled = shape.is_ok() && (is_full || (gap.is_column && is_as_wide));
            let is_too_large = values.len() > count(info.shape());
            ensure!(
                is_settled || is_too_large,
                InvalidInput,
                "{}, which may stand for missing values; fill it in or delete it",
                gap.what
            );
        }
        let array = Array::from_numbers(info.dtype(), shape?, values.into_iter())?;
        gaps.iter().for_each(|gap| self.note(format_args!("{}, and was skipped", gap.what)));
        remarks.iter().for_each(|remark| self.note(remark));
        Ok(array)
    }

    /// The shape for rows of numbers. A single row or column may fill any shape; otherwise rows must stay rows.
    fn arrange(&self, rows: usize, columns: usize, info: &TensorInfo) -> Result<Vec<usize>> {
        let (total, is_flat) = (rows.saturating_mul(columns), rows == 1 || columns == 1);
        let found = if is_flat {
            crate::text::count(total, "number")
        } else {
            format!("{rows} rows of {columns} numbers")
        };
        if let Some(shape) = self.shape {
            ensure!(
                count(shape) == total,
                InvalidInput,
                "it has {found}, but {shape:?} takes {}",
                count(shape)
            );
            return Ok(shape.into());
        }
        let bounds = info.shape();
        if count(bounds) == total
            && (is_flat || (0..bounds.len()).any(|axis| count(&bounds[axis..]) == columns))
        {
            return Ok(bounds.into());
        }
        ensure!(
            info.is_dynamic(),
            InvalidInput,
            "it has {found}, but must be {info}, which is {}",
            count(bounds)
        );
        // The file does not say which axes are the dynamic ones.
        let (mut shape, free) = (bounds.to_vec(), (0..bounds.len()).filter(|&axis| bounds[axis] != 1));
        match free.collect::<Vec<_>>()[..] {
            [axis] if is_flat => shape[axis] = total,
            [down, across] if !is_flat || (rows == 1 && columns == bounds[across]) => {
                (shape[down], shape[across]) = (rows, columns);
            }
            _ => bail!(
                InvalidInput,
                "it has {found}, which leaves the shape open for {info}; add it as in @2x3"
            ),
        }
        Ok(shape)
    }
}

/// Ones of the largest shape.
pub fn filled(info: &TensorInfo) -> Result<Array> {
    generate(Fill::Ones, info.dtype(), info.shape(), 0)
}

/// Random floats lie between -1 and 1. Random integers are 0 or 1, which suits indices and masks, or any byte.
fn generate(fill: Fill, dtype: DType, shape: &[usize], seed: u64) -> Result<Array> {
    let mut random = fastrand::Rng::with_seed(seed);
    let numbers = (0..count(shape)).map(|_| match (fill, dtype) {
        (Fill::Ones, _) => Number::Int(1),
        (Fill::Zeros, _) => Number::Int(0),
        (Fill::Random, DType::U8) => Number::Int(random.u8(..).into()),
        (Fill::Random, DType::I8) => Number::Int(random.i8(..).into()),
        (Fill::Random, _) if dtype.is_float() || dtype.is_complex() => {
            Number::Float(random.f64() * 2.0 - 1.0)
        }
        (Fill::Random, _) => Number::Bool(random.bool()),
    });
    Array::from_numbers(dtype, shape.into(), numbers)
}
