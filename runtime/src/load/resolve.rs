//! Finds a method's operators and backends in the registry.

use alloc::boxed::Box;
use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt::Write;

use crate::error::List;
use crate::{
    Delegate, DelegateInfo, Error, ErrorKind, InitContext, Kernel, MethodMeta, Registry, Result, error,
};

/// Parts of the ids of backends that need particular hardware.
const ACCELERATORS: [&str; 12] =
    ["CoreML", "Vulkan", "Qnn", "MPS", "Metal", "MLX", "Cuda", "Neuro", "Neutron", "Ethos", "Vgf", "Enn"];

/// The kernel for each of the method's operators. One error names every missing operator and backend.
pub(super) fn kernels(meta: &MethodMeta, registry: &Registry) -> Result<Vec<Kernel>> {
    let (mut kernels, mut operators) = (Vec::new(), BTreeSet::new());
    for (name, _) in meta.operators() {
        match registry.kernel(name) {
            Some(kernel) => kernels.push(*kernel),
            None => _ = operators.insert(name),
        }
    }
    let ids = meta.delegates().iter().map(|delegate| delegate.backend.as_str());
    let backends: BTreeSet<&str> = ids.filter(|id| registry.backend(id).is_none()).collect();
    if operators.is_empty() && backends.is_empty() {
        return Ok(kernels);
    }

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
        message += "; the file was exported for an accelerator: to run it on the CPU, export it again with \
                    `to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])`";
    } else if !backends.is_empty() {
        message += "; add each backend with `Registry::add_backend`, or from a plugin";
    }
    Err(Error::new(ErrorKind::Unsupported, message))
}

/// Initialises each of the method's delegates.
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
    meta.delegates().iter().enumerate().map(init).collect()
}
