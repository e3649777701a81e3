//! What only moves data around a convolution takes no step of its own.

use pteron::{Options, Program, Tensor};
use pteron_builder::{ConvOptions, MethodBuilder, Spec, Var, args};
use pteron_testing::blocks::{enlarged, normalised, padded, shuffled};
use pteron_testing::choices::Choices;
use pteron_testing::compare::{compare, load, weights};

fn conv(x: Var<'_>, outputs: usize, kernel: usize) -> Var<'_> {
    let filter = weights(x.builder(), &mut Choices::new(&[], 0), &[outputs, x.shape()[1], kernel, kernel]);
    x.conv(filter, None, ConvOptions::default())
}

fn steps(shape: &[usize], body: impl for<'m> Fn(Var<'m>) -> Var<'m>) -> Vec<String> {
    let m = MethodBuilder::new("forward");
    compare(m.build([body(m.input(Spec::f32(shape)))]).unwrap(), &vec![vec![shape.to_vec()]; 2], "copies")
}

#[test]
fn a_narrow_pointwise_layer_between_planes_is_not_permuted() {
    let names = steps(&[2, 3, 9, 8], |x| {
        (conv(x, 6, 1) + weights(x.builder(), &mut Choices::new(&[], 2), &[6, 1, 1])).relu()
    });
    assert_eq!(names, ["aten::convolution.out", "clamp"]);
    assert_eq!(steps(&[2, 3, 9, 8], |x| conv(conv(x, 6, 1), 4, 3)), ["conv", "conv", "transpose"]);
}

#[test]
fn pads_norms_and_upsampling_stay_with_the_pixels() {
    let names = steps(&[1, 3, 14, 12], |x| {
        let rng = &mut Choices::new(&[], 1);
        let x = normalised(rng, conv(padded(x, 2, true), 16, 5), None).relu();
        let x = normalised(rng, conv(padded(x, 1, false), 24, 3), Some(4));
        conv(padded(enlarged(x), 1, true), 8, 3).mean(&[2, 3], false)
    });
    assert_eq!(names, ["conv", "group_norm", "conv", "group_norm", "conv", "mean"]);
}

#[test]
fn branches_write_into_their_concatenation_and_a_shuffle_folds_into_weights() {
    let names = steps(&[1, 3, 9, 8], |x| {
        let x = conv(x, 16, 3);
        let joined =
            x.builder().cat(&[conv(x.slice(1, 0, 6), 12, 1), conv(x.slice(1, 6, 16), 12, 1).relu()], 1);
        conv(shuffled(joined), 5, 1).mean(&[2, 3], false)
    });
    assert_eq!(
        Vec::from_iter(names.iter().filter(|name| *name != "concat")),
        ["conv", "conv", "conv", "conv", "mean"]
    );
}

#[test]
fn weighted_sums_of_takes_are_one_pass_for_each_axis() {
    let names = steps(&[2, 3, 40, 19], |x| {
        let (m, rng) = (x.builder(), &mut Choices::new(&[], 2));
        let table = |shape: &[usize], size: i64, tap: i64| {
            m.constant(
                &Vec::from_iter((0..shape[0] as i64).map(|at| (2 * at + tap - 1).clamp(0, size - 1))),
                shape,
            )
        };
        let across = [(); 4].map(|()| weights(m, rng, &[11]));
        let rows = (0..4).map(|y| {
            let terms = (0..4).map(|tap| {
                let indices = vec![None, None, Some(table(&[21, 1], 40, y)), Some(table(&[11], 19, tap))];
                m.call("aten::index.Tensor_out", args![x, indices], Spec::f32([2, 3, 21, 11]))
                    * across[tap as usize]
            });
            terms.reduce(|sum, term| sum + term).unwrap() * weights(m, rng, &[21, 1])
        });
        rows.reduce(|sum, term| sum + term).unwrap()
    });
    assert_eq!(names, ["interpolate"; 2]);
}

