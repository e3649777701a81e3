//! Builds programs and runs them, over a few kernels of the test's own.

use pteron_builder::model::{self, Delegate, Instruction, Program};
use pteron_builder::xnnpack::{Payload, Transpose, Value as XnnValue, xnn};
use pteron_builder::{ConvOptions, DType, Dim, DimOrder, MethodBuilder, Spec, Var, args};
use pteron_runtime::{
    Context, Ignored, InPlace, Method, Options, Registry, Result, Tensor, TensorMut, Value, kernel,
};

fn add(_: &mut Context, a: Tensor, b: Tensor, _: Ignored, mut out: TensorMut) -> Result<()> {
    out.resize(a.shape())?;
    let pairs = a.as_slice::<f32>()?.iter().zip(b.as_slice::<f32>()?.iter().cycle());
    out.as_mut_slice::<f32>()?.iter_mut().zip(pairs).for_each(|(sum, (a, b))| *sum = a + b);
    Ok(())
}

fn row(_: &mut Context, x: Tensor, _: i64, index: i64, mut out: TensorMut) -> Result<()> {
    let len = x.shape()[1];
    out.copy_from(&Tensor::new(&x.as_slice::<f32>()?[index as usize * len..][..len], [len])?)
}

fn load(file: Vec<u8>, name: &str) -> Result<Method> {
    let mut registry = Registry::new();
    registry.add_backend(pteron_demo::AddBackend).add_kernels([
        kernel!("aten::add.out", add),
        kernel!("aten::select_copy.int_out", row),
        kernel!("aten::clone.out", |_: &mut Context, x: Tensor, _: Ignored, mut y: TensorMut| y
            .copy_from(&x)),
        kernel!("aten::copy_", |_: &mut Context, mut y: InPlace, x: Tensor, _: Ignored| y.copy_from(&x)),
    ]);
    // Every test thus covers the reader too.
    let rewritten = Program::read(file.clone())?.to_bytes()?;
    assert!(rewritten == file);
    pteron_runtime::Program::new(rewritten)?.method(name, &Options::new(registry))
}

fn run(method: &mut Method, input: &[f32], shape: &[usize]) -> Vec<Vec<f32>> {
    let outputs = method.run(&[Tensor::new(input, shape).unwrap().into()]).unwrap();
    outputs.iter().map(|output| output.as_slice().unwrap().to_vec()).collect()
}

#[test]
fn state_constants_views_and_delegates() -> Result<()> {
    let m = MethodBuilder::new("forward");
    let (x, total) = (m.input(Spec::f32([4])), m.state(&[100.0f32; 4], [2, 2]));
    let ones = m.constant(&[1.0f32; 4], [4]).view([2, 2]);
    let module = Delegate::new("backend_demo", &b"basic_module_add"[..]).with_spec("key", "value");
    let y = m.delegate(module, args![x.view([2, -1]), ones], [Spec::f32([2, 2])])[0];
    total.assign(total + y);
    assert_eq!(m.finish([total])?.instructions.len(), 3);
    let mut method = load(m.build([total + ones])?, "forward")?;
    assert_eq!(run(&mut method, &[0.0, 1.0, 2.0, 3.0], &[4]), [[102.0, 103.0, 104.0, 105.0]]);
    assert_eq!(run(&mut method, &[0.0; 4], &[4]), [[103.0, 104.0, 105.0, 106.0]]);
    assert_eq!(&*method.meta().delegates()[0].specs[0].value, b"value");
    Ok(())
}

#[test]
fn branches_and_dynamic_views() -> Result<()> {
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([3, 2]).dynamic());
    let flat = x.view([Dim::from(x.sym_size(0) * 2)]);
    let [y] = m.cond(x.sym_size(0).gt(1), || [flat + flat], || [flat]);
    let mut method = load(m.build([y + y, y])?, "forward")?;
    assert_eq!(run(&mut method, &[1.0, 2.0], &[1, 2]), [[2.0, 4.0], [1.0, 2.0]]);
    assert_eq!(run(&mut method, &[1.0; 4], &[2, 2]), [[4.0; 4], [2.0; 4]]);
    Ok(())
}

#[test]
fn loops_keep_what_later_iterations_need() -> Result<()> {
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([3, 1]).dynamic());
    let one = m.constant(&[1.0f32], [1]);
    let two = one + one;
    let [a, b] = m.repeat(x.sym_size(0) + 3, [one, one], |_, [a, b]| [b, a + b]);
    let mapped = m.map(x, |row| m.repeat(2, [row], |_, [sum]| [((sum + two) + one) + one])[0]);
    let [skipped] = m.repeat(0, [one], |_, [sum]| [sum + sum]);
    let mut method = load(m.build([a, b, mapped, skipped])?, "forward")?;
    assert_eq!(
        run(&mut method, &[1.0, 2.0, 3.0], &[3, 1]),
        [&[13.0][..], &[21.0], &[9.0, 10.0, 11.0], &[1.0]]
    );
    assert_eq!(run(&mut method, &[5.0], &[1, 1]), [[5.0], [8.0], [13.0], [1.0]]);
    Ok(())
}

