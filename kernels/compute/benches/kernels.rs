//! The speed of each class of shape: `cargo bench -p pteron-compute -- [FILTER] [THREADS]`.
//!
//! Each figure is the fastest of many runs. A `cold` case takes turns with enough copies of its weights to push
//! them out of every cache. GFLOP/s count the multiplications of the direct method.

use std::time::{Duration, Instant};

use pteron_compute::*;
use pteron_parallel::{Parallel, Team};

const RELU: Epilogue<'_> = Epilogue { residual: None, activation: Some(Unary::RELU) };

/// Floats on a cache line's boundary, as an engine's workspace is. They live until the process ends.
fn floats(len: usize) -> &'static mut [f32] {
    let data = Vec::from_iter((0..len + 16).map(|index| (index * 37 % 101) as f32 / 101.0 - 0.5)).leak();
    let skip = data.as_ptr().align_offset(64);
    &mut data[skip..skip + len]
}

fn window(kernel: usize, stride: usize) -> Window {
    let pad = [kernel / 2; 2];
    Window { stride: [stride; 2], pad_before: pad, pad_after: pad, ..Window::new([kernel; 2]) }
}

/// Copies of a layer with `weights` floats: one, or if `cold` more than any cache holds.
fn copies<T>(cold: bool, weights: usize, make: impl FnMut() -> T) -> Vec<T> {
    std::iter::repeat_with(make).take(if cold { (16 << 20) / weights } else { 1 }).collect()
}

struct Bench {
    filter: String,
    isa: Isa,
    team: Team,
}

impl Bench {
    fn case<F: FnMut(usize)>(&self, name: String, multiplications: usize, prepare: impl FnOnce() -> F) {
        if !self.filter.split(',').any(|part| name.contains(part)) {
            return;
        }
        let (mut run, start, mut best, mut turn) = (prepare(), Instant::now(), f64::MAX, 0);
        while start.elapsed() < Duration::from_millis(150) || turn < 5 {
            let start = Instant::now();
            run(turn);
            (best, turn) = (best.min(start.elapsed().as_secs_f64()), turn + 1);
        }
        println!("{name:48} {:9.1} us {:7.1} GFLOP/s", best * 1e6, 2e-9 * multiplications as f64 / best);
    }

    fn linear(&self, [m, k, n]: [usize; 3], activation: Option<Unary>, cold: bool) {
        self.case(
            format!("linear {m}x{k}x{n} {activation:?}{}", if cold { " cold" } else { "" }),
            m * k * n,
            || {
                let (weights, input, output) =
                    (Strided::dense(floats(n * k), [n, k]), floats(m * k), floats(m * n));
                let layers =
                    copies(cold, n * k, || Linear::new(self.isa, weights, [n, k], None, &self.team).unwrap());
                let epilogue = Epilogue { residual: None, activation };
                let scratch = floats(layers[0].scratch_len(m, self.team.threads()));
                move |turn| layers[turn % layers.len()].run(input, m, epilogue, output, scratch, &self.team)
            },
        );
    }

    fn layer(&self, window: Window, groups: usize, inputs: usize, outputs: usize, cold: bool) -> Vec<Conv2d> {
        let shape = ConvShape { window, groups, inputs, outputs };
        let len = shape.filter_shape().iter().product();
        let filter = Strided::dense(floats(len), shape.filter_shape());
        copies(cold, len, || Conv2d::new(self.isa, shape, filter, None, &self.team).unwrap())
    }

    fn conv(&self, class: &str, [side, kernel, stride, inputs, outputs]: [usize; 5]) {
        let (groups, size) = (
            match class {
                "depthwise" => inputs,
                "grouped" => 32,
                _ => 1,
            },
            [1, side, side],
        );
        let len = side.div_ceil(stride).pow(2) * outputs;
        let name = format!("{class} {side}px {kernel}x{kernel}/{stride} {inputs}>{outputs}");
        self.case(name, len * kernel * kernel * inputs / groups, || {
            let layers = self.layer(window(kernel, stride), groups, inputs, outputs, class.ends_with("cold"));
            let (input, output) = (floats(side * side * inputs), floats(len));
            let scratch = floats(layers[0].scratch_len(size, self.team.threads()));
            let input =
                Pixels { pitch: (class != "stem").then_some(inputs), ..Pixels::nhwc(input, size, inputs) };
            move |turn| {
                layers[turn % layers.len()].run_on(input, RELU, (output, outputs), scratch, &self.team)
            }
        });
    }

