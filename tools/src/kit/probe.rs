//! Stands between the runtime and the backend that is tested.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pteron::{
    Args, Backend, Bytes, CompileSpec, Context, Delegate, InitContext, Registry, Result, ensure, error,
};

#[derive(Clone)]
pub(super) enum Tamper {
    Nothing,
    CountCalls(Arc<AtomicUsize>),
    /// Fills the outputs with this byte before each call.
    FillOutputs(u8),
    WatchInputs,
    /// Damages each payload in the way with this number.
    Damage(usize),
}

/// How many ways of damaging a payload there are.
pub(super) const DAMAGES: usize = 400;

pub(super) struct Probe {
    registry: Arc<Registry>,
    id: String,
    tamper: Tamper,
}

impl Probe {
    pub fn new(registry: Arc<Registry>, id: &str, tamper: Tamper) -> Result<Self> {
        let probe = Self { registry, id: id.into(), tamper };
        probe.backend()?;
        Ok(probe)
    }

    fn backend(&self) -> Result<&dyn Backend> {
        self.registry
            .backend(&self.id)
            .ok_or_else(|| error!(NotFound, "backend \"{}\" is not registered", self.id))
    }
}

/// A copy with no room after it, so that valgrind and AddressSanitizer see a read past its end.
fn damaged(payload: &[u8], way: usize) -> Vec<u8> {
    let (mut bytes, step) = (payload.to_vec(), way / 4);
    // Headers are where lengths and counts live, so half of the places are the first bytes.
    let spread = (step as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
    let at = if step.is_multiple_of(2) { step / 2 } else { spread as usize } % bytes.len().max(1);
    match way % 4 {
        0 => bytes.truncate(at),
        1 => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte ^= 1 << (step % 8)),
        2 => bytes.iter_mut().skip(at).take(4).for_each(|byte| *byte = 0xFF),
        _ => bytes.iter_mut().skip(at).take(4).for_each(|byte| *byte = 0),
    }
    bytes.shrink_to_fit();
    bytes
}

impl Backend for Probe {
    fn id(&self) -> &str {
        &self.id
    }

    fn init(
        &self,
        cx: &mut InitContext,
        mut processed: Bytes,
        specs: &[CompileSpec],
    ) -> Result<Box<dyn Delegate>> {
        if let Tamper::Damage(way) = self.tamper {
            processed = damaged(&processed, way).into();
        }
        Ok(Box::new(Probed {
            inner: self.backend()?.init(cx, processed, specs)?,
            tamper: self.tamper.clone(),
        }))
    }

    fn optimizer(&self) -> Option<&'static dyn pteron_runtime::plan::Optimizer> {
        self.backend().ok()?.optimizer()
    }
}

struct Probed {
    inner: Box<dyn Delegate>,
    tamper: Tamper,
}

impl Delegate for Probed {
    fn input_count(&self) -> usize {
        self.inner.input_count()
    }

    fn execute(&mut self, cx: &mut Context, args: &mut Args) -> Result<()> {
        let mut before = Vec::new();
        match &self.tamper {
            Tamper::CountCalls(calls) => _ = calls.fetch_add(1, Ordering::Relaxed),
            Tamper::FillOutputs(byte) => args.fill_outputs(*byte),
            Tamper::WatchInputs => {
                let copy = |index| Some((index, args.tensor(index).ok()?.bytes().to_vec()));
                before.extend((0..self.input_count()).filter_map(copy));
            }
            _ => {}
        }
        self.inner.execute(cx, args)?;
        for (index, bytes) in before {
            ensure!(args.tensor(index)?.bytes() == bytes, "it wrote to input {index}; write only to outputs");
        }
        Ok(())
    }

    fn save_state(&self) -> Result<Vec<u8>> {
        self.inner.save_state()
    }

    fn restore_state(&mut self, state: &[u8]) -> Result<()> {
        self.inner.restore_state(state)
    }

    fn reset(&mut self) -> Result<()> {
        self.inner.reset()
    }
}