#[test]
fn a_long_chain_takes_two_buffers() -> Result<()> {
    let m = MethodBuilder::new("forward");
    let one = m.constant(&[1.0f32], [1]);
    let method = m.finish([(0..100_000).fold(m.input(Spec::f32([16])), |x, _| x + one)])?;
    assert_eq!((method.instructions.len(), method.arena_sizes), (100_000, vec![0, 128]));
    Ok(())
}

#[test]
fn scalars_survive_in_several_methods() -> Result<()> {
    let (first, second) = (MethodBuilder::new("a"), MethodBuilder::new("b"));
    let program = Program::new([first.finish([7])?, second.finish(args![-0.0, "text", true, ()])?]);
    let shown = |name| -> Result<Vec<String>> {
        Ok(load(program.to_bytes()?, name)?.run(&[])?.iter().map(Value::to_string).collect())
    };
    assert_eq!(shown("a")?, ["7"]);
    assert_eq!(shown("b")?, ["-0.0", "\"text\"", "true", "None"]);
    Ok(())
}

#[test]
fn shapes_and_dtypes_are_inferred() {
    let m = MethodBuilder::new("forward");
    let f32s = |shape: &[usize]| m.input(Spec::f32(shape));
    let image = m.input(Spec::f32([1, 4, 9, 7]).with_dim_order(DimOrder::CHANNELS_LAST));
    let options = ConvOptions { stride: 2, padding: 1, groups: 2, ..ConvOptions::default() };
    let convolved = image.conv(f32s(&[6, 2, 3, 3]), None, options);
    assert_eq!(convolved.spec(), Spec::f32([1, 6, 5, 4]).with_dim_order(DimOrder::CHANNELS_LAST));
    assert_eq!(convolved.max_pool2d(2, 2, 0).mean(&[-1, 2], false).spec(), Spec::f32([1, 6]));
    let tokens = m.input(Spec::new(DType::I32, [2, 5]).dynamic());
    let hidden = f32s(&[10, 8]).embedding(tokens).linear(f32s(&[3, 8]), Some(f32s(&[3])));
    assert_eq!(hidden.spec(), Spec::f32([2, 5, 3]).dynamic());
    assert_eq!(m.cat(&[hidden, hidden.slice(1, -2, 9)], 1).transpose(0, -1).shape(), [3, 7, 2]);
    let dtypes =
        [tokens + 1, tokens / 2, tokens * 0.5, tokens.lt(0), tokens.sum(&[], false), tokens + f32s(&[])];
    assert_eq!(
        dtypes.map(Var::dtype),
        [DType::I32, DType::F32, DType::F32, DType::Bool, DType::I64, DType::F32]
    );
    assert!(m.finish([hidden]).is_ok());
}

#[test]
fn the_first_mistake_is_reported() {
    let m = MethodBuilder::new("f");
    let x = m.input(Spec::f32([2, 3]));
    let error = m.build([x.relu().matmul(x).softmax(1).linear(x, None)]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "matmul, at instruction 1 of `f`: shapes [2, 3] and [2, 3] cannot be multiplied"
    );
    let other = MethodBuilder::new("g");
    assert!(other.build([x]).unwrap_err().to_string().contains("belongs to another method"));
}

#[test]
fn invalid_programs_can_be_written() -> Result<()> {
    let m = MethodBuilder::new("forward");
    let mut method = m.finish([m.input(Spec::f32([1]))])?;
    let condition = method.push(model::Value::Bool(false));
    method.instructions.push(Instruction::JumpFalse { condition, destination: usize::MAX });
    let error = load(Program::new([method]).to_bytes()?, "forward").unwrap_err();
    assert!(error.to_string().contains("jumps to -1"), "{error}");
    Ok(())
}

#[test]
fn payloads_parse() {
    let mut graph = Payload::new();
    let input = graph.value(XnnValue::f32([1, 2]).floats(&[1.0, 2.0]));
    let output = graph.value(XnnValue::f32([2, 1]).output(0));
    graph.node(xnn::Op::Transpose, Transpose { axes: &[1, 0], input, output });
    let bytes = graph.finish();
    let payload = pteron_schema::XnnpackPayload::parse(pteron_runtime::Bytes::from(bytes)).unwrap();
    let node = payload.graph().nodes().unwrap().get(0).op_as_transpose().unwrap();
    assert_eq!((node.axes().unwrap().iter().collect::<Vec<_>>(), node.output()), (vec![1, 0], 1));
    assert_eq!(payload.constants()[4..8], 2f32.to_le_bytes());
}
