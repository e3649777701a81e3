//! NumPy's `.npy` files.

use std::io::{self, Write};

use pteron::{Bytes, DType, DimOrder, Result, bail, ensure, error};

use crate::array::Array;
use crate::text::note;

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// For writing, the first match counts; quantised types go out as their raw integers.
const DTYPES: [(DType, &str); 20] = [
    (DType::Bool, "b1"),
    (DType::U8, "u1"),
    (DType::I8, "i1"),
    (DType::U16, "u2"),
    (DType::I16, "i2"),
    (DType::U32, "u4"),
    (DType::I32, "i4"),
    (DType::U64, "u8"),
    (DType::I64, "i8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::Complex64, "c8"),
    (DType::Complex128, "c16"),
    (DType::QInt8, "i1"),
    (DType::QUInt8, "u1"),
    (DType::QInt32, "i4"),
    (DType::QUInt4x2, "u1"),
    (DType::QUInt2x4, "u1"),
    (DType::Bits16, "u2"),
];

pub fn read(file: &Bytes) -> Result<Array> {
    let Some(rest) = file.strip_prefix(MAGIC) else {
        bail!(InvalidInput, "it is not a .npy file; save it with numpy.save")
    };
    let parts = match rest {
        [1, _, a, b, rest @ ..] => rest.split_at_checked(u16::from_le_bytes([*a, *b]).into()),
        [2 | 3, _, a, b, c, d, rest @ ..] => {
            rest.split_at_checked(u32::from_le_bytes([*a, *b, *c, *d]) as usize)
        }
        [version @ (0 | 4..), ..] => bail!(Unsupported, ".npy version {version} is not known"),
        _ => None,
    };
    let (header, data) = parts.ok_or_else(|| error!(InvalidInput, "it is truncated; save it again"))?;
    let header: String = String::from_utf8_lossy(header).replace('"', "'").split_whitespace().collect();
    let field = |key: &str| header.split_once(&format!("'{key}':")).map_or("", |(_, value)| value);
    let damaged = || error!(InvalidInput, "its header is damaged; save it again");

    ensure!(
        !field("descr").starts_with('['),
        Unsupported,
        "it holds records; save one field as a plain array"
    );
    let descr = field("descr").split('\'').nth(1).ok_or_else(damaged)?;
    let Some(&(dtype, _)) =
        DTYPES.iter().find(|(_, code)| *code == descr.trim_start_matches(['<', '>', '|', '=']))
    else {
        bail!(Unsupported, "its elements are '{descr}', not plain numbers; convert it with astype")
    };
    let (sizes, _) =
        field("shape").strip_prefix('(').and_then(|rest| rest.split_once(')')).ok_or_else(damaged)?;
    // Python 2 wrote an L after each size.
    let shape = sizes.split_terminator(',').map(|size| size.trim_end_matches('L').parse().ok());
    let shape: Vec<usize> = shape.collect::<Option<_>>().ok_or_else(damaged)?;
    let needed = shape.iter().fold(dtype.size(), |bytes, &size| bytes.saturating_mul(size));
    ensure!(
        data.len() == needed,
        InvalidInput,
        "it has {} bytes of data, but {dtype} {shape:?} takes {needed}; it is truncated, or holds several arrays",
        data.len()
    );

    let mut bytes = file.part(data).unwrap_or_default();
    if descr.starts_with('>') {
        let mut swapped = data.to_vec();
        swapped
            .chunks_exact_mut(dtype.size() / if dtype.is_complex() { 2 } else { 1 })
            .for_each(<[u8]>::reverse);
        bytes = swapped.into();
    }
    let array = Array::new(dtype, shape, bytes)?;
    match field("fortran_order") {
        order if order.starts_with("False") => Ok(array),
        order if order.starts_with("True") => {
            array.stored_in(DimOrder::new((0..array.shape.len()).rev()).ok_or_else(damaged)?)
        }
        _ => Err(damaged()),
    }
}

pub fn write(array: &Array, out: &mut dyn Write) -> io::Result<()> {
    let Some((_, code)) = DTYPES.iter().find(|(dtype, _)| *dtype == array.dtype) else {
        let wider = match array.dtype {
            DType::BF16 => DType::F32,
            DType::Complex32 => DType::Complex64,
            other => return Err(io::Error::other(format!("NumPy has no {other}; use .safetensors or .bin"))),
        };
        note(format_args!("NumPy has no {}, so it is saved as {wider}", array.dtype));
        return write(&array.convert(wider).map_err(io::Error::other)?, out);
    };
    let order = if array.dtype.size() == 1 { '|' } else { '<' };
    let sizes: String = array.shape.iter().map(|size| format!("{size}, ")).collect();
    let header = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
    // The data starts at a multiple of 64, after 10 bytes of preamble and a newline.
    let width = (header.len() + 11).next_multiple_of(64) - 11;
    let header = format!("{header:width$}\n");
    let parts = [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes(), &array.bytes];
    parts.into_iter().try_for_each(|part| out.write_all(part))
}
