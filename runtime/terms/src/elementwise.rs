//! The functions of elements, besides those that layers can take in, and reductions. Each means what it does in PyTorch.
#![allow(missing_docs)]

macro_rules! named {
    ($(#[$doc:meta])* $kind:ident { $($(#[$note:meta])* $variant:ident $name:literal)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $kind {
            $($(#[$note])* $variant,)*
        }

        impl $kind {
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

named! {
    /// The result has the operands' type. Those from `Pow` on take two.
    Math {
        /// Ties go to even.
        Round "round"
        Trunc "trunc" Sign "sign" Expm1 "expm1" Log1p "log1p" Log2 "log2" Log10 "log10"
        Tan "tan" Asin "asin" Acos "acos" Atan "atan"
        Sinh "sinh" Cosh "cosh" Asinh "asinh" Acosh "acosh" Atanh "atanh"
        /// Of each bit, which for a bool is the logical one. So it is for `And`, `Or` and `Xor`.
        Not "not"
        Pow "pow" Atan2 "atan2"
        /// With the sign of the divisor.
        Remainder "remainder"
        /// With the sign of the dividend.
        Fmod "fmod"
        FloorDiv "floor_divide" TruncDiv "trunc_divide"
        And "and" Or "or" Xor "xor" ShiftLeft "shift_left" ShiftRight "shift_right"
    }
}

impl Math {
    pub fn operand_count(self) -> usize {
        1 + usize::from(self as u8 >= Self::Pow as u8)
    }
}

/// The result is a bool. With a NaN, only `Ne` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

named! {
    /// The result has the operand's type, except for the two positions.
    Reduction {
        Sum "sum" Mean "mean" Product "product" Max "max" Min "min"
        /// Of bools.
        Any "any"
        /// The i64 position of the first largest element along one axis. A NaN is larger than any number.
        ArgMax "argmax"
        ArgMin "argmin"
    }
}