    /// A convolution along one axis.
    fn line(&self, [len, kernel, stride, dilation, groups, inputs, outputs]: [usize; 7]) {
        let window = Window { stride: [1, stride], dilation: [1, dilation], ..Window::new([1, kernel]) };
        let (size, count) = ([1, 1, len], window.fit([1, len])[1] * outputs);
        let name = format!("line {len} {kernel}/{stride} dilated {dilation} {inputs}>{outputs} in {groups}");
        self.case(name, count * kernel * inputs / groups, || {
            let layers = self.layer(window, groups, inputs, outputs, true);
            let (input, output, scratch) = (
                floats(len * inputs),
                floats(count),
                floats(layers[0].scratch_len(size, self.team.threads())),
            );
            move |turn| layers[turn % layers.len()].run(input, size, RELU, output, scratch, &self.team)
        });
    }

    fn block(&self, [side, stride, inputs, middle, outputs]: [usize; 5], fused: bool) {
        let (size, after, team) = ([1, side, side], side / stride, &self.team);
        let name = format!(
            "block {side}px /{stride} {inputs}>{middle}>{outputs} {}",
            if fused { "fused" } else { "apart" }
        );
        self.case(name, (side * side * inputs + after * after * (9 + outputs)) * middle, || {
            let [expand, depthwise, project] =
                [(1, 1, 1, inputs, middle), (3, stride, middle, middle, middle), (1, 1, 1, middle, outputs)]
                    .map(|(kernel, stride, groups, i, o)| {
                        &self.layer(window(kernel, stride), groups, i, o, false).leak()[0]
                    });
            let block = InvertedResidual {
                expand: Some((expand, RELU.activation)),
                depthwise,
                project: Some((RELU.activation, project)),
            };
            let [input, wide, filtered, output] =
                [(side, inputs), (side, middle), (after, middle), (after, outputs)]
                    .map(|(s, c)| floats(s * s * c));
            let scratch = floats(block.scratch_len(size, team.threads()));
            move |_| {
                if fused {
                    return block.run(
                        Pixels::nhwc(input, size, inputs),
                        RELU,
                        (output, outputs),
                        scratch,
                        team,
                    );
                }
                expand.run(input, size, RELU, wide, &mut [], team);
                depthwise.run(wide, size, RELU, filtered, &mut [], team);
                project.run(filtered, [1, after, after], RELU, output, &mut [], team);
            }
        });
    }

    fn attention(&self, [heads, queries, keys, depth]: [usize; 4]) {
        self.case(
            format!("attention {heads}x{queries}x{keys}x{depth}"),
            2 * heads * queries * keys * depth,
            || {
                let (batch, kv_heads, value_depth, scale) = (1, heads, depth, 0.125);
                let shape = Attention {
                    batch,
                    heads,
                    kv_heads,
                    queries,
                    keys,
                    depth,
                    value_depth,
                    scale,
                    causal: None,
                    zero_masked_rows: false,
                    mask_replaces: false,
                };
                let [query, key, value] = [queries, keys, keys].map(|rows| Strided {
                    data: floats(rows * heads * depth),
                    strides: [0, depth, heads * depth, 1],
                });
                let (output, scratch) =
                    (floats(queries * heads * depth), floats(shape.scratch_len(self.team.threads())));
                let inputs = AttentionInputs { query, key, value, mask: None };
                move |_| shape.run(self.isa, inputs, (output, [0, depth, heads * depth]), scratch, &self.team)
            },
        );
    }

