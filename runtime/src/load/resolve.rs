//! Finds a method's operators and backends in the registry.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Write;

use crate::error::{List, with_summary};
use crate::{
    Delegate, DelegateInfo, Error, ErrorKind, InitContext, Kernel, MethodMeta, Registry, Result, error, table,
};

/// Parts of the ids of backends whose payloads only their vendors' software reads.
const ACCELERATORS: [&str; 13] = [
    "Qnn",
    "MPS",
    "Metal",
    "Cuda",
    "Neuro",
    "Neutron",
    "Ethos",
    "Vgf",
    "Enn",
    "Openvino",
    "TOSA",
    "CpuBackend",
    "Aoti",
];
/// The backends that come with pteron unless a build leaves out their features.
const OPTIONAL: [(&str, &str); 3] =
    [("VulkanBackend", "vulkan"), ("CoreMLBackend", "coreml"), ("MLXBackend", "mlx")];

/// The kernel for each of the method's operators. One error names every missing operator and backend.
#[inline(never)]
pub(super) fn kernels(meta: &MethodMeta, registry: &Registry) -> Result<Vec<Kernel>> {
    let kernels = table::collect(meta.operators.iter().enumerate().map(|(index, (name, _))| {
        let absent = || with_summary!(Unsupported, "no kernel for operator ", index, missing(meta, registry));
        registry.kernel(name).copied().ok_or_else(absent)
    }))?;
    match meta.delegates().iter().position(|delegate| registry.backend(&delegate.backend).is_none()) {
        Some(index) => {
            Err(with_summary!(Unsupported, "no backend for delegate ", index, missing(meta, registry)))
        }
        None => Ok(kernels),
    }
}

fn missing(meta: &MethodMeta, registry: &Registry) -> Error {
    let names = meta.operators().map(|(name, _)| name);
    let operators = table::distinct(names.filter(|name| registry.kernel(name).is_none()).collect());
    let ids = meta.delegates().iter().map(|delegate| delegate.backend.as_str());
    let backends = table::distinct(ids.filter(|id| registry.backend(id).is_none()).collect());

    // Writing to a string cannot fail.
    let mut message = alloc::format!("`{}` needs ", meta.name());
    let number = |count: usize| if count == 1 { ("", "is") } else { ("s", "are") };
    if !backends.is_empty() {
        let ((plural, verb), known) = (number(backends.len()), List(registry.backends().map(|b| b.id())));
        let quoted = List(backends.iter().map(|id| alloc::format!("\"{id}\"")));
        _ = write!(message, "backend{plural} {quoted}, which {verb} not registered (registered: {known})");
        message += if operators.is_empty() { "" } else { ", and " };
    }
    if !operators.is_empty() {
        let ((plural, verb), names) = (number(operators.len()), List(operators.iter()));
        _ = write!(message, "operator{plural} {names}, which {verb} not registered");
        message += "; add a kernel for each with `Registry::add_kernel`, or from a plugin";
    }
    if backends.iter().any(|id| ACCELERATORS.iter().any(|part| id.contains(part))) {
        message += "; only its vendor's software reads such a payload: export the model again with \
                    `to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])`";
    } else if let Some((_, feature)) = OPTIONAL.iter().find(|(id, _)| backends.contains(id)) {
        _ = write!(message, "; build pteron with its feature `{feature}`, and use the standard registry");
    } else if !backends.is_empty() {
        message += "; add each backend with `Registry::add_backend`, or from a plugin";
    }
    Error::new(ErrorKind::Unsupported, message)
}

/// Initialises each of the method's delegates.
#[inline(never)]
pub(super) fn delegates(cx: &mut InitContext, meta: &MethodMeta) -> Result<Vec<(String, Box<dyn Delegate>)>> {
    let registry = &cx.options.registry;
    let init = |(index, info): (usize, &DelegateInfo)| {
        let id = &info.backend;
        let backend = registry.backend(id).ok_or_else(|| error!(Unsupported, "there is no backend {id}"))?;
        let cx = &mut InitContext { backend: id, ..*cx };
        let delegate =
            backend.init(cx, info.processed.clone(), &info.specs).map_err(|error| match error.kind() {
                ErrorKind::NotFound => error,
                _ => error.within(format_args!("delegate {index} ({id}) of `{}`", meta.name())),
            })?;
        Ok((id.clone(), delegate))
    };
    table::collect(meta.delegates().iter().enumerate().map(init))
}
