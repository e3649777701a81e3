//! Whole programs: random ones, and the operators that the graph leaves as calls.

use std::sync::Arc;

use pteron::{DType, Method, Options, Program, Scalar, Tensor, Value};
use pteron_builder::{MethodBuilder, Spec, Var, args};
use pteron_graph::Constant;
use pteron_testing::choices::Choices;
use pteron_testing::compare::{compare_with_reference, load};
use pteron_testing::{hostile_payloads, random_graphs};

use crate::graphs::{assert_alike, constant, copy};

pub fn program(body: impl for<'m> Fn(&'m MethodBuilder) -> Vec<Var<'m>>) -> Program {
    let m = MethodBuilder::new("forward");
    Program::from_bytes(m.build(body(&m)).unwrap()).unwrap()
}

pub fn on_gpu(seed: u64) -> Options {
    Options::new().target(Arc::new(crate::target(seed)))
}

pub fn longs(numbers: &[i64], shape: &[usize]) -> Constant {
    constant(numbers.iter().copied().map(Scalar::Int), DType::I64, shape)
}

pub fn floats(shape: &[usize]) -> Constant {
    let count = shape.iter().product();
    Constant::of_floats(&Choices::new(&[], count as u64).floats(count, 1.0), shape).unwrap()
}

pub fn values(inputs: &[Constant]) -> Vec<Value<'_>> {
    inputs
        .iter()
        .map(|own| Tensor::from_bytes(own.storage(), own.dtype(), own.shape()).unwrap().into())
        .collect()
}

pub fn call(method: &mut Method, inputs: &[Constant]) -> Result<Vec<Constant>, String> {
    method
        .run(&values(inputs))
        .map(|outputs| outputs.iter().map(copy).collect())
        .map_err(|error| error.to_string())
}

