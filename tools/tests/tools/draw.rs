use pteron::Tensor;
use pteron_builder::{MethodBuilder, Spec, args};
use pteron_tools::draw::Drawing;
use pteron_tools::model::Program;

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

#[test]
fn delegates_fused_steps_and_times_are_shown() {
    for (name, is_delegated) in [("residual.xnnpack.pte", true), ("residual.portable.pte", false)] {
        let mut drawing = Drawing::new(&Program::read(fixture(name)).unwrap(), "forward").unwrap();
        assert_eq!(drawing.to_dot().contains("subgraph cluster_0"), is_delegated);
        assert!(!drawing.to_html().contains("class=\"name f"));
        let mut method = pteron::Program::from_bytes(fixture(name)).unwrap().method("forward").unwrap();
        let pteron::ValueInfo::Tensor(info) = method.meta().inputs()[0].clone() else { panic!() };
        let zeros = vec![0; info.max_bytes()];
        drawing
            .trace(&mut method, &[Tensor::from_bytes(&zeros, info.dtype(), info.shape()).unwrap().into()])
            .unwrap();
        drawing.add_profile(r#"{"steps": [{"name": "x", "instruction": [0], "min_ms": 1.25}]}"#).unwrap();
        let page = drawing.to_html();
        assert!(
            page.contains("class=\"name f")
                && page.contains("1.250 ms")
                && page.contains("<rect class=input")
        );
        assert!(drawing.add_profile(r#"{"steps": [{"instruction": [999], "min_ms": 1}]}"#).is_err());
    }
}

#[test]
fn a_long_method_makes_a_small_page() {
    let m = MethodBuilder::new("forward");
    let y = (0..1000).fold(m.input(Spec::f32([2])), |x, _| x.sin() + x);
    let page = Drawing::new(&Program::new([m.finish([y]).unwrap()]), "forward").unwrap().to_html();
    assert!(page.contains("id=r2001") && page.contains("<svg width=30 ") && page.len() < 2 << 20);
}
