//! Holds what kernels declare to what they do.

use pteron_builder::Spec;
use pteron_runtime::DType::{self, *};
use pteron_runtime::{Context, DimOrder, Kernel, Result, Tensor, TensorMut, kernel};

use super::arguments::Argument;
use super::{Call, search};
use crate::array::Array;
use crate::harness::options;

/// Says which declaration these valid calls belie, if any.
pub(super) fn fault(kernel: &Kernel, calls: &[Call]) -> Option<String> {
    let draws = calls.iter().any(|call| draws(kernel, call));
    if draws != kernel.is_random() {
        return Some(format!("is declared random: {}, but draws: {draws}", kernel.is_random()));
    }
    let seeing =
        calls.iter().find(|call| kernel.is_blind_to_zero_signs() && sees_zero_signs(kernel, call))?;
    Some(format!("tells the zeros apart in {:?}", seeing.args))
}

/// A snapshot's bytes start with the number of draws.
fn draws(kernel: &Kernel, call: &Call) -> bool {
    let mut method = call.load(kernel).unwrap();
    method.run(&[]).unwrap();
    method.snapshot().unwrap().to_bytes().unwrap()[..8] != [0; 8]
}

fn negative_zeros(dtype: DType) -> Option<i64> {
    let word: u64 = match dtype {
        F16 | BF16 | Complex32 => 0x8000_8000_8000_8000,
        F32 | Complex64 => 0x8000_0000_8000_0000,
        F64 | Complex128 => 1 << 63,
        _ => return None,
    };
    Some(word as i64)
}

fn sees_zero_signs(kernel: &Kernel, call: &Call) -> bool {
    let results = |position: usize, word: i64| {
        let mut call = call.clone();
        if let Argument::Input(_, words) = &mut call.args[position] {
            words[0] = word;
        }
        let mut method = call.load(kernel).unwrap();
        let outs = method.run(&[]).ok()?;
        Some(Vec::from_iter(outs.iter().map(|out| out.as_tensor().unwrap().bytes().to_vec())))
    };
    call.args.iter().enumerate().any(|(position, arg)| match arg {
        Argument::Input(spec, _) => {
            negative_zeros(spec.dtype).is_some_and(|word| results(position, word) != results(position, 0))
        }
        _ => false,
    })
}

fn standard(name: &str) -> Kernel {
    *options().registry.kernel(name).unwrap()
}

#[test]
fn the_search_finds_false_declarations() {
    fn secretly_random(cx: &mut Context, _: Tensor, _: TensorMut) -> Result<()> {
        cx.next_seed();
        Ok(())
    }
    for (kernel, expected) in [
        (kernel!("test::quiet.out", secretly_random), "random: false, but draws: true"),
        (standard("aten::neg.out").random(), "random: true, but draws: false"),
        (standard("aten::neg.out").blind_to_zero_signs(), "tells the zeros apart"),
    ] {
        let fault = search(&kernel, 0, 100).unwrap();
        assert!(fault.contains(expected), "{fault}");
    }
}

#[test]
fn cost_does_not_follow_names() {
    for name in ["cummax.out", "upsample_linear1d.out", "max_pool2d_with_indices_backward.grad_input"] {
        assert!(!standard(&format!("aten::{name}")).is_costly(), "{name}");
    }
    for name in ["mm.out", "_embedding_bag.out", "index_put.out", "_upsample_bilinear2d_aa.out"] {
        assert!(standard(&format!("aten::{name}")).is_costly(), "{name}");
    }
}

#[test]
fn kernels_that_see_layouts_say_so() {
    let [plain, last] = [DimOrder::CONTIGUOUS, DimOrder::CHANNELS_LAST].map(|order| {
        let mut x = Array::from_fn(F32, &[1, 4, 1, 70], |index| (100 * index[1] + index[3]) as f64);
        x.spec.dim_order = order;
        let out = Spec::f32([1, 4, 1, 140]);
        [
            call!("aten::as_strided_copy.out"(x, [2], [1], ()) -> Spec::f32([2])),
            call!("aten::upsample_nearest2d.out"(x, [1, 140], (), 2.01) -> out),
            call!("aten::_upsample_nearest_exact2d.out"(x, [1, 140], (), 2.01) -> out),
        ]
        .map(|result| result.unwrap()[0].values.clone())
    });
    let names = ["as_strided_copy", "upsample_nearest2d", "_upsample_nearest_exact2d"];
    for ((name, plain), last) in names.iter().zip(plain).zip(last) {
        assert_eq!(standard(&format!("aten::{name}.out")).is_layout_dependent(), plain != last, "{name}");
    }
}
