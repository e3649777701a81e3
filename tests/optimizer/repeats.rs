//! A decoder does not repeat work on an input that has not changed, nor read the part of a cache that its mask hides.

use pteron::{DType, Event, Limits, Method, Options, Program, Tensor, Tracer, Value};
use pteron_builder::{MethodBuilder, Spec, Var, args};
use pteron_testing::choices::Choices;
use pteron_testing::compare::{load, weights};

#[derive(Default)]
struct Work {
    flops: u64,
    names: Vec<String>,
}

impl Tracer for Work {
    fn enter(&mut self, _: usize) {}

    fn exit(&mut self, event: &Event) {
        self.flops += event.flops();
        self.names.push(event.name().into());
    }
}

/// Both paths of one program, which must agree in every call.
struct Both([Method; 2]);

impl Both {
    fn new(pte: Vec<u8>, options: Options) -> Self {
        let program = Program::from_bytes(pte).unwrap();
        Self([Options::new().optimize(false), options].map(|options| load(&program, &options, "repeats")))
    }

    /// What the optimised path did, unless both failed.
    fn run(&mut self, inputs: &[Value]) -> Option<Work> {
        let mut work = Work::default();
        let [plain, fast] = self.0.each_mut().map(|method| {
            work = Work::default();
            Some(method.run_traced(inputs, &mut work).ok()?[0].as_slice::<f32>().unwrap().to_vec())
        });
        assert_eq!(plain.as_ref().map(Vec::len), fast.as_ref().map(Vec::len));
        for (plain, fast) in plain?.into_iter().zip(fast?) {
            assert!(
                (plain - fast).abs() < 1e-4 || plain == fast || plain.is_nan() && fast.is_nan(),
                "{fast} is not {plain}"
            );
        }
        Some(work)
    }
}

/// A row of a table, compared with each row of a projected source.
fn decoder() -> Vec<u8> {
    let (m, rng) = (MethodBuilder::new("forward"), &mut Choices::new(&[], 0));
    let (token, source) = (m.input(Spec::new(DType::I64, [1])), m.input(Spec::f32([300, 64]).dynamic()));
    let query = weights(&m, rng, &[4, 64]).embedding(token);
    let keys = source.linear(weights(&m, rng, &[64, 64]), None).tanh();
    m.build([(keys * query).sum(&[1], false)]).unwrap()
}

fn decode(both: &mut Both, token: i64, source: &[f32]) -> Option<u64> {
    let shape = [source.len() / 64, 64];
    Some(
        both.run(&[Tensor::new(&[token], [1]).unwrap().into(), Tensor::new(source, shape).unwrap().into()])?
            .flops,
    )
}

#[test]
fn a_projection_is_kept_while_its_input_has_the_same_bytes() {
    let (both, mut source) =
        (&mut Both::new(decoder(), Options::new()), Choices::new(&[], 1).floats(300 * 64, 1.0));
    let full = decode(both, 0, &source).unwrap();
    assert!(decode(both, 1, &source).unwrap() < full / 10);
    assert_eq!(decode(both, 1, &source), Some(full), "a benchmark's repeated call times the whole model");
    source[300 * 64 - 1] += 0.5;
    assert_eq!(decode(both, 2, &source), Some(full));
    assert!(decode(both, 3, &source[..150 * 64]).unwrap() > full / 3);
    assert!(decode(both, 0, &source[..150 * 64]).unwrap() < full / 10);
    // This run has seen the new source, but fails before it has projected it.
    assert_eq!(decode(both, 4, &source), None);
    assert_eq!(decode(both, 0, &source), Some(full));
}

#[test]
fn nothing_is_kept_where_memory_is_short() {
    let mut limits = Limits::default();
    limits.max_memory = 500 << 10;
    let (both, source) =
        (&mut Both::new(decoder(), Options::new().threads(1).limits(limits)), [0.25; 300 * 64]);
    assert_eq!(decode(both, 0, &source).unwrap(), decode(both, 1, &source).unwrap());
}

const SLOTS: usize = 40;