/// The name, the device and the dispatches of each step, and the bytes that it moved.
#[derive(Default)]
pub struct Steps(pub Vec<(String, &'static str, usize, usize)>);

impl pteron::Tracer for Steps {
    fn enter(&mut self, _: usize) {}

    fn exit(&mut self, event: &pteron::Event) {
        let work = event.device_work();
        let (dispatches, bytes) = work.map_or((0, 0), |work| (work.dispatches, work.moved_bytes));
        self.0.push((
            event.name().into(),
            work.and_then(|work| work.device).unwrap_or("cpu"),
            dispatches,
            bytes,
        ));
    }
}

pub fn steps(method: &mut Method, inputs: &[Constant]) -> Steps {
    let mut steps = Steps::default();
    method.run_traced(&values(inputs), &mut steps).unwrap();
    steps
}

/// Makes the calls on both, and holds results and errors to the CPU's. The first call must be wholly on the GPU, but for
/// arithmetic on sizes. Returns how many failed.
fn compare(program: &Program, calls: &[Vec<Constant>]) -> usize {
    let [mut cpu, mut gpu] = [Options::new(), on_gpu(0)].map(|options| load(program, &options, "calls"));
    let on_cpu = steps(&mut gpu, &calls[0]).0.into_iter().filter(|step| step.1 == "cpu").map(|step| step.0);
    assert_eq!(
        Vec::from_iter(on_cpu.filter(|name| name != "sizes" && !name.starts_with("executorch_prim::"))),
        [""; 0]
    );
    gpu.reset().unwrap();
    let fails =
        |(index, inputs): &(usize, &Vec<Constant>)| match (call(&mut gpu, inputs), call(&mut cpu, inputs)) {
            (Ok(found), Ok(expected)) => {
                assert_alike(&found, &expected, 1e-5, &format!("call {index}"));
                false
            }
            (found, expected) => {
                assert_eq!(found.err(), expected.err(), "call {index}");
                true
            }
        };
    calls.iter().enumerate().filter(fails).count()
}

#[test]
#[ignore = "it needs an adapter"]
fn random_programs_keep_their_results() {
    let fails = |&seed: &u64| {
        let label = format!("seed {seed}");
        let (pte, calls) = random_graphs::generate(Choices::new(&[], seed), &label);
        std::panic::catch_unwind(|| compare_with_reference(pte, &calls, &on_gpu(seed), &label)).is_err()
    };
    assert_eq!(Vec::from_iter(crate::seeds(12).filter(fails)), [0; 0], "these seeds fail");
}

#[test]
#[ignore = "it needs an adapter"]
fn hostile_payloads_give_a_result_or_an_error() {
    let exercise =
        |&seed: &u64| hostile_payloads::exercise_with(&mut Choices::new(&[], seed), &[on_gpu(seed)]) > 0;
    assert!(crate::seeds(60).filter(exercise).count() > 0);
}

#[test]
#[ignore = "it needs an adapter"]
fn sizes_that_vary_and_indices_out_of_range() {
    let program = program(|m| {
        let (ids, start) =
            (m.input(Spec::new(DType::I64, [6]).dynamic()), m.input(Spec::new(DType::I64, [1])));
        let (x, table) = (m.input(Spec::f32([9, 3])), m.constant(&floats(&[8, 3]).floats().unwrap(), [8, 3]));
        let (len, start, rows) = (ids.sym_size(0), start.item(), || Spec::f32([6, 3]).dynamic());
        let counted = m.call("aten::arange.start_out", args![start, start + len, 1i64], ids.spec());
        vec![
            m.call("aten::index.Tensor_out", args![x, [Some(counted)]], rows()),
            m.call("aten::index_select.out", args![x, 0i64, ids], rows()),
            m.call("aten::embedding.out", args![table, ids, -1i64, false, false], rows()),
            m.call("aten::slice_copy.Tensor_out", args![table, 0i64, start, start + len, 1i64], rows()),
            m.call("aten::select_copy.int_out", args![x, 0i64, start], Spec::f32([3])),
            m.call("aten::_log_softmax.out", args![x, 0i64, false], x.spec()),
        ]
    });
    let inputs =
        |ids: &[i64], start: i64| vec![longs(ids, &[ids.len()]), longs(&[start], &[1]), floats(&[9, 3])];
    let good = [inputs(&[7, 0, 3], 2), inputs(&[1; 6], -7), inputs(&[], 0)];
    let bad = [inputs(&[0, 8], 0), inputs(&[0, -1, 9], 0), inputs(&[1 << 40], 0), inputs(&[0; 3], 7)];
    assert_eq!(compare(&program, &[&good[..], &bad, &good].concat()), bad.len());
}

pub const CONTEXT: usize = 300;

/// One layer of a language model, as ExecuTorch's exporter writes its attention. It takes tokens and a position.
pub fn language_model() -> Program {
    program(|m| {
        let (tokens, start) =
            (m.input(Spec::new(DType::I64, [1, 280]).dynamic()), m.input(Spec::new(DType::I64, [1])));
        let table = m.constant(&floats(&[11, 8]).floats().unwrap(), [11, 8]);
        let x = m.call(
            "aten::embedding.out",
            args![table, tokens, -1i64, false, false],
            Spec::f32([1, 280, 8]).dynamic(),
        );
        let (heads, start) = (
            x.view([1.into(), pteron_builder::Dim::from(tokens.sym_size(1)), 2.into(), 4.into()]),
            start.item(),
        );
        let [keys, values] = [heads.tanh(), heads.relu()].map(|new| {
            let cache = m.zeroed_state(Spec::f32([1, CONTEXT, 2, 4]));
            m.call("llama::update_cache.out", args![new, cache, start], Spec::f32([1]));
            cache
        });
        vec![m.call(
            "llama::custom_sdpa.out",
            args![heads, keys, values, start, (), 0.0, true, ()],
            heads.spec(),
        )]
    })
}

pub fn tokens(ids: &[i64], start: i64) -> Vec<Constant> {
    vec![longs(ids, &[1, ids.len()]), longs(&[start], &[1])]
}

#[test]
#[ignore = "it needs an adapter"]
fn a_cache_is_filled_and_read_and_a_refused_call_leaves_it_as_it_was() {
    let long = Vec::from_iter((0..270).map(|at| at * 7 % 11));
    let calls = [
        tokens(&[1, 2, 3], 0),
        tokens(&[4], 3),
        tokens(&[5, 11], 0),
        tokens(&long, 4),
        tokens(&[6; 30], 274),
        tokens(&[6], -1),
        tokens(&[7], 274),
    ];
    assert_eq!(compare(&language_model(), &calls), 3);
}

#[test]
#[ignore = "it needs an adapter"]
fn index_put_updates_a_cache_in_place() {
    let program = program(|m| {
        let (positions, new) = (m.input(Spec::new(DType::I64, [3])), m.input(Spec::f32([2, 3, 5])));
        let cache = m.zeroed_state(Spec::f32([2, 7, 5]));
        let before = cache.relu();
        cache.assign(m.call(
            "aten::index_put.out",
            args![cache, [None, Some(positions)], new, false],
            cache.spec(),
        ));
        vec![before, cache.tanh()]
    });
    let calls =
        [[0, 1, 2], [6, -2, 6], [3, 7, 0]].map(|positions| vec![longs(&positions, &[3]), floats(&[2, 3, 5])]);
    assert_eq!(compare(&program, &calls), 1);
}

#[test]
#[ignore = "it needs an adapter"]
fn positions_are_checked_once_for_each_length_of_cache() {
    let program = program(|m| {
        let (positions, new) = (m.input(Spec::new(DType::I64, [3])), m.input(Spec::f32([2, 3, 5])));
        let put = |length: usize| {
            let cache = m.input(Spec::f32([2, length, 5]));
            m.call("aten::index_put.out", args![cache, [None, Some(positions)], new, false], cache.spec())
        };
        [7, 7, 4].map(put).into()
    });
    let calls = [[0, 1, 2], [3, 5, 0], [3, 7, 0]].map(|positions| {
        let tensors = [3, 7, 7, 4].map(|length| floats(&[2, length, 5]));
        [&[longs(&positions, &[3])], &tensors[..]].concat()
    });
    assert_eq!(compare(&program, &calls), 2);
    let steps = steps(&mut program.method_with("forward", &on_gpu(0)).unwrap(), &calls[0]);
    assert_eq!(steps.0.iter().filter(|step| step.0 == "check_indices").count(), 2);
}
