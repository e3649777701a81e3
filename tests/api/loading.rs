//! The ways of loading a program, and what is known before a run.

use pteron::{
    Bytes, DType, DimOrder, ErrorKind, Limits, Options, Program, Scalar, Source, Tensor, Value, ValueInfo,
};

use crate::common::{Example, NETWORKS, assert_close, assert_fails, both_paths, bytes, fixture, path, run};

#[test]
fn exported_networks_give_pytorchs_answers() {
    for name in NETWORKS {
        let program = fixture(name);
        for options in both_paths() {
            Example::of(&program).check(&mut program.method_with("forward", &options).unwrap());
        }
    }
}

/// An owner whose bytes start at an odd address.
struct Shifted(Vec<u8>);

impl Source for Shifted {
    fn bytes(&self) -> &[u8] {
        &self.0[1..]
    }
}

#[test]
fn every_way_of_loading_gives_the_same_program() {
    let embedded: [&'static [u8]; 2] = [
        include_bytes!("../fixtures/residual.portable.pte"),
        include_bytes!("../fixtures/residual.xnnpack.pte"),
    ];
    for (file, embedded) in ["residual.portable.pte", "residual.xnnpack.pte"].into_iter().zip(embedded) {
        for program in [
            Program::open(path(file)),
            Program::read(path(file)),
            Program::from_bytes(embedded),
            Program::from_bytes(embedded.to_vec()),
            Program::from_bytes(Bytes::new(Shifted([&[0], embedded].concat()))),
        ] {
            let program = program.unwrap();
            let (example, mut forward) = (Example::of(&program), program.method("forward").unwrap());
            drop(program);
            example.check(&mut forward);
        }
    }
}

#[test]
fn weights_are_read_in_place() {
    let file = bytes("rows.portable");
    let range = file.as_ptr_range();
    let mut constant = Program::from_bytes(file).unwrap().method("example").unwrap();
    assert!(range.contains(&constant.run(&[]).unwrap()[0].as_tensor().unwrap().bytes().as_ptr()));
}

#[test]
fn weights_may_come_from_a_data_file() {
    let (program, data) = (fixture("external"), path("external.ptd"));
    assert!(program.meta("forward").unwrap().external_keys().any(|key| key == "0.weight"));
    assert_fails(program.method("forward"), ErrorKind::NotFound, "pass its .ptd file");
    let in_memory = program.clone().with_data_bytes(std::fs::read(&data).unwrap());
    for program in [program.with_data(&data).unwrap(), in_memory.unwrap()] {
        for options in both_paths() {
            Example::of(&program).check(&mut program.method_with("forward", &options).unwrap());
        }
    }
}

#[test]
fn the_signature_and_the_memory_are_known_before_loading() {
    let program = fixture("rows.portable");
    let meta = program.meta("forward").unwrap();
    let ([ValueInfo::Tensor(input)], [output]) = (meta.inputs(), meta.outputs()) else { panic!("{meta:?}") };
    assert_eq!((input.dtype(), input.shape(), input.is_dynamic()), (DType::F32, &[6, 4][..], true));
    assert_eq!(output.to_string(), "float32 up to [6, 3]");

    let mut limits = Limits::default();
    limits.max_memory = meta.bytes_needed() - 1;
    let options = Options::new().optimize(false).limits(limits);
    assert_fails(program.method_with("forward", &options), ErrorKind::Limit, "max_memory");
}

#[test]
fn constant_methods_give_numbers_text_and_lists() {
    let program = fixture("total");
    assert_eq!(program.method("answer").unwrap().run(&[]).unwrap()[0].as_scalar().unwrap(), Scalar::Int(42));
    assert!(matches!(program.method("name").unwrap().run(&[]).unwrap(), [Value::Text("total")]));
    let mut sizes = program.method("sizes").unwrap();
    assert!(matches!(
        sizes.run(&[]).unwrap(),
        [Value::Scalar(Scalar::Int(2)), Value::Scalar(Scalar::Int(3))]
    ));
}

#[test]
fn dynamic_shapes_follow_the_input() {
    for name in ["rows.portable", "rows.xnnpack"] {
        let program = fixture(name);
        let Example { input, expected, .. } = Example::of(&program);
        for options in both_paths() {
            let mut forward = program.method_with("forward", &options).unwrap();
            for rows in [3, 6, 1, 4] {
                let x = Tensor::new(&input[..4 * rows], [rows, 4]).unwrap();
                assert_close(&run(&mut forward, &[x.into()]), &expected[..3 * rows]);
            }
        }
    }
}

#[test]
fn an_input_may_have_any_dim_order() {
    for name in ["channels_last", "residual.portable"] {
        let program = fixture(name);
        let Example { shape, input, expected } = Example::of(&program);
        let interleaved: Vec<f32> = (0..input.len()).map(|index| input[index % 3 * 64 + index / 3]).collect();
        let x = Tensor::new(&interleaved, &shape).unwrap().with_dim_order(DimOrder::CHANNELS_LAST).unwrap();
        assert_close(&run(&mut program.method("forward").unwrap(), &[x.into()]), &expected);
    }
}

#[test]
fn methods_are_found_in_any_order_and_the_first_of_a_name_wins() {
    let names: Vec<String> = (0..100).map(|index| format!("m{}", index * 37 % 90)).collect();
    let methods = names.iter().zip(0i64..).map(|(name, index)| {
        let m = pteron_builder::MethodBuilder::new(name);
        m.finish([index]).unwrap()
    });
    let program =
        Program::from_bytes(pteron_builder::model::Program::new(methods).to_bytes().unwrap()).unwrap();
    for (name, index) in names.iter().zip(0..) {
        assert_eq!(program.meta(name).unwrap().outputs(), [ValueInfo::Scalar(Scalar::Int(index % 90))]);
    }
    for absent in ["", "m", "m900", "z"] {
        assert_fails(program.meta(absent), ErrorKind::NotFound, "has no method");
    }
}
