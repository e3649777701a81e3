//! What kernels and delegates can use while they run.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::any::Any;
use core::cell::{Cell, RefCell, RefMut};
use core::marker::PhantomData;
use core::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::allowance::Allowance;
use crate::hosted::IfHosted;
use crate::watch::Watch;
use crate::{Buffer, Options, Parallel, Registry, Result, Tracer, bail, error};

const SCRATCH_BUFFERS: usize = 24;

/// The part of a context that lasts as long as its method.
pub(crate) struct Resources {
    scratch: [RefCell<Buffer>; SCRATCH_BUFFERS],
    pub registry: Arc<Registry>,
    threads: Arc<dyn Parallel>,
    memory: Allowance,
    pub seed: u64,
    /// How many random seeds have been handed out.
    pub draws: Cell<u64>,
    pub headroom: Cell<Headroom>,
    pub epoch: IfHosted<u64>,
    is_reference: bool,
}

/// How much more scratch memory than it asks for a kernel gets in the first run, so that larger shapes find it there.
#[derive(Clone, Copy, Default)]
pub(crate) struct Headroom {
    /// How many times larger an input can become.
    pub factor: usize,
    /// The most bytes worth adding, since not all scratch memory grows with the inputs.
    pub cap: usize,
}

impl Resources {
    pub fn new(options: &Options, memory: Allowance) -> Self {
        Self {
            scratch: [const { RefCell::new(Buffer::EMPTY) }; _],
            registry: options.registry.clone(),
            threads: options.threads.clone(),
            memory,
            seed: options.seed,
            draws: Cell::new(0),
            headroom: Cell::default(),
            epoch: IfHosted::default(),
            is_reference: options.is_reference,
        }
    }

    /// Replaces a scratch buffer by one of `wanted` bytes, or of just `needed` when memory is short.
    #[cold]
    fn regrow(&self, buffer: &mut Buffer, needed: usize, wanted: usize) -> Result<()> {
        // The contents need not be kept, so the old buffer goes first and the two never count together.
        self.memory.give_back(core::mem::take(buffer).len());
        // Headroom must not use up the memory that the other buffers may really need.
        let len = if wanted <= self.memory.left() / SCRATCH_BUFFERS { wanted } else { needed };
        self.memory.take(len)?;
        let grown = Buffer::zeroed(len).or_else(|_| Buffer::zeroed(needed));
        self.memory.give_back(len - grown.as_ref().map_or(0, |grown| grown.len()));
        *buffer = grown?;
        Ok(())
    }
}

/// Threads, scratch memory and a place to keep things, for one kernel or delegate call.
pub struct Context<'a> {
    pub(crate) resources: &'a Resources,
    pub(crate) watch: &'a Watch,
    pub(crate) cache: &'a mut Option<Box<dyn Any + Send>>,
    pub(crate) tracer: Option<&'a mut (dyn Tracer + 'static)>,
}

impl<'a> Context<'a> {
    /// See [`Options::is_reference`].
    #[doc(hidden)]
    #[inline]
    pub fn is_reference(&self) -> bool {
        crate::hosted::HOSTED && self.resources.is_reference
    }

    /// The threads to share large work between.
    #[inline]
    pub fn threads(&self) -> &'a dyn Parallel {
        &*self.resources.threads
    }

    /// Changes whenever a reset or a restore has replaced the method's state. Firmware does not count.
    #[doc(hidden)]
    pub fn state_epoch(&self) -> Option<u64> {
        self.resources.epoch.get().copied()
    }

    /// Borrows `len` elements of scratch memory, aligned to 64 bytes, with unspecified contents.
    ///
    /// The method keeps the memory, so asking for as much again allocates nothing.
    pub fn scratch<T: Pod>(&self, len: usize) -> Result<Scratch<'a, T>> {
        let Some(mut buffer) = self.resources.scratch.iter().find_map(|cell| cell.try_borrow_mut().ok())
        else {
            bail!(Limit, "a kernel may hold at most {SCRATCH_BUFFERS} scratch buffers at once");
        };
        let bytes = len.saturating_mul(size_of::<T>());
        let Headroom { factor, cap } = self.resources.headroom.get();
        let wanted = bytes.saturating_mul(factor.max(1)).min(bytes.saturating_add(cap));
        if buffer.len() < wanted {
            self.resources.regrow(&mut buffer, bytes, wanted)?;
        }
        Ok(Scratch { buffer, bytes, element: PhantomData })
    }

    /// Something that this instruction keeps between runs, such as an FFT plan. `make` is called the first time.
    pub fn cached<T: Any + Send>(&mut self, make: impl FnOnce() -> Result<T>) -> Result<&mut T> {
        if !self.cache.as_ref().is_some_and(|kept| kept.is::<T>()) {
            *self.cache = Some(Box::new(make()?));
        }
        self.cache.as_mut().and_then(|kept| kept.downcast_mut()).ok_or_else(|| error!("the cache is lost"))
    }

    /// A new, well-mixed seed for a random operator. The sequence depends only on [`Options::seed`].
    pub fn next_seed(&mut self) -> u64 {
        // The whole sequence follows from a count, so that is all that a snapshot, a group or a nested program has to
        // carry.
        let draw = self.resources.draws.get().wrapping_add(1);
        self.resources.draws.set(draw);
        mix(self.resources.seed.wrapping_add(draw.wrapping_mul(0x9E37_79B9_7F4A_7C15)))
    }
}

/// The output function of the SplitMix64 generator.
pub(crate) fn mix(mut z: u64) -> u64 {
    z = (z ^ z >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    z = (z ^ z >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    z ^ z >> 31
}

/// Scratch memory from [`Context::scratch`]. Dropping it gives it back.
pub struct Scratch<'a, T> {
    buffer: RefMut<'a, Buffer>,
    bytes: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Deref for Scratch<'_, T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // Only an empty buffer can be misaligned.
        bytemuck::try_cast_slice(&self.buffer[..self.bytes]).unwrap_or_default()
    }
}

impl<T: Pod> DerefMut for Scratch<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::try_cast_slice_mut(&mut self.buffer[..self.bytes]).unwrap_or_default()
    }
}
