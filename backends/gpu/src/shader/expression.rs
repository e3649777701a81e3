//! Element-wise work, as a tree of calls of the library.

use std::fmt::Write;

use pteron_runtime::{Result, Scalar, error};

use super::{Kernel, library};
use crate::lanes::Lane;
use crate::lower::ArrayId;

#[derive(Clone)]
pub(crate) enum Expr {
    /// What the kernel before the chain has computed.
    First,
    Load(ArrayId),
    /// It is a uniform, so that layers with other numbers share a shader, and no shader has a file's number in it.
    Number(Lane, [u32; 2]),
    Call(&'static str, Vec<Expr>),
}

impl Expr {
    pub fn number(lane: Lane, number: Scalar) -> Self {
        Self::Number(lane, lane.words(number))
    }

    pub fn real(number: f32) -> Self {
        Self::Number(Lane::Real, [number.to_bits(), 0])
    }

    /// The library's function of this name for operands of this lane.
    pub fn call(name: &str, lane: Lane, operands: impl Into<Vec<Self>>) -> Result<Self> {
        Self::exactly(&format!("{name}_{}", lane.suffix()), operands)
    }

    pub fn exactly(name: &str, operands: impl Into<Vec<Self>>) -> Result<Self> {
        let name =
            library::function(name).ok_or_else(|| error!(Unsupported, "the GPU has none for this type"))?;
        Ok(Self::Call(name, operands.into()))
    }

    pub fn call_count(&self) -> usize {
        if let Self::Call(_, operands) = self {
            1 + operands.iter().map(Self::call_count).sum::<usize>()
        } else {
            0
        }
    }

    /// Adds the arrays that it reads, and that are not there yet.
    pub fn list_loads(&self, loads: &mut Vec<ArrayId>) {
        match self {
            Self::Load(array) if !loads.contains(array) => loads.push(*array),
            Self::Call(_, operands) => operands.iter().for_each(|operand| operand.list_loads(loads)),
            _ => {}
        }
    }

    /// Its text, in which `first` and `loaded0`, `loaded1` and so on must be defined. Its numbers go to the kernel.
    pub fn render(&self, loads: &[ArrayId], kernel: &mut Kernel) -> String {
        match self {
            Self::First => "first".into(),
            Self::Load(array) => {
                format!("loaded{}", loads.iter().position(|own| own == array).unwrap_or_default())
            }
            Self::Number(Lane::Real, [word, _]) => format!("real({})", kernel.number(*word)),
            Self::Number(Lane::Whole, [word, _]) => format!("bitcast<i32>({})", kernel.number(*word)),
            Self::Number(Lane::Long, [low, high]) => {
                format!("vec2({}, {})", kernel.number(*low), kernel.number(*high))
            }
            Self::Call(name, operands) => {
                let mut text = format!("{name}(");
                operands.iter().for_each(|operand| _ = write!(text, "{},", operand.render(loads, kernel)));
                text + ")"
            }
        }
    }
}
