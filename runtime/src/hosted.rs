//! Keeps what only a system with files and virtual memory needs out of a microcontroller's flash.

/// Whether there is an operating system, or a browser.
pub(crate) const HOSTED: bool = !cfg!(target_os = "none");

/// A `T` that firmware does not have, so that neither making it nor dropping it is linked there.
#[derive(Clone)]
pub(crate) struct IfHosted<T>([T; HOSTED as usize]);

impl<T> IfHosted<T> {
    #[inline(always)]
    pub fn new(make: impl Fn() -> T) -> Self {
        Self(core::array::from_fn(|_| make()))
    }

    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        self.0.first()
    }

    #[inline(always)]
    pub fn get_mut(&mut self) -> Option<&mut T> {
        self.0.first_mut()
    }
}

impl<T: Default> Default for IfHosted<T> {
    #[inline(always)]
    fn default() -> Self {
        Self::new(T::default)
    }
}
