//! Sorts a panel's steps into those whose weights are [mild](Register::HAS_MILD_STEPS) and the others, so that each kind
//! has a loop of its own. Most of a trained layer's are mild, and integer sums do not mind the order.

use core::mem::MaybeUninit;

use pteron_compute::prefetch;

use super::tile::Windows;
use crate::simd::{Register, Sums, broadcast, load_row, unroll};

/// Enough for 3×3 windows of 1,024 channels.
pub(super) const MOST_STEPS: usize = 2304;
/// Fewer pixels than this do not pay for the sorting.
pub(super) const FEW_PIXELS: usize = 16;

/// Where a step's inputs lie in a window, and where its weights do.
pub(super) type Step = [u32; 2];

#[derive(Clone, Copy)]
pub(super) struct Order<'a> {
    pub mild: &'a [Step],
    pub others: &'a [Step],
}

impl<'a> Order<'a> {
    /// `None` if the windows are too large, or too few steps are mild.
    ///
    /// # Safety
    /// The weights of all steps must be readable.
    #[inline(always)]
    pub(super) unsafe fn new<V: Register, const N: usize>(
        Windows { runs, run_strides, steps, .. }: Windows,
        weights: *const u8,
        room: &'a mut [MaybeUninit<Step>],
    ) -> Option<Self> {
        let room = room.get_mut(..runs[0] * runs[1] * steps)?;
        let (mut mild, mut others, mut row) = (0, room.len(), 0);
        for run in 0..runs[0] * runs[1] {
            let start = run / runs[1] * run_strides[0] + run % runs[1] * run_strides[1];
            let end = u32::try_from(start + 4 * steps).ok()?;
            for at in (start as u32..end).step_by(4) {
                // SAFETY: the caller's contract.
                let (factors, mut is_mild) = (unsafe { load_row::<V, N>(weights.add(row as usize)) }, true);
                unroll!(column < N => { is_mild &= factors[column].is_mild() });
                // Both ends take it, since a branch would be mispredicted. A later step overwrites the wrong one.
                (room[mild], room[others - 1]) = (MaybeUninit::new([at, row]), MaybeUninit::new([at, row]));
                (mild, others) = (mild + usize::from(is_mild), others - usize::from(!is_mild));
                row += (N * V::BYTES) as u32;
            }
        }
        // SAFETY: the two ends have met, so every entry is written.
        let (mild, others) = unsafe { room.assume_init_ref() }.split_at(mild);
        (mild.len() * 3 > others.len()).then_some(Self { mild, others })
    }

    /// Adds the products of all steps, and fetches `pace` bytes of `upcoming` for each.
    ///
    /// # Safety
    /// The windows and the weights must be those that it was made for.
    #[inline(always)]
    pub(super) unsafe fn sum<V: Register, const R: usize, const N: usize>(
        self,
        initial: [V; N],
        rows: [*const u8; R],
        weights: *const u8,
        (mut upcoming, pace): (*const u8, usize),
    ) -> Sums<V, R, N> {
        let mut sums = [initial; R];
        // SAFETY: the caller's contract.
        unsafe {
            for &[at, row] in self.mild {
                prefetch(upcoming.cast());
                upcoming = upcoming.wrapping_add(pace);
                let factors = load_row::<V, N>(weights.add(row as usize));
                unroll!(row < R => {
                    let inputs = broadcast::<V>(rows[row].add(at as usize));
                    unroll!(column < N => { sums[row][column] = sums[row][column].mild_dot(inputs, factors[column]) });
                });
            }
            for &[at, row] in self.others {
                prefetch(upcoming.cast());
                upcoming = upcoming.wrapping_add(pace);
                V::step(&mut sums, &rows, at as usize, load_row(weights.add(row as usize)));
            }
        }
        sums
    }
}
