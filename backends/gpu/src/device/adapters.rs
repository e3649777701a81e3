//! Lists the system's adapters, and chooses one.

use std::sync::OnceLock;

use pteron_runtime::{Result, bail};

use super::wait::block_on;

/// What an adapter is, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// A GPU with memory of its own.
    Discrete,
    /// A GPU that shares the CPU's memory.
    Integrated,
    /// A virtual GPU, or one that does not say, as in a browser.
    Other,
    /// A driver that runs on the CPU.
    Software,
}

/// An adapter, as it describes itself.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Adapter {
    pub name: String,
    pub kind: Kind,
    /// Vulkan, Metal, DirectX 12 or WebGPU.
    pub api: &'static str,
    pub driver: String,
}

/// Every adapter that can run the shaders, the best first.
pub(super) fn all() -> Result<Vec<(Adapter, wgpu::Adapter)>> {
    static INSTANCE: OnceLock<wgpu::Instance> = OnceLock::new();
    super::wait::ensure_same_process()?;
    let backends = wgpu::Instance::enabled_backend_features() & wgpu::Backends::PRIMARY;
    // wgpu panics on a system that it has no backend for, and in a browser without WebGPU.
    if backends.is_empty() || !super::wait::has_api() {
        return Ok(Vec::new());
    }
    let instance = INSTANCE.get_or_init(|| {
        let flags = wgpu::InstanceFlags::empty();
        wgpu::Instance::new(wgpu::InstanceDescriptor {
            backends,
            flags,
            ..wgpu::InstanceDescriptor::new_without_display_handle()
        })
    });
    let found = block_on(instance.enumerate_adapters(backends)).into_iter().filter(is_able);
    let mut found = Vec::from_iter(found.map(|adapter| (describe(adapter.get_info()), adapter)));
    found.sort_by_key(|(adapter, _)| adapter.kind);
    Ok(found)
}

fn is_able(adapter: &wgpu::Adapter) -> bool {
    let limits = adapter.limits();
    limits.max_storage_buffers_per_shader_stage as usize >= super::MAX_BINDINGS
        && limits.max_compute_invocations_per_workgroup >= 128
        && limits.max_compute_workgroup_storage_size >= 16 << 10
}

fn describe(info: wgpu::AdapterInfo) -> Adapter {
    let kind = match info.device_type {
        wgpu::DeviceType::DiscreteGpu => Kind::Discrete,
        wgpu::DeviceType::IntegratedGpu => Kind::Integrated,
        wgpu::DeviceType::Cpu => Kind::Software,
        wgpu::DeviceType::VirtualGpu | wgpu::DeviceType::Other => Kind::Other,
    };
    let (api, name) = match info.backend {
        wgpu::Backend::Metal => ("Metal", info.name),
        wgpu::Backend::Dx12 => ("DirectX 12", info.name),
        // A browser may keep the name to itself.
        wgpu::Backend::BrowserWebGpu => ("WebGPU", format!("WebGPU {}", info.name).trim().into()),
        _ => ("Vulkan", info.name),
    };
    Adapter { name, kind, api, driver: format!("{} {}", info.driver, info.driver_info).trim().into() }
}

/// The position of the best hardware adapter, or of the best whose name contains `name`.
pub(super) fn choose(adapters: &[&Adapter], name: Option<&str>) -> Result<usize> {
    let fits = |adapter: &&Adapter| match name {
        Some(name) => adapter.name.to_lowercase().contains(&name.to_lowercase()),
        // They are slower than the CPU target, and some give wrong sums.
        None => adapter.kind != Kind::Software,
    };
    let names = || Vec::from_iter(adapters.iter().map(|adapter| &*adapter.name)).join(", ");
    match (adapters.iter().position(fits), name) {
        (Some(position), _) => Ok(position),
        _ if adapters.is_empty() && cfg!(target_family = "wasm") => {
            bail!(Unsupported, "there is no GPU: this browser offers no WebGPU adapter; use the device `cpu`")
        }
        _ if adapters.is_empty() => bail!(
            Unsupported,
            "there is no GPU: no Vulkan, Metal or DirectX 12 adapter was found; install the GPU's driver, or use the \
             device `cpu`"
        ),
        (_, Some(name)) => {
            bail!(NotFound, "no adapter's name contains \"{name}\"; name one of these: {}", names())
        }
        (_, None) => bail!(
            Unsupported,
            "there is no GPU, only software adapters ({}); use the device `cpu`, or `gpu:NAME` to run on one of those",
            names()
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_software_adapter_is_taken_only_by_name() {
        let adapter =
            |name: &str, kind| Adapter { name: name.into(), kind, api: "Vulkan", driver: String::new() };
        let [real, soft] =
            [adapter("Radeon 780M", Kind::Integrated), adapter("llvmpipe (LLVM)", Kind::Software)];
        assert_eq!(choose(&[&real, &soft], None).unwrap(), 0);
        assert_eq!(choose(&[&real, &soft], Some("LLVMpipe")).unwrap(), 1);
        let refusal = |adapters: &[&Adapter], name| choose(adapters, name).unwrap_err().to_string();
        assert!(
            refusal(&[&soft], None)
                .contains("only software adapters (llvmpipe (LLVM)); use the device `cpu`")
        );
        assert!(refusal(&[&real], Some("arc")).ends_with("name one of these: Radeon 780M"));
        assert!(refusal(&[], Some("arc")).contains("install the GPU's driver"));
    }
}
