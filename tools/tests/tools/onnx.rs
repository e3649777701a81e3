//! Checks the files' structure. tools/checks/check_onnx.py checks their results, on ONNX Runtime.

use std::sync::Arc;

use prost::Message;
use pteron::{Bytes, Source};
use pteron_builder::{DType, MethodBuilder, Spec, args};
use pteron_tools::lower::{built_in, lower};
use pteron_tools::model::{Delegate, Program};
use pteron_tools::onnx::{Model, proto, translate};

use crate::fixture;

fn graph(program: &Program) -> proto::Graph {
    let model = proto::Model::decode(&*translate(program, "forward", &[]).unwrap()).unwrap();
    assert_eq!(model.opsets[0].version, 10);
    model.graph.unwrap()
}

fn ops(graph: &proto::Graph) -> Vec<&str> {
    graph.nodes.iter().map(|node| &*node.op).collect()
}

#[test]
fn a_layer_keeps_its_signature_and_gets_plain_weights() {
    let m = MethodBuilder::new("forward");
    let (unused, x) = (m.input(Spec::new(DType::I64, [1])), m.input(Spec::f32([4, 1]).dynamic()));
    let weight = m.constant(&[1.0f32, 2.0, 3.0, 4.0], [2, 2]);
    let y = m.cat(&[x, x], 1).linear(weight, Some(m.constant(&[0.0f32; 2], [2]))).relu();
    let graph = graph(&Program::new([m.finish([y, unused]).unwrap()]));
    assert_eq!(ops(&graph), ["Concat", "Gemm", "Relu", "Identity", "Identity"]);
    assert_eq!(
        (&graph.nodes[4].inputs[0], &graph.nodes[4].outputs[0]),
        (&graph.inputs[0].name, &graph.outputs[1].name)
    );
    let transposed = Vec::from_iter([1.0f32, 3.0, 2.0, 4.0].iter().flat_map(|x| x.to_le_bytes()));
    assert!(graph.initializers.iter().any(|tensor| tensor.bytes.as_ref() == Some(&transposed)));
    let dims = graph.inputs[1].kind.clone().unwrap().tensor.unwrap().shape.unwrap().dims;
    assert_eq!((dims[0].param.as_deref(), dims[1].value), (Some("input_1_0"), Some(1)));
}

#[test]
fn xnnpack_layout_changes_cancel_out() {
    let convolutions = |name| {
        let graph = graph(&Program::read(fixture(name)).unwrap());
        assert!(!ops(&graph).contains(&"Transpose"), "{:?}", ops(&graph));
        ops(&graph).iter().filter(|&&op| op == "Conv").count()
    };
    assert!(convolutions("residual.xnnpack.pte") > 0);
    assert_eq!(convolutions("residual.xnnpack.pte"), convolutions("residual.portable.pte"));
}

#[test]
fn a_refusal_lists_every_operator() {
    let m = MethodBuilder::new("forward");
    let (x, state) = (m.input(Spec::f32([2])), m.zeroed_state(Spec::f32([2])));
    let y =
        m.call("mine::op.out", args![m.call("aten::cumsum.out", args![x, 0, ()], x.spec()).sin()], x.spec());
    state.assign(y);
    let error = translate(&Program::new([m.finish([y]).unwrap()]), "forward", &[]).unwrap_err().to_string();
    assert!(["mine::op.out", "aten::cumsum.out", "state"].iter().all(|part| error.contains(part)), "{error}");
    assert!(!error.contains("sin"), "{error}");
}

fn refusal(program: &Program) -> String {
    translate(program, "forward", &[]).unwrap_err().to_string()
}

#[test]
fn an_unknown_operator_is_refused_even_if_its_result_is_unused() {
    // It could change its operand in place.
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([2]));
    m.call("mine::op.out", args![x], x.spec());
    assert!(refusal(&Program::new([m.finish([x.sin()]).unwrap()])).contains("mine::op.out"));
}

#[test]
fn branches_and_unknown_backends_are_refused_by_name_alone() {
    let error = refusal(&Program::read(fixture("cond.pte")).unwrap());
    assert!(error.ends_with(": control flow (branches and loops are not translated)"), "{error}");
    let mut program = Program::read(fixture("residual.xnnpack.pte")).unwrap();
    program.methods[0].delegates.fill(Delegate::new("Other", vec![1]));
    let error = refusal(&program);
    assert!(
        error.ends_with(": Other (its payload cannot be read; export the model without that backend)"),
        "{error}"
    );
}

#[test]
fn a_nested_program_gives_the_nodes_of_its_instructions() {
    let plain = Program::read(fixture("residual.portable.pte")).unwrap();
    let lowered = lower(&plain, built_in("ExecutorBackend").unwrap(), &[]).unwrap().program;
    let nested = Program::read(lowered.to_bytes().unwrap()).unwrap();
    assert!(!nested.methods[0].delegates.is_empty());
    assert_eq!(ops(&graph(&nested)), ops(&graph(&plain)));
}

#[test]
fn a_weight_is_written_from_where_it_lies() {
    let m = MethodBuilder::new("forward");
    let y = m.input(Spec::f32([1, 8])).linear(m.constant(&[0.5f32; 64], [8, 8]), None);
    let file = Arc::new(m.build([y]).unwrap());
    let model =
        Model::new(&Program::read(Bytes::new(Shared(file.clone()))).unwrap(), "forward", &[]).unwrap();
    assert_eq!(Arc::strong_count(&file), 2, "the model has its own copy of the weight");
    drop(model);
    assert_eq!(Arc::strong_count(&file), 1);
}

struct Shared(Arc<Vec<u8>>);

impl Source for Shared {
    fn bytes(&self) -> &[u8] {
        &self.0
    }
}

#[test]
fn external_weights_come_from_their_file() {
    let program = Program::read(fixture("external.pte")).unwrap();
    assert!(translate(&program, "forward", &[]).unwrap_err().to_string().contains("--data"));
    assert!(translate(&program, "forward", &[fixture("external.ptd").into()]).is_ok());
}

#[test]
fn a_weight_that_many_values_name_is_stored_once() {
    let m = MethodBuilder::new("forward");
    let weight = || m.constant(&[1.0f32, 2.0, 3.0, 4.0], [2, 2]);
    let y = (0..5).fold(m.input(Spec::f32([2, 2])), |x, _| x.linear(weight(), None) + weight());
    // The file holds equal weights once.
    let graph = graph(&Program::read(m.build([y]).unwrap()).unwrap());
    let stored = graph
        .initializers
        .iter()
        .filter(|tensor| tensor.dims == [2, 2])
        .map(|tensor| tensor.bytes.clone().unwrap());
    let bytes = |weight: [f32; 4]| weight.map(f32::to_le_bytes).concat();
    assert_eq!(Vec::from_iter(stored), [bytes([1.0, 2.0, 3.0, 4.0]), bytes([1.0, 3.0, 2.0, 4.0])]);
}
