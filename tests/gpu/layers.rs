//! Products and layers, with every way of storing their weights.

use pteron::{DType, Scalar};
use pteron_gpu::Tiles;
use pteron_graph::{
    Binary, Coded, Coding, Constant, Conv, ConvShape, Dim, Filter, Form, Linear, Norm, Op, Slice, Unary,
    ValueId, Weights, Window,
};

use crate::graphs::{Case, check, check_on, constant};
use crate::operations::window;

#[derive(Clone, Copy, Debug)]
enum Stored {
    Floats(DType),
    Bytes,
    /// Fields of this many bits, with scales, offsets and terms for groups of this many.
    Fields(usize, usize),
    Palettes,
    /// These quantise their input.
    DynamicBytes,
    BytesAtOnce,
    Nibbles,
    Groups,
}

const STORED: [Stored; 11] = [
    Stored::Floats(DType::F32),
    Stored::Floats(DType::F16),
    Stored::Floats(DType::BF16),
    Stored::Bytes,
    Stored::Fields(4, 32),
    Stored::Fields(6, 2),
    Stored::Palettes,
    Stored::DynamicBytes,
    Stored::BytesAtOnce,
    Stored::Nibbles,
    Stored::Groups,
];

fn noise(case: &mut Case, len: usize) -> pteron::Bytes {
    Vec::from_iter((0..len).map(|_| case.rng.usize(0..256) as u8)).into()
}

/// Weights whose first `output_axes` axes count the outputs, and whose results are of about the size of 1.
fn weights(case: &mut Case, stored: Stored, shape: &[usize], output_axes: usize) -> Weights {
    let [rows, depth] = [&shape[..output_axes], &shape[output_axes..]].map(|sizes| sizes.iter().product());
    let (bias, small) = (case.random(DType::F32, &[rows]), 1.0 / (depth as f32).sqrt());
    let bias = Some(&bias).filter(|_| case.rng.one_in(2));
    let numbers = |case: &mut Case, columns: usize, size: f32| {
        Constant::of_floats(&case.rng.floats(rows * columns, size), &[rows, columns]).unwrap()
    };
    let (bytes, pairs) = (noise(case, rows * depth), noise(case, rows * depth.div_ceil(2)));
    let pairs = Constant::new(pairs, DType::U8, &[rows, depth.div_ceil(2)]).unwrap();
    let (weights, scale) = match stored {
        Stored::Floats(dtype) => (Weights::new(case.random(dtype, shape), rows, bias), small),
        Stored::Bytes | Stored::DynamicBytes | Stored::BytesAtOnce => {
            (Weights::new(Constant::new(bytes, DType::I8, shape).unwrap(), rows, bias), small / 64.0)
        }
        Stored::Fields(bits, group) => {
            let dtype = case.rng.pick(&[DType::U8, DType::I8]);
            let plain = Coded::plain(Constant::of_fields(bytes, dtype, bits, shape).unwrap(), [rows, depth]);
            let [scales, offsets, terms] =
                [0.1, 5.0, 1.0].map(|size| Some(numbers(case, depth / group, size)));
            (Weights::of_coded(Coded { scales, offsets, terms, ..plain }, bias), small)
        }
        Stored::Palettes => {
            let plain = Coded::plain(Constant::of_fields(bytes, DType::U8, 3, shape).unwrap(), [rows, depth]);
            (
                Weights::of_coded(
                    Coded { palettes: Some(case.random(DType::F16, &[rows, 1, 8])), ..plain },
                    bias,
                ),
                small,
            )
        }
        Stored::Nibbles => (Weights::of_nibbles(pairs, depth, Coding::Nibbles, bias), small / 4.0),
        Stored::Groups => {
            let coding = Coding::Groups(32, vec![numbers(case, depth / 32, 0.25)]);
            (Weights::of_nibbles(pairs, depth, coding, bias), small)
        }
    };
    let mut weights = weights.unwrap().with_scale(case.rng.floats(rows, scale));
    match stored {
        Stored::DynamicBytes => weights.set_coding(Coding::Bytes),
        Stored::BytesAtOnce => weights.set_coding(Coding::BytesAtOnce(1e-6)),
        _ => {}
    }
    weights
}

fn linear(case: &mut Case, stored: Stored, outputs: usize) -> (Op, usize) {
    let has_groups = matches!(stored, Stored::Fields(..) | Stored::Groups);
    let inputs =
        if has_groups { case.rng.pick(&[32, 96, 288]) } else { case.rng.pick(&[1, 7, 12, 34, 72, 275]) };
    (Op::Linear(Linear { weights: weights(case, stored, &[outputs, inputs], 1), activation: None }), inputs)
}

/// Shows a layer, with a residual and an activation if it `is_full`.
fn show(case: &mut Case, mut op: Op, x: ValueId, is_full: bool) {
    if !is_full {
        return case.show(op, &[x]);
    }
    let bare = case.add(op.clone(), &[x]);
    let residual = case.floats(&case.graph[bare].bounds());
    *op.activation_mut().unwrap() = Some(Unary::Silu);
    case.graph.sweep();
    case.show(op, &[x, residual]);
}