    /// Kernels that only stream; an element counts as one multiplication.
    fn streams(&self) {
        let (isa, team, len) = (self.isa, &self.team, 128 * 384);
        let (input, norm) = (
            &*floats(len),
            Norm { columns: 384, epsilon: 1e-5, gamma: Some(floats(384)), beta: Some(floats(384)) },
        );
        let case = |name: &str, kernel: &dyn Fn(&mut [f32])| {
            let output = floats(len);
            self.case(format!("stream {name}"), len, || |_| kernel(output));
        };
        case("gelu", &|output| unary(isa, Unary::Gelu, input, output, team));
        case("silu", &|output| unary(isa, Unary::Silu, input, output, team));
        case("softmax", &|output| softmax(isa, input, 128, output, team));
        case("layer norm", &|output| layer_norm(isa, norm, input, output, team));
        case("add row", &|output| {
            binary(isa, Binary::Add, (input, &[128, 384]), (&input[..384], &[384]), None, output, team)
        });
        case("mean", &|output| mean(isa, input, [1, 512, 96], &mut output[..96], team));
        case("max pool", &|output| {
            pool(isa, Pool::Max, &window(3, 2), (input, [1, 24, 32, 64]), None, &mut output[..len / 4], team)
        });
        self.case("stream packing".into(), 1536 * 384, || {
            let weights = Strided::dense(floats(1536 * 384), [1536, 384]);
            move |_| core::mem::forget(Linear::new(isa, weights, [1536, 384], None, team))
        });
    }
}

fn main() {
    let mut arguments = std::env::args().skip(1).filter(|argument| !argument.starts_with("--"));
    let filter = arguments.next().unwrap_or_default();
    let threads = arguments.next().map_or(1, |threads| threads.parse().expect("THREADS is a number"));
    let bench = Bench { filter, isa: Isa::current(), team: Team::new(threads).unwrap() };
    for shape in [
        [128, 384, 384],
        [128, 384, 1536],
        [128, 1536, 384],
        [257, 384, 1152],
        [257, 1536, 384],
        [1500, 384, 1536],
        [1500, 1536, 384],
    ] {
        bench.linear(shape, None, true);
    }
    bench.linear([96, 256, 256], None, false);
    bench.linear([16, 256, 512], None, false);
    bench.linear([128, 384, 1536], Some(Unary::Gelu), true);
    [1, 5, 10, 20].into_iter().for_each(|rows| bench.linear([rows, 512, 2048], None, true));
    [[224, 7, 2, 3, 64], [224, 3, 2, 3, 32], [224, 3, 2, 3, 16], [256, 9, 1, 3, 16]]
        .into_iter()
        .for_each(|shape| bench.conv("stem", shape));
    for (side, channels) in [(56, 64), (28, 128), (14, 256), (7, 512)] {
        bench.conv("winograd cold", [side, 3, 1, channels, channels]);
        bench.conv("strided cold", [2 * side, 3, 2, channels / 2, channels]);
    }
    for [side, inputs, outputs] in
        [[256, 32, 16], [256, 16, 12], [128, 16, 16], [128, 32, 32], [64, 16, 32], [64, 64, 16]]
    {
        bench.conv("narrow", [side, 3, 1, inputs, outputs]);
    }
    for shape in [
        [4799, 3, 2, 1, 1, 512, 512],
        [1199, 3, 2, 1, 1, 512, 512],
        [3000, 3, 1, 1, 1, 80, 384],
        [277, 128, 1, 1, 16, 768, 768],
        [4096, 7, 1, 5, 1, 64, 64],
        [4096, 11, 1, 3, 1, 128, 128],
        [8192, 3, 1, 1, 1, 32, 32],
    ] {
        bench.line(shape);
    }
    for (side, channels) in [(56, 128), (28, 256), (14, 512)] {
        bench.conv("grouped", [side, 3, 1, channels, channels]);
    }
    for [side, inputs, outputs] in
        [[112, 16, 96], [112, 32, 16], [56, 144, 24], [14, 64, 384], [14, 240, 40], [7, 960, 160]]
    {
        bench.conv("pointwise", [side, 1, 1, inputs, outputs]);
    }
    for [side, kernel, stride, channels] in
        [[112, 3, 1, 32], [56, 3, 2, 144], [14, 3, 1, 384], [7, 3, 1, 960], [14, 5, 1, 240], [28, 5, 2, 96]]
    {
        bench.conv("depthwise", [side, kernel, stride, channels, channels]);
    }
    for shape in [[112, 2, 16, 96, 24], [56, 1, 24, 144, 24], [28, 1, 32, 192, 32], [14, 1, 64, 384, 64]] {
        [false, true].into_iter().for_each(|fused| bench.block(shape, fused));
    }
    [[12, 128, 128, 32], [6, 257, 257, 64], [6, 1500, 1500, 64], [8, 1, 512, 64]]
        .into_iter()
        .for_each(|shape| bench.attention(shape));
    bench.streams();
}