/// Attention of four heads over a cache of two, as Transformers exports it.
fn cached_attention() -> Vec<u8> {
    let m = MethodBuilder::new("forward");
    let [queries, news] = [4, 4].map(|heads| m.input(Spec::f32([1, heads, 1, 8])));
    let (position, mask) = (m.input(Spec::new(DType::I64, [1])), m.input(Spec::f32([1, 1, 1, SLOTS])));
    let [keys, values] = [0, 2].map(|first| {
        let cache = m.state(&[0.0f32; 2 * SLOTS * 8], [1, 2, SLOTS, 8]);
        let indices = vec![None, None, Some(position)];
        let filled = m.call(
            "aten::index_put.out",
            args![cache, indices, news.slice(1, first, first + 2), false],
            cache.spec(),
        );
        (cache, filled)
    });
    fn repeated(x: Var<'_>) -> Var<'_> {
        x.view_copy([1, 2, 1, SLOTS, 8]).expand(&[1, 2, 2, SLOTS, 8]).view_copy([1, 4, SLOTS, 8])
    }
    let product = |a, b| {
        let [a, b] = [a, b].map(|x| Var::view_copy(x, x.shape()[1..].to_vec()));
        let product = a.matmul(b);
        product.view_copy([&[1], &product.shape()[..]].concat())
    };
    let scores = product(queries, repeated(keys.1).transpose(2, 3)) * 0.3 + mask;
    let y = product(scores.softmax(-1), repeated(values.1));
    [keys, values].into_iter().for_each(|(cache, filled)| cache.assign(filled));
    m.build([y]).unwrap()
}

/// Writes at `position`, with `odd` in one of the new numbers, and attends to the first `seen` slots.
fn attend(both: &mut Both, position: i64, seen: usize, odd: Option<(usize, f32)>) -> Option<Work> {
    let [queries, mut news] =
        [1, 2].map(|seed| Choices::new(&[], seed + 2 * position as u64).floats(32, 1.0));
    odd.inspect(|&(at, number)| news[at] = number);
    let (mask, position) =
        (Vec::from_iter((0..SLOTS).map(|slot| if slot < seen { 0.0 } else { f32::MIN })), [position]);
    let [queries, news] = [&queries, &news].map(|x| Tensor::new(x, [1, 4, 1, 8]).unwrap());
    both.run(
        &[queries, news, Tensor::new(&position, [1]).unwrap(), Tensor::new(&mask, [1, 1, 1, SLOTS]).unwrap()]
            .map(Value::from),
    )
}

#[test]
fn a_cache_is_updated_in_place_and_its_heads_are_not_repeated() {
    let both = &mut Both::new(cached_attention(), Options::new());
    for position in 0..SLOTS {
        let mut names = attend(both, position as i64, position + 1, None).unwrap().names;
        names.retain(|name| name != "move");
        assert_eq!(names, ["aten::index_put_", "aten::index_put_", "attention"]);
    }
    // With every slot hidden, all weigh the same.
    attend(both, 3, 0, None).unwrap();
}

#[test]
fn a_hidden_number_that_is_not_finite_still_spoils_the_result() {
    for odd in [(1, f32::NAN), (1, f32::INFINITY), (17, f32::NAN), (17, f32::NEG_INFINITY)] {
        let both = &mut Both::new(cached_attention(), Options::new());
        attend(both, 0, 1, None).unwrap();
        attend(both, 30, 1, Some(odd)).unwrap();
        attend(both, 1, 2, None).unwrap();
        let snapshots = both.0.each_mut().map(|method| method.snapshot().unwrap());
        both.0.iter_mut().for_each(|method| method.reset().unwrap());
        attend(both, 0, 1, None).unwrap();
        both.0.iter_mut().zip(&snapshots).for_each(|(method, snapshot)| method.restore(snapshot).unwrap());
        attend(both, 2, 3, None).unwrap();
    }
}

#[test]
fn a_position_past_the_cache_is_refused_and_spoils_nothing() {
    let both = &mut Both::new(cached_attention(), Options::new());
    attend(both, 0, 1, None).unwrap();
    assert!(attend(both, SLOTS as i64, 2, None).is_none());
    attend(both, 1, 2, None).unwrap();
}
