//! Loads methods on a GPU.

use std::sync::{Arc, Mutex, PoisonError};

use pteron_gpu::{Gpu, GpuTarget};

use crate::engine::{OnTargets, Report};
use crate::{Device, Placement, Result};

/// Calls `load` with the optimiser for a device.
///
/// A group's shared state can live on the GPU only if each of its methods has it there, which is known once all are
/// loaded. If one has not, they are loaded again with that state on the host.
pub(crate) fn load<T>(
    (device, placement): (&Device, Placement),
    report: Option<&Report>,
    load: &dyn Fn(OnTargets) -> Result<T>,
) -> Result<T> {
    let gpu = Gpu::open(if let Device::NamedGpu(name) = device { Some(name) } else { None })?;
    let attempt = |shared_on_host| {
        let mut target = GpuTarget::new(gpu.clone());
        target.takes_all = placement == Placement::All;
        let target = Arc::new(target);
        let loaded =
            load(OnTargets { targets: vec![target.clone()], report: report.cloned(), shared_on_host })?;
        target.ensure_compiled().map(|()| (loaded, target))
    };
    let on_host = Arc::new(Mutex::default());
    let (loaded, target) = attempt(Some(on_host.clone()))?;
    if target.has_alone(&on_host.lock().unwrap_or_else(PoisonError::into_inner)) {
        return Ok(loaded);
    }
    drop((loaded, target));
    attempt(None).map(|(loaded, _)| loaded)
}
