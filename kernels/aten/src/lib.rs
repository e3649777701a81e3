//! The operators that programs name: their arguments, shapes and dtypes.
//!
//! [`kernels`] gives all of them, and [`select`] only those that an application names.
#![no_std]
#![forbid(unsafe_code)]
// A kernel takes the parameters of its operator's schema, however many those are.
#![allow(clippy::too_many_arguments)]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

#[macro_use]
mod support;

#[macro_use]
mod elementwise;
mod cortex_m;
mod gradient;
mod image;
mod index;
mod movement;
mod nn;
mod quantized;
mod reduce;
#[cfg(feature = "std")]
mod spectral;

use pteron_runtime::Kernel;

const FAMILIES: &[&[&[Kernel]]] = &[
    cortex_m::FAMILY,
    elementwise::FAMILY,
    gradient::FAMILY,
    image::FAMILY,
    index::FAMILY,
    movement::FAMILY,
    nn::FAMILY,
    quantized::FAMILY,
    reduce::FAMILY,
    #[cfg(feature = "std")]
    spectral::FAMILY,
];

/// Every operator.
pub fn kernels() -> impl Iterator<Item = Kernel> {
    FAMILIES.iter().copied().flatten().copied().flatten().copied()
}

/// The operators with these names, prim operators included. Used to initialise a constant, it lets the linker drop
/// all the others. `pteron ops MODEL.pte --rust` prints the call for a model.
///
/// ```
/// use pteron_runtime::{Kernel, Registry};
///
/// const KERNELS: [Kernel; 2] = pteron_aten::select(["aten::addmm.out", "aten::relu.out"]);
///
/// let mut registry = Registry::empty();
/// registry.add_kernels(KERNELS);
/// assert!(registry.kernel("aten::relu.out").is_some() && registry.kernel("aten::add.out").is_none());
/// ```
///
/// # Panics
/// With the name, if there is no such operator. In a constant, that is a compile error.
pub const fn select<const N: usize>(names: [&str; N]) -> [Kernel; N] {
    let mut chosen = [FAMILIES[0][0][0]; N];
    let mut position = 0;
    while position < N {
        chosen[position] = find(names[position]);
        position += 1;
    }
    chosen
}

const fn find(name: &str) -> Kernel {
    if let Some(kernel) = find_among(pteron_runtime::PRIM_KERNELS, name) {
        return kernel;
    }
    let mut families = FAMILIES;
    while let [family, rest @ ..] = families {
        let mut files = *family;
        while let [file, rest @ ..] = files {
            if let Some(kernel) = find_among(file, name) {
                return kernel;
            }
            files = rest;
        }
        families = rest;
    }
    panic!("{}", name)
}

const fn find_among(mut kernels: &[Kernel], name: &str) -> Option<Kernel> {
    while let [kernel, rest @ ..] = kernels {
        if same(kernel.name().as_bytes(), name.as_bytes()) {
            return Some(*kernel);
        }
        kernels = rest;
    }
    None
}

const fn same(a: &[u8], b: &[u8]) -> bool {
    if a.len() != b.len() {
        return false;
    }
    let mut position = 0;
    while position < a.len() && a[position] == b[position] {
        position += 1;
    }
    position == a.len()
}
