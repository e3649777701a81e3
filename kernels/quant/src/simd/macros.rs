//! Chooses a register type, and controls inlining and unrolling.

/// Evaluates `body` with `V` naming the register type of `isa`.
///
/// Layers with `bytes` for weights have no code for AVX-512 without VNNI. AVX2's ways around widening take no more
/// cycles there, by a count of their instructions.
macro_rules! with_register {
    (bytes $isa:expr, $register:ident => $body:expr) => {
        $crate::simd::with_register!(@vnni true, any(), $isa, $register, $body)
    };
    ($isa:expr, $register:ident => $body:expr) => {
        $crate::simd::with_register!(@vnni true, all(), $isa, $register, $body)
    };
    (@vnni $vnni:literal, $has_plain_avx512:meta, $isa:expr, $register:ident, $body:expr) => {
        $crate::simd::with_register!(@ $isa, $register, $body,
            [target_arch = "x86_64"] has_avx512_vnni avx512::Avx512<$vnni>,
            [target_arch = "x86_64", $has_plain_avx512] has_avx512 avx512::Avx512<false>,
            [target_arch = "x86_64"] has_avx_vnni avx2::Avx2<$vnni>,
            [target_arch = "x86_64"] has_avx2 avx2::Avx2<false>,
            [target_arch = "aarch64", target_feature = "neon"] has_i8mm neon::Neon<2>,
            [target_arch = "aarch64", target_feature = "neon"] has_dotprod neon::Neon<1>,
            [target_arch = "aarch64", target_feature = "neon"] has_neon neon::Neon<0>,
            [target_arch = "wasm32", target_feature = "simd128"] has_simd128 wasm::Simd128,
        )
    };
    (@ $isa:expr, $register:ident, $body:expr, $([$($cfg:meta),+] $has:ident $module:ident::$name:ident$(<$level:literal>)?,)+) => {
        match $isa {
            $(#[cfg(all($($cfg),+))]
            isa if isa.$has() => {
                type $register = $crate::simd::$module::$name$(<$level>)?;
                $body
            })+
            _ => {
                type $register = $crate::simd::Baseline;
                $body
            }
        }
    };
}

/// Runs `body`, compiled once for each instruction set, with `V` naming the register type of `isa`.
///
/// A body that calls neither `dot` nor `nibbles`, nor their helpers, says `no_products`. VNNI gives it nothing, so
/// those levels then share the code of the ones under them.
macro_rules! dispatch {
    (no_products $isa:expr, $register:ident => $body:expr) => {
        $crate::simd::with_register!(@vnni false, all(), $isa, $register, $crate::simd::outline!($register, $body))
    };
    ($isa:expr, $register:ident => $body:expr) => {
        $crate::simd::with_register!($isa, $register => $crate::simd::outline!($register, $body))
    };
}

/// Runs `body` as a function of its own, which keeps register allocation local.
macro_rules! outline {
    ($register:ident, $body:expr) => {
        <$register as $crate::simd::Register>::enter(
            #[inline(always)]
            || $body,
        )
    };
}

/// Repeats `body` for each `index` under a constant `count <= 6`, so that arrays stay in registers.
macro_rules! unroll {
    ($index:ident < $count:expr => $body:block) => {
        $crate::simd::unroll!(@ $index, $count, $body, 0 1 2 3 4 5)
    };
    (@ $index:ident, $count:expr, $body:block, $($value:literal)+) => {{
        $(if const { $value < $count } {
            let $index: usize = core::convert::identity($value);
            $body
        })+
    }};
}

pub(crate) use {dispatch, outline, unroll, with_register};
