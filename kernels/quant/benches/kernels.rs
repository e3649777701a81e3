//! Times the integer kernels on layers of usual shapes, and memory for comparison.
//!
//! `cargo bench -p pteron-quant -- [FILTER] [THREADS]`; `PTERON_ISA` caps the instruction set.

use std::hint::black_box;
use std::time::{Duration, Instant};

use pteron_compute::{ConvShape, Isa, Window};
use pteron_parallel::{Parallel, Team, for_each_chunk};
use pteron_quant::{Affine, Conv, Filter, NibbleLinear, NibbleRow, Precision};

/// More than any cache holds.
const STREAM: usize = 256 << 20;

/// The shortest time of `run`, in seconds.
fn time(mut run: impl FnMut()) -> f64 {
    let (start, mut best, mut runs) = (Instant::now(), Duration::MAX, 0);
    while runs < 4 || start.elapsed() < Duration::from_millis(60) {
        let start = Instant::now();
        run();
        (best, runs) = (best.min(start.elapsed()), runs + 1);
    }
    best.as_secs_f64()
}

/// `len` elements that start on a cache line.
fn aligned<T: Clone>(storage: &mut Vec<T>, value: T, len: usize) -> &mut [T] {
    *storage = vec![value; len + 64];
    let skip = storage.as_ptr().align_offset(64);
    &mut storage[skip..][..len]
}

fn report(name: &str, seconds: f64, products: usize, bytes: usize) {
    let (products, bytes) = (products as f64 / seconds / 1e9, bytes as f64 / seconds / 1e9);
    println!("{name:44} {:9.1} us {products:7.1} GMAC/s {bytes:6.1} GB/s of weights", seconds * 1e6);
}

fn conv(name: &str, [side, inputs, outputs, groups, kernel, stride]: [usize; 6], threads: &dyn Parallel) {
    let pad = [kernel / 2; 2];
    let window = Window { stride: [stride; 2], pad_before: pad, pad_after: pad, ..Window::new([kernel; 2]) };
    let (affine, dynamic) = (Affine { scale: 0.1, zero: 3 }, name.starts_with("dynamic"));
    let precision =
        if dynamic { Precision::PerRow } else { Precision::Static { input: affine, output: affine.into() } };
    let layer =
        Conv::new(Isa::current(), ConvShape { window, groups, inputs, outputs }, None, precision).unwrap();
    let (size, pixels) = ([1, side, side], side.div_ceil(stride).pow(2));
    let [mut a, mut b, mut c, mut d] = [const { Vec::new() }; 4];
    let (packed, scratch) =
        (aligned(&mut a, 0, layer.packed_len()), aligned(&mut b, 0, layer.scratch_len(size, 64)));
    layer.pack(&Filter { data: &[1], strides: [0; 5], scales: &[0.01], bias: None }, packed, threads);
    let seconds = if dynamic {
        let (mut c, mut d) = (Vec::new(), Vec::new());
        let (input, output) =
            (aligned(&mut c, 1.0, side * side * inputs), aligned(&mut d, 0.0, pixels * outputs));
        time(|| layer.run_dynamic(packed, (input, size), None, output, scratch, threads))
    } else {
        let (input, output) =
            (aligned(&mut c, 7, side * side * inputs), aligned(&mut d, 0, pixels * outputs));
        time(|| layer.run(packed, (input, size), output, scratch, threads))
    };
    let name = format!("{name} {side}² {inputs}→{outputs} {kernel}×{kernel}/{stride}");
    report(&name, seconds, pixels * outputs * kernel * kernel * inputs / groups, packed.len());
}

/// Runs as many copies of a layer as fill `bytes`, so that the weights come from memory as a model's do.
fn nibbles(rows: usize, shape @ [outputs, inputs]: [usize; 2], bytes: usize, threads: &dyn Parallel) {
    let layer = NibbleLinear::new(Isa::current(), shape, Some(32), false, false).unwrap();
    let (len, weights) = (layer.packed_len(), vec![0x3c; inputs]);
    let (mut a, mut b, mut c, copies) = (Vec::new(), Vec::new(), Vec::new(), bytes.div_ceil(len));
    let packed = aligned(&mut a, 0, copies * len);
    let row = |_| NibbleRow { nibbles: &weights, group_scales: &weights, scale: 1.0, bias: 0.0 };
    let packing = time(|| layer.pack(&row, &mut packed[..len], threads));
    (1..copies).for_each(|copy| packed.copy_within(..len, copy * len));
    let (input, output) = (vec![1.0; rows * inputs], aligned(&mut b, 0.0, rows * outputs));
    let scratch = aligned(&mut c, 0, layer.scratch_len(rows, threads.threads()));
    let run =
        || packed.chunks(len).for_each(|one| layer.run(one, (&input, rows), None, output, scratch, threads));
    report(
        &format!("4-bit {rows} × {inputs}→{outputs}"),
        time(run) / copies as f64,
        rows * inputs * outputs,
        len,
    );
    report("  packing it", packing, 0, len);
}

fn memory(threads: &dyn Parallel) {
    let mut words = vec![1u64; STREAM / 8];
    // One word of each line, from four places at once, is the fastest way to read that needs no SIMD.
    let read = |_, words: &mut [u64]| {
        let quarter = words.len() / 4;
        let line = |at: usize| (0..4).fold(0, |sum, part| sum ^ words[part * quarter + at]);
        black_box((0..quarter).step_by(8).fold(0, |sum, at| sum ^ line(at)));
    };
    report("memory", time(|| for_each_chunk(threads, &mut words, 1 << 20, &read)), 0, STREAM);
}

fn main() {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let wanted = |name: &str| arguments.first().is_none_or(|filter| name.contains(filter.as_str()));
    let threads = &Team::new(arguments.get(1).and_then(|count| count.parse().ok()).unwrap_or(1)).unwrap();
    for (name, layer) in [
        ("stem", [224, 3, 64, 1, 7, 2]),
        ("stem", [224, 3, 32, 1, 3, 2]),
        ("dense", [56, 64, 64, 1, 3, 1]),
        ("dense", [28, 128, 128, 1, 3, 1]),
        ("dense", [14, 256, 256, 1, 3, 1]),
        ("dense", [7, 512, 512, 1, 3, 1]),
        ("pointwise", [112, 32, 16, 1, 1, 1]),
        ("pointwise", [112, 16, 96, 1, 1, 1]),
        ("pointwise", [56, 144, 24, 1, 1, 1]),
        ("pointwise", [14, 96, 576, 1, 1, 1]),
        ("pointwise", [7, 960, 160, 1, 1, 1]),
        ("depthwise", [112, 32, 32, 32, 3, 1]),
        ("depthwise", [112, 96, 96, 96, 3, 2]),
        ("depthwise", [56, 144, 144, 144, 3, 1]),
        ("depthwise", [14, 576, 576, 576, 3, 1]),
        ("depthwise", [7, 960, 960, 960, 3, 1]),
        ("dynamic", [11, 384, 1536, 1, 1, 1]),
        ("dynamic", [11, 1536, 384, 1, 1, 1]),
    ] {
        if wanted(name) {
            conv(name, layer, threads);
        }
    }
    for shape in [[1536, 576], [576, 1536]] {
        if wanted("4-bit prefill") {
            nibbles(64, shape, 4 << 20, threads);
        }
        if wanted("4-bit decode") {
            nibbles(1, shape, STREAM, threads);
        }
    }
    if wanted("4-bit decode memory") {
        memory(threads);
    }
}
