//! Layers of 16-bit weights, bf16 products, and quantisation of inputs outside a delegate.

use pteron::{DType, Limits, Options, Precision, Program, Tensor, bf16, f16};
use pteron_builder::{MethodBuilder, Spec, args};
use pteron_testing::choices::Choices;
use pteron_testing::compare::{load, steps_of, weights};

fn run(program: &Program, options: &Options, shape: &[usize]) -> Vec<f32> {
    let numbers = Choices::new(&[], 1).floats(shape.iter().product(), 1.0);
    let mut method = load(program, options, "narrow");
    method.run(&[Tensor::new(&numbers, shape).unwrap().into()]).unwrap()[0].as_slice().unwrap().to_vec()
}

fn largest_difference(a: &[f32], b: &[f32]) -> f32 {
    assert!(
        a.len() == b.len() && a.iter().chain(b).all(|x| x.is_finite()) && a.iter().any(|x| x.abs() > 0.3)
    );
    a.iter().zip(b).fold(0.0, |largest, (a, b)| largest.max((a - b).abs()))
}

#[test]
fn weights_of_16_bits_are_never_widened_whole() {
    let (shape, numbers) = ([1024, 1024], Choices::new(&[], 0).floats(1 << 20, 0.05));
    for (dtype, rows) in [(DType::F16, 1), (DType::F16, 9), (DType::BF16, 1), (DType::BF16, 9)] {
        let m = MethodBuilder::new("forward");
        let weight = match dtype {
            DType::F16 => m.constant(&Vec::from_iter(numbers.iter().map(|&x| f16::from_f32(x))), shape),
            _ => m.constant(&Vec::from_iter(numbers.iter().map(|&x| bf16::from_f32(x))), shape),
        };
        let y = m.input(Spec::f32([rows, 1024])).to(dtype).linear(weight, None).to(DType::F32);
        let (program, mut limits) = (Program::from_bytes(m.build([y]).unwrap()).unwrap(), Limits::default());
        limits.max_memory = 3 << 20;
        let found = run(&program, &Options::new().threads(1).limits(limits), &[rows, 1024]);
        let expected = run(&program, &Options::new().optimize(false), &[rows, 1024]);
        assert!(largest_difference(&found, &expected) <= if dtype == DType::F16 { 0.002 } else { 0.016 });
    }
}

#[test]
fn f32_layers_multiply_in_bf16_only_when_asked() {
    let (m, shape) = (MethodBuilder::new("forward"), [40, 128]);
    let y = m.input(Spec::f32(shape)).linear(weights(&m, &mut Choices::new(&[], 0), &[96, 128]), None);
    let program = Program::from_bytes(m.build([y]).unwrap()).unwrap();
    let [expected, by_default, rough] =
        [Options::new().optimize(false), Options::new(), Options::new().precision(Precision::Bf16)]
            .map(|options| run(&program, &options, &shape));
    assert!(largest_difference(&expected, &by_default) < 1e-5);
    let error = largest_difference(&expected, &rough);
    assert!(error < 0.02 && (error > 1e-4) == pteron_compute::Isa::current().has_bf16(), "{error}");
}

#[test]
fn an_input_that_is_quantised_by_operators_meets_the_integer_kernels() {
    let (m, shape) = (MethodBuilder::new("forward"), [5, 64]);
    let (x, q) = (m.input(Spec::f32(shape)), |name: &str| format!("quantized_decomposed::{name}"));
    let outs = [DType::F64, DType::I64].map(|dtype| Spec::new(dtype, [1]));
    let [scale, zero] =
        m.call_multi(&q("choose_qparams.Tensor_out"), args![x, -128i64, 127i64, 1e-7, 1i64], outs);
    let bytes = m.call(
        &q("quantize_per_tensor.Tensor_out"),
        args![x, scale, zero, -128i64, 127i64, 1i64],
        Spec::new(DType::I8, shape),
    );
    let x = m.call(
        &q("dequantize_per_tensor.Tensor_out"),
        args![bytes, scale, zero, -128i64, 127i64, 1i64, ()],
        x.spec(),
    );
    let codes = m.constant(&Vec::from_iter((0..48 * 64).map(|at| (at * 37 % 255 - 127) as i8)), [48, 64]);
    let (scales, zeros) = (m.constant(&[0.002f64; 48], [48]), m.constant(&[0i64; 48], [48]));
    let weight = m.call(
        &q("dequantize_per_channel.out"),
        args![codes, scales, zeros, 0i64, -127i64, 127i64, 1i64, ()],
        Spec::f32([48, 64]),
    );
    let program = Program::from_bytes(m.build([x.linear(weight, None)]).unwrap()).unwrap();
    let names = steps_of(&program, &Options::new(), &shape);
    assert!(!names.iter().any(|name| name.contains("quantize")), "{names:?}");
    let [plain, fused] =
        [false, true].map(|optimize| run(&program, &Options::new().optimize(optimize), &shape));
    assert!(largest_difference(&plain, &fused) < 1e-4);
}
