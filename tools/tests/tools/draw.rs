use pteron::Tensor;
use pteron_builder::xnnpack::xnn::{BinaryArgs, FullyConnectedArgs, Op, UnaryArgs};
use pteron_builder::xnnpack::{ABSENT, Datatype, Payload, Quantization, Value};
use pteron_builder::{MethodBuilder, Spec, args};
use pteron_tools::draw::Drawing;
use pteron_tools::model::{Delegate, Program};

use crate::fixture;

#[test]
fn names_stay_text() {
    const NAME: &str = "\"><script>\\\u{1b}&";
    let m = MethodBuilder::new(NAME);
    let x = m.input(Spec::f32([2]));
    let drawing =
        Drawing::new(&Program::new([m.finish([m.call(NAME, args![x], x.spec())]).unwrap()]), NAME).unwrap();
    let (page, dot) = (drawing.to_html(), drawing.to_dot());
    assert!(!page.contains("<script") && page.contains("&quot;&gt;&lt;script&gt;\\\u{FFFD}&amp;"));
    assert!(dot.contains("label=\"0 \\\"><script>\\\\\u{FFFD}&amp;\\nfloat32[2]\""), "{dot}");
    assert!(dot.contains("n0 -> n1;\n  n1 -> n2;"));
}

/// The page's rows, each as its number, operation, step, results, time and weights.
fn rows(drawing: &Drawing) -> Vec<[String; 6]> {
    let cells = |line: &str| {
        let cells = line.split("</span>").flat_map(|cell| cell.split("</a>"));
        let mut texts = cells.map(|cell| cell.rsplit('>').next().unwrap().to_string());
        std::array::from_fn(|_| texts.next().unwrap())
    };
    drawing.to_html().lines().filter(|line| line.starts_with("<div id=r")).map(cells).collect()
}

/// The drawing of a file, after a run on zeros.
fn traced(file: Vec<u8>) -> Drawing {
    let mut drawing = Drawing::new(&Program::read(file.clone()).unwrap(), "forward").unwrap();
    let mut method = pteron::Program::from_bytes(file).unwrap().method("forward").unwrap();
    let pteron::ValueInfo::Tensor(info) = method.meta().inputs()[0].clone() else { panic!() };
    let zeros = vec![0; info.max_bytes()];
    drawing
        .trace(&mut method, &[Tensor::from_bytes(&zeros, info.dtype(), info.shape()).unwrap().into()])
        .unwrap();
    drawing
}

/// A program that is one call of this delegate, from `[2, 4]` to `[2, 4]` as many times as there are outputs.
fn calling<const N: usize>(delegate: Delegate) -> Vec<u8> {
    let m = MethodBuilder::new("forward");
    let x = m.input(Spec::f32([2, 4]));
    m.build(m.delegate(delegate, args![x], [(); N].map(|()| Spec::f32([2, 4])))).unwrap()
}

#[test]
fn weights_are_added_up_wherever_they_are() {
    for name in ["encoder.xnnpack.pte", "encoder.portable.pte"] {
        let drawing = Drawing::new(&Program::read(fixture(name)).unwrap(), "forward").unwrap();
        let page = drawing.to_html();
        // The encoder has 584 parameters, and the exporter adds a few numbers.
        assert!(page.contains("Weights: 2.3 KB.") && page.contains("</a> float32[16,8] (512 B)"), "{name}");
        assert!(rows(&drawing).iter().all(|row| row[2].is_empty()), "nothing is claimed without a run");
        assert_eq!(drawing.to_dot().contains("subgraph cluster_0"), name.contains("xnnpack"));
    }
}

#[test]
fn a_block_links_to_the_node_that_writes_it() {
    let mut graph = Payload::new();
    let input = graph.value(Value::f32([2, 4]).input(0));
    let [middle, first, second] =
        [Value::f32([2, 4]), Value::f32([2, 4]).output(1), Value::f32([2, 4]).output(2)]
            .map(|v| graph.value(v));
    for (op, input, output) in [(Op::Sin, input, middle), (Op::Cos, middle, second), (Op::Exp, middle, first)]
    {
        graph.node(op, UnaryArgs { input, output, flags: 0 });
    }
    let drawing = traced(calling::<2>(graph.into_delegate()));
    let (page, rows) = (drawing.to_html(), rows(&drawing));
    let links = page.lines().filter(|line| line.contains("<rect class=output"));
    let row = |line: &str| line["<a href=#r".len()..].split('>').next().unwrap().parse::<usize>().unwrap();
    assert_eq!(Vec::from_iter(links.map(|line| &*rows[row(line)][1])), ["Exp", "Cos"]);
    assert!(drawing.to_dot().contains("n2 -> n3;\n  n2 -> n4;\n  n4 -> n5;\n  n3 -> n6;"));
}

