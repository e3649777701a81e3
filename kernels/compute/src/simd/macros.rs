//! Chooses a vector type, and controls inlining and unrolling.

/// Evaluates `body` with `V` naming the vector type of `isa`.
macro_rules! with_vector {
    ($isa:expr, $vector:ident => $body:expr) => {
        match $isa {
            #[cfg(target_arch = "x86_64")]
            isa if isa.has_avx512() => {
                type $vector = $crate::simd::avx512::Avx512;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            isa if isa.has_avx2() => {
                type $vector = $crate::simd::avx2::Avx2;
                $body
            }
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            isa if isa.has_neon() => {
                type $vector = $crate::simd::neon::Neon;
                $body
            }
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
            isa if isa.has_simd128() => {
                type $vector = $crate::simd::wasm::Simd128;
                $body
            }
            #[cfg(test)]
            $crate::Isa::EMULATED => {
                type $vector = $crate::simd::array::Emulated;
                $body
            }
            _ => {
                type $vector = $crate::simd::Baseline;
                $body
            }
        }
    };
}

/// Runs `body`, compiled once for each instruction set, with `V` naming the vector type of `isa`.
macro_rules! dispatch {
    ($isa:expr, $vector:ident => $body:expr) => {
        $crate::simd::with_vector!($isa, $vector => {
            <$vector as $crate::simd::Vector>::enter(#[inline(always)] || $body)
        })
    };
}

/// Runs `body` as a function of its own, which keeps register allocation local and builds fast.
macro_rules! outline {
    ($vector:ident, $body:expr) => {
        $vector::enter(
            #[inline(always)]
            || $body,
        )
    };
}

/// Repeats `body` for each `index` under a constant `count <= 20`, where the compiler might keep a loop and so
/// move an array of vectors out of the registers.
macro_rules! unroll {
    ($index:ident < $count:expr => $body:block) => {
        $crate::simd::unroll!(@ $index, $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19)
    };
    (@ $index:ident, $count:expr, $body:block, $($value:literal)+) => {{
        $(if $value < $count {
            let $index: usize = $value;
            $body
        })+
    }};
}

pub(crate) use {dispatch, outline, unroll, with_vector};
