//! The file formats that tensors come in and go out in.

pub mod json;
pub mod literal;
pub mod npy;
#[cfg(feature = "npz")]
pub mod npz;
pub mod numerals;
pub mod pictures;
mod rows;
pub mod safetensors;
pub mod table;

#[cfg(not(feature = "npz"))]
pub mod npz {
    use std::io::{self, Write};

    use pteron::{Bytes, Result, bail};

    use crate::array::Array;

    pub fn read(_: &Bytes) -> Result<Vec<(String, Array)>> {
        bail!(Unsupported, "this build lacks the `npz` feature")
    }

    pub fn write(_: &[(String, Array)], _: &mut dyn Write) -> io::Result<()> {
        Err(io::Error::other("this build lacks the `npz` feature"))
    }
}