/// A level of a quantised input that rounds the other way is not an error, but these seeds have none.
const PRECISION: f64 = 2e-5;

#[test]
#[ignore = "it needs an adapter"]
fn linear_layers_on_few_rows_and_on_many() {
    for (index, stored) in (0..).zip(STORED) {
        for seed in crate::seeds(1).map(|seed| seed * 11 + index) {
            check_on(&crate::target(seed), seed, PRECISION, &format!("{stored:?}"), &|case| {
                let outputs = case.size();
                let (op, inputs) = linear(case, stored, outputs);
                for rows in [case.rng.usize(1..5), case.rng.pick(&[5, 33, 67])] {
                    let x = case.varying(&[rows, inputs], 70);
                    case.show(op.clone(), &[x]);
                }
            });
        }
    }
}

#[test]
#[ignore = "it needs an adapter"]
fn a_product_is_right_however_it_is_spread() {
    // From one slice of tall tiles to as many slices as a workgroup can have.
    for (seed, (threads, busy)) in (0..).zip([(64, 1), (256, 1), (128, 1 << 11), (256, 1 << 20)]) {
        let mut target = crate::target(seed);
        target.abilities.tiles = Tiles { threads, rows: 8, busy };
        check_on(&target, seed, PRECISION, &format!("{threads} and {busy}"), &|case| {
            for [rows, inputs, outputs] in
                [[75, 16, 270], [9, 1064, 5], [2, 1064, 3], [3, 8, 301], [300, 8, 1]]
            {
                let weights = weights(case, Stored::Floats(DType::F32), &[outputs, inputs], 1);
                let x = case.floats(&[rows, inputs]);
                case.show(Op::Linear(Linear { weights, activation: None }), &[x]);
            }
        });
    }
}

#[test]
#[ignore = "it needs an adapter"]
fn an_input_may_start_anywhere_in_its_buffer() {
    check(1, PRECISION, "offsets", |case| {
        for start in [3, 4] {
            let (all, end) = (case.floats(&[90]), start + 80);
            let some = case.add(Op::Slice(Slice { axis: 0, start, end, step: 1 }), &[all]);
            let x = case.add(Op::Reshape([1, 2, 5, 8].map(Dim::fixed).into()), &[some]);
            for groups in [1, 8] {
                let shape = ConvShape { window: Window::new([2, 2]), groups, inputs: 8, outputs: 8 };
                let weights = weights(case, Stored::Floats(DType::F32), &shape.filter_shape(), 1);
                case.show(Op::Conv(Conv::new(shape, weights)), &[x]);
            }
        }
    });
}

#[test]
#[ignore = "it needs an adapter"]
fn a_norm_becomes_part_of_the_layer_after_it() {
    let kinds = [Stored::Floats(DType::F32), Stored::Groups, Stored::DynamicBytes, Stored::BytesAtOnce];
    for (seed, stored) in (0..).zip(kinds) {
        check_on(&crate::target(seed), seed, PRECISION, &format!("a norm before {stored:?}"), &|case| {
            let (op, inputs) = linear(case, stored, 13);
            for (rows, subtracts_mean) in [(2, false), (1, true), (9, true)] {
                let (gamma, beta) = (case.rng.floats(inputs, 1.0), case.rng.floats(inputs, 1.0));
                let (gamma, beta) = (Some(gamma).filter(|_| rows > 1), Some(beta).filter(|_| subtracts_mean));
                let x = case.varying(&[rows, inputs], 9);
                let normed = case.add(Op::Norm(Norm { subtracts_mean, epsilon: 1e-3, gamma, beta }), &[x]);
                case.show(op.clone(), &[normed]);
            }
        });
    }
}

#[test]
#[ignore = "it needs an adapter"]
fn a_residual_and_its_layer_broadcast_to_each_other() {
    check(1, PRECISION, "residuals", |case| {
        let (op, inputs) = linear(case, Stored::Floats(DType::F32), 13);
        for rows in [[1, 9], [9, 1], [6, 6], [0, 1]] {
            let operands = [case.varying(&[rows[0], 2, inputs], 9), case.varying(&[rows[1], 2, 13], 9)];
            case.show(op.clone(), &operands);
            let terms = [
                case.add(op.clone(), &operands[..1]),
                case.add(Op::Fill(Scalar::Int(2), DType::F32), &operands[1..]),
            ];
            case.show(Op::Binary(Binary::Add, None), &terms);
        }
    });
}

