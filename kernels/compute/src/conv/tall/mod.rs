//! Winograd's method along the vertical axis alone, for tall filters with few channels, such as a 7×7 stem.
//!
//! Four output rows take at most eight products for each piece of the filter's rows. The input transform only adds whole
//! rows, so it suits any layout and any number of channels.

mod band;

use pteron_parallel::Parallel;

use self::band::Job;
use super::points::{self, Pieces};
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
    pieces: Pieces,
    /// Of each product: `[piece, x, input]`.
    depth: usize,
    /// The floats of the transformed filter, which is `[position][panel]`.
    filter: usize,
    /// The floats of one transformed row of a piece, with all its channels.
    row: usize,
}

impl Sizes {
    fn new(shape: &ConvShape, panels: &Panels) -> Option<Self> {
        let (pieces, across) = (Pieces::new(shape.window.slide(0))?, shape.window.slide(1));
        let depth = volume(&[pieces.count, across.kernel, shape.inputs]);
        let filter = volume(&[pieces.positions(), depth, panels.width()]);
        let plain = shape.groups == 1 && shape.window.dilation == [1, 1] && across.stride <= across.kernel;
        // With short products or few outputs, the transforms take what the products save. With three taps and many
        // channels, the method along both axes is faster.
        let is_narrow = shape.inputs + shape.outputs <= 48 && depth >= 24;
        let suits =
            pieces.taps >= 4 && shape.outputs >= 12 || pieces.taps == 3 && is_narrow && shape.outputs >= 8;
        let row = across.span(PIECE).saturating_mul(shape.inputs);
        (plain && suits && depth >= 12 && filter <= SMALL_FILTER).then_some(Self {
            pieces,
            depth,
            filter,
            row,
        })
    }

    /// The table of a window's floats comes first.
    fn table(&self) -> usize {
        whole_lines(self.depth * size_of::<usize>() / 4)
    }

    /// The floats that all workers share, and those of each: the products, and then the transformed rows.
    fn scratch(&self) -> [usize; 2] {
        [self.table() + self.filter, Self::PRODUCTS + self.pieces.positions() * self.pieces.count * self.row]
    }

    const PRODUCTS: usize = points::MOST * (CHUNK * WIDE + MAX_LANES);
}

pub(super) fn scratch_len(shape: &ConvShape, panels: &Panels, threads: usize) -> usize {
    Sizes::new(shape, panels).map_or(0, |sizes| {
        let [shared, each] = sizes.scratch();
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
    let ([shared, each], [height, width]) = (sizes.scratch(), conv.size);
    let scratch = Scratch::new(scratch, shared, each, threads.threads());
    let (table, filter) = (scratch.shared().cast(), scratch.shared().wrapping_add(sizes.table()));
    let job = Job { conv, sizes, positions: points::positions(sizes.pieces.taps), table, filter };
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
