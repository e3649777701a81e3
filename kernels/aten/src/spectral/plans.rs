//! Transforms of dense rows, with the plans and workspaces that an instruction keeps between runs.

use std::sync::{Arc, Mutex, PoisonError};
use std::vec::Vec;

use num_complex::Complex;
use pteron_fft::{Fft, Planned, RealFft};
use pteron_runtime::ensure_room;

use crate::support::prelude::{DType, Parallel, Real, Result, for_rows};

/// The floats that transforms are computed in.
pub trait Part: Real + Planned {
    const PAIR: DType;
}

impl Part for f32 {
    const PAIR: DType = DType::Complex64;
}

impl Part for f64 {
    const PAIR: DType = DType::Complex128;
}

/// The plans for the lengths that were last met. Dynamic shapes must not make it grow without end.
struct Recent<P: ?Sized>(Vec<(usize, Arc<P>)>);

impl<P: ?Sized> Recent<P> {
    const MOST: usize = 16;

    fn get(&mut self, len: usize, make: impl FnOnce() -> Arc<P>) -> Result<Arc<P>> {
        if let Some((_, plan)) = self.0.iter().find(|(planned, _)| *planned == len) {
            return Ok(plan.clone());
        }
        // The planner aborts if memory runs out. A prime length takes several transforms of up to four times its own.
        ensure_room(len.saturating_mul(16 * size_of::<Complex<f64>>()))?;
        let plan = make();
        self.0.truncate(Self::MOST - 1);
        self.0.insert(0, (len, plan.clone()));
        Ok(plan)
    }
}

pub struct Plans<T> {
    complex: [Recent<dyn Fft<T>>; 2],
    real: [Recent<RealFft<T>>; 2],
    /// One for each thread.
    workspaces: Vec<Mutex<Vec<Complex<T>>>>,
}

type Task<'a, T, Y> = &'a (dyn Fn(usize, &mut [Y], &mut [Complex<T>]) + Sync);

impl<T: Part> Plans<T> {
    pub fn new(threads: &dyn Parallel) -> Self {
        Self {
            complex: [Recent(Vec::new()), Recent(Vec::new())],
            real: [Recent(Vec::new()), Recent(Vec::new())],
            workspaces: (0..threads.threads()).map(|_| Mutex::default()).collect(),
        }
    }

    /// Shares rows between threads, giving each task a workspace of at least `room` elements.
    fn share<Y: Send>(
        &mut self,
        threads: &dyn Parallel,
        rows: &mut [Y],
        len: usize,
        room: usize,
        task: Task<T, Y>,
    ) -> Result<()> {
        for workspace in &mut self.workspaces {
            let workspace = workspace.get_mut().unwrap_or_else(PoisonError::into_inner);
            workspace.try_reserve_exact(room.saturating_sub(workspace.len()))?;
            workspace.resize(room.max(workspace.len()), Complex::new(T::ZERO, T::ZERO));
        }
        let workspaces = &self.workspaces;
        for_rows(threads, rows, len, 2 * len, &|first, rows| {
            let free = workspaces.iter().find_map(|workspace| workspace.try_lock().ok());
            let mut workspace =
                free.unwrap_or_else(|| workspaces[0].lock().unwrap_or_else(PoisonError::into_inner));
            task(first, rows, &mut workspace[..room]);
        });
        Ok(())
    }

    /// Transforms rows of `len` in place.
    pub fn complex(
        &mut self,
        threads: &dyn Parallel,
        rows: &mut [Complex<T>],
        len: usize,
        forward: bool,
        scale: T,
    ) -> Result<()> {
        let plan = self.complex[usize::from(forward)].get(len, || T::complex(len, forward))?;
        self.share(threads, rows, len, plan.get_inplace_scratch_len(), &|_, rows, workspace| {
            plan.process_with_scratch(rows, workspace);
            rescale(bytemuck::cast_slice_mut(rows), scale);
        })
    }

    fn real(&mut self, len: usize, forward: bool) -> Result<Arc<RealFft<T>>> {
        self.real[usize::from(forward)].get(len, || RealFft::new(len, forward).into())
    }

    /// Transforms real rows of `len` to the first `len / 2 + 1` frequencies of each.
    pub fn forward_real(
        &mut self,
        threads: &dyn Parallel,
        x: &[T],
        len: usize,
        scale: T,
        out: &mut [Complex<T>],
    ) -> Result<()> {
        let (plan, half) = (self.real(len, true)?, len / 2 + 1);
        self.share(threads, out, half, plan.room(), &|first, rows, workspace| {
            for (row, x) in rows.chunks_exact_mut(half).zip(x[first * len..].chunks_exact(len)) {
                plan.forward(x, row, workspace);
                rescale(bytemuck::cast_slice_mut(row), scale);
            }
        })
    }

    /// The inverse of [`forward_real`](Self::forward_real).
    pub fn inverse_real(
        &mut self,
        threads: &dyn Parallel,
        x: &[Complex<T>],
        len: usize,
        scale: T,
        out: &mut [T],
    ) -> Result<()> {
        let (plan, half) = (self.real(len, false)?, len / 2 + 1);
        self.share(threads, out, len, plan.room(), &|first, rows, workspace| {
            for (row, x) in rows.chunks_exact_mut(len).zip(x[first * half..].chunks_exact(half)) {
                plan.inverse(x, row, workspace);
                rescale(row, scale);
            }
        })
    }
}

fn rescale<T: Part>(values: &mut [T], scale: T) {
    if scale != T::ONE {
        values.iter_mut().for_each(|y| *y = *y * scale);
    }
}
