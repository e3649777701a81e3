//! Winograd's method along the vertical axis alone, for tall filters with few channels, such as a 7×7 stem.
//!
//! With a stride, the filter's rows fall into phases of four or five taps, each of which meets every stride-th
//! row of the input. Four output rows then take seven or eight products instead of sixteen or twenty. The input
//! transform only adds whole rows, so it suits any layout and any number of channels.

mod band;
mod points;

use pteron_parallel::Parallel;

use self::band::Job;
use super::{ConvShape, Dense};
use crate::buffer::{Scratch, whole_lines};
use crate::gemm::panels::Panels;
use crate::shape::volume;
use crate::simd::MAX_LANES;
use crate::tasks::{Shared, for_ranges};

/// The most floats of a transformed filter: it is made in each run, and read for every few pixels.
const SMALL_FILTER: usize = 64 << 10;
/// The fewest output pixels that pay for transforming the filter.
const FEW_PIXELS: usize = 256;
/// The most output columns whose inputs are transformed at once.
const PIECE: usize = 240;
/// The output columns whose products exist at once, or half as many if a panel is wider than `WIDE`.
const CHUNK: usize = 48;
const WIDE: usize = 2 * MAX_LANES;

/// The sizes that follow from a convolution's shape.
#[derive(Clone, Copy)]
struct Sizes {
    /// In a phase.
    taps: usize,
    /// Of each product: `[phase, x, input]`.
    depth: usize,
    /// The floats of the transformed filter, which is `[position][panel]`.
    filter: usize,
    /// The floats of one transformed row of a piece, with all its channels.
    row: usize,
}

impl Sizes {
    fn new(shape: &ConvShape, panels: &Panels) -> Option<Self> {
        let ([height, width], [phases, stride]) = (shape.window.kernel, shape.window.stride);
        let (taps, depth) = (height.div_ceil(phases), volume(&[phases, width, shape.inputs]));
        let filter = volume(&[taps + 3, depth, panels.width()]);
        let plain = shape.groups == 1 && shape.window.dilation == [1, 1] && stride <= width;
        // With short products or few outputs, the transforms take what the products save.
        let pays = (4..=5).contains(&taps) && depth >= 12 && shape.outputs >= 16 && filter <= SMALL_FILTER;
        (plain && pays).then(|| Self {
            taps,
            depth,
            filter,
            row: shape.window.slide(1).span(PIECE) * shape.inputs,
        })
    }

    /// The table of a window's floats comes first.
    fn table(&self) -> usize {
        whole_lines(self.depth * size_of::<usize>() / 4)
    }

    /// The floats that all workers share, and those of each: the products, and then the transformed rows.
    fn scratch(&self, shape: &ConvShape) -> [usize; 2] {
        [self.table() + self.filter, Self::PRODUCTS + (self.taps + 3) * shape.window.stride[0] * self.row]
    }

    const PRODUCTS: usize = points::MOST * (CHUNK * WIDE + MAX_LANES);
}

pub(super) fn scratch_len(shape: &ConvShape, panels: &Panels, threads: usize) -> usize {
    Sizes::new(shape, panels).map_or(0, |sizes| {
        let [shared, each] = sizes.scratch(shape);
        Scratch::len(shared, each, threads)
    })
}

/// Whether this method beats the direct one for outputs of `size`.
pub(crate) fn pays(shape: &ConvShape, panels: &Panels, size: [usize; 2]) -> bool {
    Sizes::new(shape, panels).is_some() && size[0] >= 7 && size[1] >= 12 && volume(&size) >= FEW_PIXELS
}

/// # Safety
/// The images and the target must match the shape.
pub(super) unsafe fn run(conv: &Dense<'_>, scratch: &mut [f32], threads: &dyn Parallel) {
    let sizes = Sizes::new(conv.shape, &conv.weights.panels).expect("the method suits the shape");
    let ([shared, each], [height, width]) = (sizes.scratch(conv.shape), conv.size);
    let scratch = Scratch::new(scratch, shared, each, threads.threads());
    let (table, filter) = (scratch.shared().cast(), scratch.shared().wrapping_add(sizes.table()));
    let job = Job { conv, sizes, positions: points::positions(sizes.taps), table, filter };
    // SAFETY: the scratch holds the table and the filter.
    unsafe { job.prepare() };
    let (job, bands, pieces) = (Shared::new(&job), height.div_ceil(4), width.div_ceil(PIECE));
    for_ranges(
        threads,
        conv.images.batch * bands * pieces,
        width.min(PIECE) * sizes.filter,
        &|range, worker| {
            for index in range {
                let (band, x) = (index / pieces, index % pieces * PIECE);
                // SAFETY: the caller's contract; tasks have disjoint outputs, and each worker its own scratch.
                unsafe {
                    job.get().band(
                        band / bands,
                        band % bands * 4,
                        x..width.min(x + PIECE),
                        scratch.of(worker),
                    )
                }
            }
        },
    );
}
