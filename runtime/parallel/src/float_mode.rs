//! A thread's rounding mode, and whether it flushes denormals. Helpers take the caller's, or results would depend on
//! which thread did a task.
#![allow(unsafe_code)]

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct FloatMode(u64);

impl FloatMode {
    #[inline]
    pub fn current() -> Self {
        Self(register::read())
    }

    /// Gives this thread the mode.
    #[inline]
    pub fn adopt(self) {
        if self != Self::current() {
            register::write(self.0);
        }
    }
}

#[cfg(any(target_arch = "x86_64", all(target_arch = "x86", target_feature = "sse")))]
mod register {
    use core::arch::asm;

    /// The rest of MXCSR only records the exceptions so far.
    const CONTROL: u32 = 0xFFC0;

    #[inline]
    pub fn read() -> u64 {
        let mut mxcsr = 0_u32;
        // SAFETY: it stores four bytes in `mxcsr`.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut mxcsr, options(nostack, preserves_flags)) };
        (mxcsr & CONTROL).into()
    }

    pub fn write(mode: u64) {
        // SAFETY: the bits are valid, as `read` gave them, and the tasks' code runs under them on the caller anyway.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &(mode as u32), options(nostack, readonly)) };
    }
}

#[cfg(target_arch = "aarch64")]
mod register {
    use core::arch::asm;

    #[inline]
    pub fn read() -> u64 {
        let fpcr;
        // SAFETY: it only reads a register that every thread may.
        unsafe { asm!("mrs {}, fpcr", out(reg) fpcr, options(nostack, preserves_flags)) };
        fpcr
    }

    pub fn write(mode: u64) {
        // SAFETY: the bits are valid, as `read` gave them, and the tasks' code runs under them on the caller anyway.
        unsafe { asm!("msr fpcr, {}", in(reg) mode, options(nostack, preserves_flags)) };
    }
}

#[cfg(not(any(
    target_arch = "x86_64",
    all(target_arch = "x86", target_feature = "sse"),
    target_arch = "aarch64"
)))]
mod register {
    pub fn read() -> u64 {
        0
    }

    pub fn write(_: u64) {}
}

#[cfg(all(test, any(target_arch = "x86_64", target_arch = "aarch64")))]
mod tests {
    use core::hint::black_box;
    use std::sync::Barrier;

    use super::FloatMode;
    use crate::{Parallel, Team};

    #[test]
    fn helpers_flush_denormals_just_when_the_caller_does() {
        const FLUSH: u64 = if cfg!(target_arch = "x86_64") { 1 << 15 } else { 1 << 24 };
        let (team, together, plain) = (Team::new(3).unwrap(), Barrier::new(3), FloatMode::current());
        for flushes in [true, false] {
            FloatMode(if flushes { plain.0 | FLUSH } else { plain.0 }).adopt();
            team.run(3, &|_, _| {
                together.wait();
                assert_eq!((black_box(1e-20_f32) * black_box(1e-20)).to_bits() == 0, flushes);
            });
        }
    }
}
