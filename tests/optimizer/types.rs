//! The graph has the file's own types, and its operations hold in each of them.

use pteron::{DType, Options, Program, Registry, Tensor, XnnpackBackend, standard_registry};
use pteron_builder::xnnpack::{Datatype, Payload, Quantization, Value, xnn};
use pteron_builder::{Arg, MethodBuilder, Spec, Var, args};
use pteron_graph::{Constant, Op};
use pteron_testing::compare::load;
use pteron_testing::spy::regions;

const INTEGERS: [DType; 3] = [DType::U8, DType::I32, DType::I64];
const FLOATS: [DType; 4] = [DType::F16, DType::BF16, DType::F32, DType::F64];

/// The operands of a call: two tensors of `[2, 3]`, and constants that fit them.
struct Operands<'m> {
    x: Var<'m>,
    y: Var<'m>,
    mask: Var<'m>,
    indices: Var<'m>,
    list: Var<'m>,
}

type Arguments = for<'m> fn(&Operands<'m>) -> Vec<Arg<'m>>;

fn elements(numbers: [i64; 6], dtype: DType) -> Vec<u8> {
    let scalar = |number| {
        if dtype == DType::Bool { pteron::Scalar::Bool(number % 2 == 1) } else { pteron::Scalar::Int(number) }
    };
    numbers.into_iter().flat_map(|number| Constant::encode(scalar(number), dtype).unwrap()).collect()
}

/// Checks that each operator becomes operations of the graph, which give what its kernel does, even from a registry
/// that has no other kernel. The result has the operands' type, unless another is given.
fn check(operators: &str, dtypes: &[DType], result: (Option<DType>, &[usize]), arguments: Arguments) {
    for (operator, &dtype) in
        operators.split(' ').flat_map(|name| dtypes.iter().map(move |dtype| (name, dtype)))
    {
        let (name, m) = (format!("aten::{operator}"), MethodBuilder::new("forward"));
        let [x, y] = [(); 2].map(|()| m.input(Spec::new(dtype, [2, 3])));
        let (mask, indices) =
            (m.constant(&[true, false, true], [3]), m.constant(&[2i64, 0, 1, 1, 2, 0], [2, 3]));
        let operands = Operands { x, y, mask, indices, list: m.constant(&[1i64, 0, 1], [3]) };
        let output = m.call(&name, arguments(&operands), Spec::new(result.0.unwrap_or(dtype), result.1));
        let (program, label) =
            (Program::from_bytes(m.build([output]).unwrap()).unwrap(), format!("{name} on {dtype}"));
        let nodes = regions(&program).concat();
        assert!(
            !nodes.is_empty() && nodes.iter().all(|(op, _)| !matches!(op, Op::Call(_))),
            "{label}: {nodes:?}"
        );

        let mut registry = Registry::empty();
        registry.add_kernel(*standard_registry().kernel(&name).unwrap()).add_backend(XnnpackBackend);
        let data = [[0, 1, 7, 3, 2, 5], [1, 1, 2, 3, 4, 2]].map(|numbers| elements(numbers, dtype));
        let inputs = data.each_ref().map(|bytes| Tensor::from_bytes(bytes, dtype, [2, 3]).unwrap().into());
        let [plain, optimised] = [false, true].map(|optimize| {
            let mut method =
                load(&program, &Options::new().registry(registry.clone()).optimize(optimize), &label);
            let outputs = method.run(&inputs).unwrap_or_else(|error| panic!("{label}: {error}"));
            let tensor = outputs[0].as_tensor().unwrap();
            Constant::new(tensor.bytes().to_vec().into(), tensor.dtype(), tensor.shape())
                .unwrap()
                .floats()
                .unwrap()
        });
        // Only f32 has vector kernels of its own.
        let tolerance = if dtype == DType::F32 { 1e-6 } else { 0.0 };
        let is_alike =
            |(a, b): (&f32, &f32)| a.to_bits() == b.to_bits() || (a - b).abs() <= tolerance * a.abs();
        assert!(plain.iter().zip(&optimised).all(is_alike), "{label}: {optimised:?} is not {plain:?}");
    }
}

const SAME: (Option<DType>, &[usize]) = (None, &[2, 3]);

fn numbers() -> Vec<DType> {
    [&INTEGERS[..], &FLOATS].concat()
}

