//! A method's signature and needs.

use std::ffi::{CString, c_char};

use pteron::{MethodMeta, ValueInfo, error};
use pteron_plugin::pointers::{c_string, reference, text};
use pteron_plugin::status::pteron_status;
use pteron_plugin::value::pteron_value;

use crate::errors::guard;
use crate::handles::{create, free, write};
use crate::program::pteron_program;

/// A method's signature, and what it needs to run. What its functions return lives as long as it does.
pub struct pteron_meta {
    inner: MethodMeta,
    operators: Vec<CString>,
    backends: Vec<CString>,
}

/// Describes a method without loading it. It takes no kernel, backend or data file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_program_meta(
    program: *const pteron_program,
    method: *const c_char,
    out: *mut *mut pteron_meta,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        create(out, || {
            let inner = reference(program, "program")?.inner.meta(text(method, "method")?)?;
            let operators = inner.operators().map(|(name, _)| c_string(name)).collect();
            let backends = inner.delegates().iter().map(|delegate| c_string(&delegate.backend)).collect();
            Ok(pteron_meta { inner, operators, backends })
        })
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_meta_input_count(meta: *const pteron_meta) -> usize {
    // SAFETY: the library's contract.
    unsafe { meta.as_ref() }.map_or(0, |meta| meta.inner.inputs().len())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_meta_output_count(meta: *const pteron_meta) -> usize {
    // SAFETY: the library's contract.
    unsafe { meta.as_ref() }.map_or(0, |meta| meta.inner.outputs().len())
}

/// What to call some values, and where a method has them.
pub(crate) type List = (&'static str, fn(&MethodMeta) -> &[ValueInfo]);

/// # Safety
/// The library's contract.
pub(crate) unsafe fn describe(
    meta: &MethodMeta,
    (what, list): List,
    index: usize,
    out: *mut pteron_value,
    dynamic: *mut bool,
) -> pteron::Result<()> {
    let missing =
        || error!(InvalidInput, "`{}` has no {what} {index}: it has {}", meta.name(), list(meta).len());
    let info = list(meta).get(index).ok_or_else(missing)?;
    // SAFETY: the caller's promise.
    unsafe {
        if !dynamic.is_null() {
            dynamic.write(matches!(info, ValueInfo::Tensor(info) if info.is_dynamic()));
        }
        write(out, pteron_value::describing(info))
    }
}

/// Describes an input. A tensor has its largest shape and no `data`, and `*dynamic` (which may be NULL) says whether it
/// can be smaller. A number or text is the one value that the export fixed. None may also take any integer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_meta_input(
    meta: *const pteron_meta,
    index: usize,
    out: *mut pteron_value,
    dynamic: *mut bool,
) -> pteron_status {
    // SAFETY: the library's contract.
    guard(|| unsafe {
        describe(&reference(meta, "meta")?.inner, ("input", MethodMeta::inputs), index, out, dynamic)
    })
}

/// Describes an output, as `pteron_meta_input` does an input.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_meta_output(
    meta: *const pteron_meta,
    index: usize,
    out: *mut pteron_value,
    dynamic: *mut bool,
) -> pteron_status {
    // SAFETY: the library's contract.
    guard(|| unsafe {
        describe(&reference(meta, "meta")?.inner, ("output", MethodMeta::outputs), index, out, dynamic)
    })
}

/// The bytes that the method's tensors need. Packed weights and scratch memory come on top.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_meta_bytes_needed(meta: *const pteron_meta) -> u64 {
    // SAFETY: the library's contract.
    unsafe { meta.as_ref() }.map_or(0, |meta| meta.inner.bytes_needed())
}

/// The name of an operator that the method calls, such as "aten::add.out", or NULL past the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_meta_operator(meta: *const pteron_meta, index: usize) -> *const c_char {
    // SAFETY: the library's contract.
    unsafe { meta.as_ref() }
        .and_then(|meta| meta.operators.get(index))
        .map_or(std::ptr::null(), |name| name.as_ptr())
}

/// The backend of the delegate at `index`, or NULL past the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_meta_backend(meta: *const pteron_meta, index: usize) -> *const c_char {
    // SAFETY: the library's contract.
    unsafe { meta.as_ref() }
        .and_then(|meta| meta.backends.get(index))
        .map_or(std::ptr::null(), |id| id.as_ptr())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_meta_free(meta: *mut pteron_meta) {
    // SAFETY: the library's contract.
    unsafe { free(meta) }
}