#[test]
#[ignore = "it needs an adapter"]
fn layers_on_one_input_are_joined_and_gated() {
    check(2, PRECISION, "siblings", |case| {
        let (stored, rows) =
            (case.rng.pick(&[Stored::Groups, Stored::Floats(DType::F16)]), case.rng.pick(&[1, 9]));
        let x = case.floats(&[rows, 64]);
        let [gate, up, first, second] =
            [(7, Some(Unary::Silu)), (7, None), (5, None), (33, None)].map(|(outputs, activation)| {
                let weights = weights(case, stored, &[outputs, 64], 1);
                case.add(Op::Linear(Linear { weights, activation }), &[x])
            });
        case.show(Op::Binary(Binary::Mul, None), &[gate, up]);
        [first, second].into_iter().for_each(|result| case.graph.output(result));
    });
}

fn convolution(
    case: &mut Case,
    stored: Stored,
    [groups, inputs, outputs]: [usize; 3],
    is_transposed: bool,
) -> (Op, ValueId) {
    let shape =
        ConvShape { window: window(case), groups, inputs: groups * inputs, outputs: groups * outputs };
    let size = [case.rng.usize(1..3), case.rng.usize(5..9), case.rng.usize(5..9), shape.inputs];
    let (x, filter) = (case.floats(&size), shape.filter_shape());
    if !is_transposed {
        return (Op::Conv(Conv::new(shape, weights(case, stored, &filter, 1))), x);
    }
    let weights = weights(case, stored, &[&[groups, outputs], &filter[1..]].concat(), 2);
    (Op::ConvTranspose(Conv::new(shape, weights), shape.window.stride.map(|stride| stride - 1)), x)
}

#[test]
#[ignore = "it needs an adapter"]
fn convolutions() {
    let kinds = [
        (Stored::Floats(DType::F32), [1, 3, 37], false),
        (Stored::Floats(DType::F16), [3, 4, 7], false),
        (Stored::Bytes, [19, 1, 1], false),
        (Stored::Floats(DType::F32), [5, 2, 3], false),
        (Stored::DynamicBytes, [1, 5, 9], false),
        (Stored::Floats(DType::F32), [2, 3, 5], true),
        (Stored::Floats(DType::F16), [20, 1, 1], false),
        (Stored::Bytes, [2, 24, 41], false),
        (Stored::Floats(DType::BF16), [1, 8, 6], true),
    ];
    for (index, (stored, channels, is_transposed)) in (0..).zip(kinds) {
        for seed in crate::seeds(2) {
            check_on(
                &crate::target(index),
                seed,
                PRECISION,
                &format!("{stored:?} with {channels:?}"),
                &|case| {
                    let (op, x) = convolution(case, stored, channels, is_transposed);
                    show(case, op, x, index % 2 == 0);
                },
            );
        }
    }
}

#[test]
#[ignore = "it needs an adapter"]
fn products_of_computed_operands() {
    check(4, 1e-4, "products", |case| {
        let [rows, depth, columns] = [(); 3].map(|()| case.size());
        let (x, y) = (case.floats(&[3, 1, rows, depth]), case.floats(&[2, columns, depth]));
        let turned = case.add(Op::Permute(vec![0, 2, 1]), &[y]);
        case.show(Op::MatMul, &[x, turned]);
    });
    check(1, PRECISION, "a computed filter", |case| {
        let mut window = window(case);
        window.pad_after = window.pad_before;
        let shape = ConvShape { window, groups: 2, inputs: 6, outputs: 10 };
        let operands = [case.floats(&[2, 7, 6, 6]), case.floats(&shape.filter_shape()), case.floats(&[10])];
        case.show(Op::Filter(Filter { form: Form::Conv(shape), is_dynamic: false }), &operands);
    });
}

#[test]
#[ignore = "it needs an adapter"]
fn weights_beyond_a_binding_are_split() {
    let mut target = crate::target(0);
    target.abilities.binding_bytes = 16 << 10;
    check_on(&target, 0, PRECISION, "split weights", &|case| {
        for (stored, rows) in [(Stored::Floats(DType::F32), 5), (Stored::Groups, 1)] {
            let (weights, x) = (weights(case, stored, &[403, 96], 1), case.floats(&[rows, 96]));
            case.show(Op::Linear(Linear { weights, activation: None }), &[x]);
        }
        for channels in [[1, 40, 131], [6, 24, 37], [45, 24, 4]] {
            let window = Window::new([1, 2]);
            let shape = ConvShape {
                window,
                groups: channels[0],
                inputs: channels[0] * channels[1],
                outputs: channels[0] * channels[2],
            };
            let weights = weights(case, Stored::Floats(DType::F32), &shape.filter_shape(), 1);
            let x = case.floats(&[1, 1, 3, shape.inputs]);
            case.show(Op::Conv(Conv::new(shape, weights)), &[x]);
        }
        // A table of bytes, of which only the rows that are taken are ever widened.
        let codes = Constant::new(noise(case, 250 * 201), DType::I8, &[250, 201]).unwrap();
        let parts = [codes, case.random(DType::F32, &[250, 3]), constant([Scalar::Int(3)], DType::I32, &[])];
        let parts = parts.map(|part| case.graph.constant(part).unwrap());
        let operands = [case.add(Op::Dequantize, &parts), case.indices(250, &[2, 9])];
        case.show(Op::Take(0), &operands);
    });
}