#[test]
fn functions_of_one_element() {
    let of_floats = "acos.out acosh.out asin.out asinh.out atan.out atanh.out cos.out cosh.out erf.out exp.out expm1.out \
        hardsigmoid.out hardswish.out log.out log10.out log1p.out log2.out reciprocal.out rsqrt.out sigmoid.out silu.out \
        sin.out sinh.out sqrt.out tan.out tanh.out";
    check(of_floats, &FLOATS, SAME, |o| args![o.x].into());
    check(
        "abs.out ceil.out floor.out neg.out relu.out round.out sign.out trunc.out",
        &numbers(),
        SAME,
        |o| args![o.x].into(),
    );
    check("clamp.out hardtanh.out", &numbers(), SAME, |o| args![o.x, 1i64, 4i64].into());
    check("clamp.out", &numbers(), SAME, |o| args![o.x, (), 4i64].into());
    check("gelu.out", &FLOATS, SAME, |o| args![o.x, "tanh"].into());
    check("leaky_relu.out", &FLOATS, SAME, |o| args![o.x, 0.25].into());
    check("elu.out", &FLOATS, SAME, |o| args![o.x, 0.5, 1i64, 1i64].into());
    check("bitwise_not.out", &INTEGERS, SAME, |o| args![o.x].into());
    check("bitwise_not.out logical_not.out", &[DType::Bool], SAME, |o| args![o.x].into());
}

#[test]
fn functions_of_two() {
    check("add.out sub.out", &numbers(), SAME, |o| args![o.x, o.y, 1i64].into());
    check("add.Scalar_out sub.Scalar_out rsub.Scalar_out", &numbers(), SAME, |o| {
        args![o.x, 3i64, 1i64].into()
    });
    let of_tensors = "mul.out maximum.out minimum.out pow.Tensor_Tensor_out floor_divide.out fmod.Tensor_out remainder.Tensor_out";
    check(of_tensors, &numbers(), SAME, |o| args![o.x, o.y].into());
    check("clamp.Tensor_out", &[DType::F32], SAME, |o| args![o.x, o.y, ()].into());
    check("clamp.Tensor_out", &[DType::F32], SAME, |o| args![o.x, o.y, o.x].into());
    let with_number = "mul.Scalar_out pow.Tensor_Scalar_out fmod.Scalar_out remainder.Scalar_out";
    check(with_number, &numbers(), SAME, |o| args![o.x, 3i64].into());
    check("pow.Tensor_Scalar_out", &numbers(), SAME, |o| args![o.x, 2i64].into());
    check("pow.Scalar_out", &numbers(), SAME, |o| args![2i64, o.x].into());
    check("div.out atan2.out", &FLOATS, SAME, |o| args![o.x, o.y].into());
    check("div.Scalar_out", &FLOATS, SAME, |o| args![o.x, 3.0].into());
    check("div.out_mode", &numbers(), SAME, |o| args![o.x, o.y, "floor"].into());
    check("div.Scalar_mode_out", &numbers(), SAME, |o| args![o.x, 2i64, "trunc"].into());
    let of_bits = "bitwise_and.Tensor_out bitwise_or.Tensor_out bitwise_xor.Tensor_out bitwise_left_shift.Tensor_out \
        bitwise_right_shift.Tensor_out";
    check(of_bits, &INTEGERS, SAME, |o| args![o.x, o.y].into());
    let with_bits = "bitwise_and.Scalar_out bitwise_or.Scalar_out bitwise_xor.Scalar_out \
        bitwise_left_shift.Tensor_Scalar_out bitwise_right_shift.Tensor_Scalar_out __lshift__.Scalar_out __rshift__.Scalar_out";
    check(with_bits, &INTEGERS, SAME, |o| args![o.x, 3i64].into());
    check("logical_and.out logical_or.out logical_xor.out", &[DType::Bool], SAME, |o| args![o.x, o.y].into());
    check("mul.out", &[DType::F32], SAME, |o| args![o.x, o.mask].into());
}

#[test]
fn comparisons_selection_and_casts() {
    let bools = (Some(DType::Bool), SAME.1);
    for relation in ["eq", "ne", "lt", "le", "gt", "ge"] {
        check(&format!("{relation}.Tensor_out"), &numbers(), bools, |o| args![o.x, o.y].into());
        check(&format!("{relation}.Scalar_out"), &numbers(), bools, |o| args![o.x, 2i64].into());
    }
    check("where.self_out", &numbers(), SAME, |o| args![o.mask, o.x, o.y].into());
    check("masked_fill.Scalar_out", &numbers(), SAME, |o| args![o.x, o.mask, 9i64].into());
    check("full_like.out", &numbers(), SAME, |o| args![o.x, 9i64, ()].into());
    for to in [DType::Bool, DType::I16] {
        check("_to_copy.out", &numbers(), (Some(to), SAME.1), |o| args![o.x, false, ()].into());
    }
    check(
        "_to_copy.out",
        &[DType::Bool, DType::U8, DType::I8, DType::I16, DType::I32, DType::I64, DType::F64],
        (Some(DType::F32), SAME.1),
        |o| args![o.x, false, ()].into(),
    );
}