#[test]
fn indices_of_several_axes_are_one_take() {
    let names = steps(&[2, 7, 6], |x| {
        let m = x.builder();
        let indices = vec![
            None,
            Some(m.constant(&[0i64, 1, 2, -1, 5, 4], [2, 3, 1, 1])),
            Some(m.constant(&[5i64, 0, 1, 1], [2, 2])),
        ];
        m.call("aten::index.Tensor_out", args![x, indices], Spec::f32([2, 2, 3, 2, 2]))
    });
    assert_eq!(names.iter().filter(|name| *name != "move").collect::<Vec<_>>(), ["take"]);
}

#[test]
fn a_large_input_is_read_in_place_or_copied_alike() {
    const LEN: usize = 1 << 15;
    let m = MethodBuilder::new("forward");
    let (x, divisor) = (m.input(Spec::f32([LEN]).dynamic()), m.input(Spec::new(pteron::DType::I64, [1])));
    let picked = m.call("aten::index_select.out", args![x, 0i64, divisor], Spec::f32([1]));
    let mut method = load(
        &Program::from_bytes(m.build([x + picked, x.copy()]).unwrap()).unwrap(),
        &Options::new(),
        "lent",
    );
    for (round, len) in [LEN, LEN - 1, LEN, 5, LEN].into_iter().enumerate() {
        let mut numbers = Vec::from_iter((0..len).map(|at| (at + round) as f32));
        let inputs =
            |index| [Tensor::new(&numbers, [len]).unwrap().into(), Tensor::new(index, [1]).unwrap().into()];
        // A failed run must give the input's memory back too.
        assert!(method.run(&inputs(&[LEN as i64])).is_err());
        assert!(method.execute().unwrap_err().to_string().contains("input 0 of `forward` is not set"));
        let expected = Vec::from_iter(numbers.iter().map(|x| x + numbers[3]));
        inputs(&[3])
            .into_iter()
            .enumerate()
            .for_each(|(index, input)| method.set_input(index, input).unwrap());
        assert_eq!(method.execute().unwrap()[0].as_slice::<f32>().unwrap(), expected);
        let outputs = method.run(&inputs(&[3])).unwrap();
        numbers.fill(0.0);
        assert_eq!(outputs[0].as_slice::<f32>().unwrap(), expected);
        assert_eq!(outputs[1].as_slice::<f32>().unwrap()[1], 1.0 + round as f32);
    }
}

#[test]
fn linear_interpolation_between_takes_is_one_pass() {
    let names = steps(&[2, 3, 9], |x| {
        let m = x.builder();
        let [below, above] = [0, 1].map(|tap| {
            let table = m.constant(&Vec::from_iter((0..18i64).map(|at| (at / 2 + tap).min(8))), [18]);
            m.call("aten::index.Tensor_out", args![x, vec![None, None, Some(table)]], Spec::f32([2, 3, 18]))
        });
        below + (above - below) * weights(m, &mut Choices::new(&[], 0), &[18])
    });
    assert_eq!(names, ["interpolate"]);
}

#[test]
fn circular_padding_is_one_take() {
    fn assign<'m>(x: Var<'m>, axis: i64, start: i64, source: Var<'m>) -> Var<'m> {
        let (m, end) = (x.builder(), start + source.shape()[axis as usize] as i64);
        let copied = m.call("aten::copy.out", args![x.slice(axis, start, end), source, false], source.spec());
        m.call("aten::slice_scatter.out", args![x, copied, axis, start, end, 1i64], x.spec())
    }
    for axes in [&[2, 1][..], &[2], &[]] {
        let names = steps(&[2, 7, 6], |x| {
            let blank = x.builder().constant(&[1.5f32; 2 * 10 * 9], [2, 10, 9]);
            let mut padded = assign(blank, 2, 2, assign(blank.slice(2, 2, 8), 1, 2, x));
            for &axis in axes {
                let len = x.shape()[axis as usize] as i64;
                padded = assign(padded, axis, 0, padded.slice(axis, len, len + 2));
                padded = assign(padded, axis, len + 2, padded.slice(axis, 2, 3));
            }
            padded
        });
        assert!(axes.len() < 2 || names.iter().filter(|name| *name != "move").eq(["take"]), "{names:?}");
    }
}