#[test]
fn conversions_are_shown_in_the_steps_that_make_them() {
    let bytes = || {
        Value::new(Datatype::QInt8, [2, 4]).quantized(Quantization::PerTensor { scale: 0.5, zero_point: 0 })
    };
    let mut graph = Payload::new();
    let ids =
        [Value::f32([2, 4]).input(0), bytes(), bytes(), Value::f32([2, 4]).output(1)].map(|v| graph.value(v));
    graph.node(Op::Convert, UnaryArgs { input: ids[0], output: ids[1], flags: 0 });
    graph.node(Op::Add, BinaryArgs { left: ids[1], right: ids[1], output: ids[2], flags: 0 });
    graph.node(Op::Convert, UnaryArgs { input: ids[2], output: ids[3], flags: 0 });
    let rows = rows(&traced(calling::<1>(graph.into_delegate())));
    let found = Vec::from_iter(rows[2..5].iter().map(|row| [&*row[2], &*row[3]]));
    assert_eq!(found, [["quantize", "int8[2,4]"], ["int8_add", "int8[2,4]"], ["dequantize", "float32[2,4]"]]);
}

#[test]
fn a_gate_takes_its_activation_from_the_layer() {
    let mut graph = Payload::new();
    let input = graph.value(Value::f32([2, 4]).input(0));
    let [gate, up] = [1, 2].map(|weight| {
        let dynamic = graph.value(
            Value::new(Datatype::DynamicInt8, [2, 4]).quantized(Quantization::PerToken { token_dims: 1 }),
        );
        graph.node(Op::Convert, UnaryArgs { input, output: dynamic, flags: 0 });
        let scales = Quantization::PerChannel { scales: vec![0.5; 4], axis: 0 };
        let filter =
            graph.value(Value::new(Datatype::PerChannelInt8, [4, 4]).bytes([weight; 16]).quantized(scales));
        let output = graph.value(Value::f32([2, 4]));
        graph.node(
            Op::FullyConnected,
            FullyConnectedArgs { input: dynamic, filter, bias: ABSENT, output, flags: 0 },
        );
        output
    });
    let [left, output] = [Value::f32([2, 4]), Value::f32([2, 4]).output(1)].map(|v| graph.value(v));
    graph.node(Op::Sigmoid, UnaryArgs { input: gate, output: left, flags: 0 });
    graph.node(Op::Multiply, BinaryArgs { left, right: up, output, flags: 0 });
    let rows = rows(&traced(calling::<1>(graph.into_delegate())));
    let steps = Vec::from_iter(rows[2..8].iter().map(|row| &*row[2]));
    assert_eq!(steps, [&["dynamic_int8_linear"; 4][..], &["gate"; 2]].concat());
}

#[test]
fn a_payload_that_cannot_be_imported_stays_closed() {
    let mut graph = Payload::new();
    graph.value(Value::f32([2, 4]).input(0));
    let output = graph.value(Value::f32([2, 4]).output(1));
    graph.node(Op::Sin, UnaryArgs { input: 7, output, flags: 0 });
    for (delegate, reason) in [
        (graph.into_delegate(), "node 0 (Sin) of its payload: there is no value 7"),
        (Delegate::new("XnnpackBackend", vec![0; 64]), "its payload cannot be read"),
        (Delegate::new("Other", vec![0; 64]), "only its backend can read"),
    ] {
        let rows = rows(&Drawing::new(&Program::read(calling::<1>(delegate)).unwrap(), "forward").unwrap());
        assert!(rows.len() == 3 && rows[1][1].contains(reason) && rows[1][3] == "float32[2,4]", "{rows:?}");
    }
}

#[test]
fn a_branch_that_is_not_taken_is_not_called_free() {
    let rows = rows(&traced(fixture("cond.pte")));
    let step = |name: &str| &*rows.iter().find(|row| row[1].starts_with(name)).unwrap()[2];
    assert_eq!([step("aten::mul"), step("aten::sub")], ["no step in this run", "subtract"]);
}

#[test]
fn profiles_without_origins_are_accepted() {
    let mut drawing = traced(fixture("rows.xnnpack.pte"));
    let steps = r#"[{"name": "linear", "instruction": [0], "min_ms": 1.25},
                    {"name": "unknown", "instruction": [0], "min_ms": 0.5}]"#;
    drawing.add_profile(&format!(r#"{{"steps": {steps}}}"#)).unwrap();
    let timed = rows(&drawing).into_iter().filter(|row| !row[4].is_empty());
    let timed = Vec::from_iter(timed.map(|row| format!("{} {}", row[1], row[4])));
    assert_eq!(timed, ["XnnpackBackend 0.500 ms", "FullyConnected 1.250 ms"]);
    assert!(drawing.add_profile(r#"{"steps": [{"instruction": [999], "min_ms": 1}]}"#).is_err());
}

#[test]
fn a_long_method_makes_a_small_page() {
    let m = MethodBuilder::new("forward");
    let y = (0..1000).fold(m.input(Spec::f32([2])), |x, _| x.sin() + x);
    let page = Drawing::new(&Program::new([m.finish([y]).unwrap()]), "forward").unwrap().to_html();
    assert!(page.contains("id=r2001") && page.contains("<svg width=30 ") && page.len() < 2 << 20);
}