#[test]
fn indexing_and_reductions() {
    check("gather.out", &numbers(), SAME, |o| args![o.x, 1i64, o.indices, false].into());
    check("scatter.src_out scatter_add.out", &numbers(), SAME, |o| args![o.x, -1i64, o.indices, o.y].into());
    check("scatter.value_out", &numbers(), SAME, |o| args![o.x, 1i64, o.indices, 9i64].into());
    check("index_select.out", &numbers(), SAME, |o| args![o.x, 1i64, o.list].into());
    check("embedding.out", &numbers(), (None, &[3, 3]), |o| args![o.x, o.list, -1i64, false, false].into());
    check("constant_pad_nd.out", &numbers(), (None, &[2, 6]), |o| args![o.x, [1i64, 2], 9i64].into());
    let summed = [&FLOATS[..], &[DType::I64]].concat();
    check("sum.IntList_out", &summed, (None, &[2]), |o| args![o.x, [1i64], false, ()].into());
    check("mean.out", &FLOATS, (None, &[]), |o| args![o.x, (), false, ()].into());
    check("prod.int_out", &summed, (None, &[1, 3]), |o| args![o.x, 0i64, true, ()].into());
    check("amax.out amin.out", &numbers(), (None, &[3]), |o| args![o.x, [0i64], false].into());
    check("argmax.out argmin.out", &numbers(), (Some(DType::I64), &[2]), |o| args![o.x, 1i64, false].into());
    check("any.out", &[DType::Bool], (None, &[2]), |o| args![o.x, 1i64, false].into());
}

/// `(x + y) - y`, in a payload whose values are all of one kind.
fn there_and_back(kind: Value, dtype: DType) -> Program {
    let (m, mut payload, spec) = (MethodBuilder::new("forward"), Payload::new(), Spec::new(dtype, [1]));
    let [x, y] = [0, 1].map(|argument| payload.value(kind.clone().input(argument)));
    let (sum, output) = (payload.value(kind.clone()), payload.value(kind.output(2)));
    payload.node(xnn::Op::Add, xnn::BinaryArgs { left: x, right: y, output: sum, flags: 0 });
    payload.node(xnn::Op::Subtract, xnn::BinaryArgs { left: sum, right: y, output, flags: 0 });
    let [x, y] = [(); 2].map(|()| m.input(spec.clone()));
    Program::from_bytes(m.build(m.delegate(payload.into_delegate(), args![x, y], [spec])).unwrap()).unwrap()
}

#[test]
fn a_payload_keeps_its_types_and_its_signs_until_a_target_has_it() {
    let types = |program: &Program| {
        Vec::from_iter(regions(program).concat().into_iter().map(|(op, dtype)| (op.name(), dtype.unwrap())))
    };
    let halves = there_and_back(Value::new(Datatype::F16, [1]), DType::F16);
    assert_eq!(types(&halves), ["add", "subtract", "cast"].map(|name| (name, DType::F16)));
    let levels =
        Value::new(Datatype::QInt8, [1]).quantized(Quantization::PerTensor { scale: 0.5, zero_point: -3 });
    let (wide, narrow) = (("dequantize", DType::F32), ("quantize", DType::I8));
    let expected = [wide, wide, ("add", DType::F32), narrow, wide, ("subtract", DType::F32), narrow];
    assert_eq!(types(&there_and_back(levels, DType::I8)), expected);
}

#[test]
fn instructions_round_each_16_bit_result_and_a_payload_need_not() {
    let m = MethodBuilder::new("forward");
    let [x, y] = [(); 2].map(|()| m.input(Spec::new(DType::F16, [1])));
    let instructions = Program::from_bytes(m.build([x + y - y]).unwrap()).unwrap();
    let numbers = [0.5, 2048.0].map(|number| [pteron::f16::from_f32(number)]);
    let inputs = numbers.each_ref().map(|number| Tensor::new(number, [1]).unwrap().into());
    for (program, expected) in
        [(instructions, 0.0), (there_and_back(Value::new(Datatype::F16, [1]), DType::F16), 0.5)]
    {
        let mut method = program.method("forward").unwrap();
        assert_eq!(method.run(&inputs).unwrap()[0].as_slice::<pteron::f16>().unwrap()[0].to_f32(), expected);
    }
}
