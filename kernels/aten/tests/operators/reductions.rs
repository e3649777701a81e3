//! Reductions, scans and sorts against naive references.

use pteron_runtime::DType::*;
use pteron_testing::rng::Rng;

use crate::array::{Array, indices};
use crate::elementwise::random_shape;

/// For each index of `shape` with `axes` set to 1, the elements along those axes.
fn groups(x: &Array, axes: &[usize]) -> (Vec<usize>, Vec<Vec<f64>>) {
    let kept: Vec<usize> =
        (0..x.shape().len()).map(|a| if axes.contains(&a) { 1 } else { x.shape()[a] }).collect();
    let frame = Array::from_fn(F64, &kept, |_| 0.0);
    let mut groups = vec![Vec::new(); frame.values.len()];
    indices(x.shape()).for_each(|index| groups[frame.position(&index)].push(x.at(&index)));
    (kept, groups)
}

#[test]
fn any_set_of_axes_is_reduced() {
    for seed in 0..200 {
        let rng = &mut Rng::new(seed);
        let (shape, dtype, keep) = (random_shape(rng), rng.pick(&[I32, F16, F32, F32, F64]), rng.chance(0.5));
        let (x, rank) = (Array::random(rng, dtype, &shape), shape.len());
        let axes = rng.permutation(rank)[..rng.between(rank.min(1), rank)].to_vec();
        let dims: Vec<i64> = axes.iter().map(|&axis| axis as i64 - rng.pick(&[0, rank as i64])).collect();
        let (kept, groups) = groups(&x, &axes);
        let left: Vec<usize> = (0..rank).filter(|a| keep || !axes.contains(a)).map(|a| kept[a]).collect();
        let mut each = |dtype, reduce: &dyn Fn(&[f64]) -> f64| {
            Array::new(dtype, &left, groups.iter().map(|group| reduce(group))).shuffled(rng)
        };
        let mean = |group: &[f64]| group.iter().sum::<f64>() / group.len() as f64;
        check!("aten::sum.IntList_out"(x, dims, keep, ()) == each(dtype, &|group| group.iter().sum()));
        check!(
            "aten::any.dims_out"(x, dims, keep) == each(Bool, &|group| group.iter().map(|x| x.abs()).sum())
        );
        if !shape.contains(&0) {
            check!(
                "aten::amax.out"(x, dims, keep)
                    == each(dtype, &|group| group.iter().copied().fold(-9.0, f64::max))
            );
        }
        if dtype.is_float() {
            let variance = |group: &[f64]| {
                let centre = mean(group);
                group.iter().map(|x| (x - centre).powi(2)).sum::<f64>() / (group.len() as f64 - 1.0).max(0.0)
            };
            check!("aten::mean.out"(x, dims, keep, ()) == each(dtype, &mean));
            check!(
                "aten::var_mean.correction_out"(x, dims, (), keep) == each(dtype, &variance),
                each(dtype, &mean)
            );
        }
    }
}

#[test]
fn any_axis_is_scanned_and_sorted() {
    for seed in 0..100 {
        let rng = &mut Rng::new(seed);
        let (shape, dtype) = (random_shape(rng), rng.pick(&[I8, I64, BF16, F32, F64]));
        if shape.is_empty() || shape.contains(&0) {
            continue;
        }
        let (x, axis) = (Array::random(rng, dtype, &shape), rng.between(0, shape.len() - 1));
        let ((kept, lines), k) = (groups(&x, &[axis]), rng.between(0, shape[axis]));
        let frame = Array::from_fn(F64, &kept, |_| 0.0);
        let orders: Vec<Vec<usize>> = Vec::from_iter(lines.iter().map(|line| {
            let mut order: Vec<usize> = (0..line.len()).collect();
            order.sort_by(|&a, &b| line[b].partial_cmp(&line[a]).unwrap());
            order
        }));
        let mut along = |dtype, len, element: &dyn Fn(usize, usize) -> f64| {
            let shape = [&shape[..axis], &[len], &shape[axis + 1..]].concat();
            Array::from_fn(dtype, &shape, |i| element(frame.position(i), i[axis])).shuffled(rng)
        };
        let (value, place) =
            (|l: usize, i: usize| lines[l][orders[l][i]], |l: usize, i: usize| orders[l][i] as f64);
        check!(
            "aten::cumsum.out"(x, axis, ()) == along(dtype, shape[axis], &|l, i| lines[l][..=i].iter().sum())
        );
        let last_best = |l: usize, i: usize| {
            (0..=i).max_by(|&a, &b| lines[l][a].partial_cmp(&lines[l][b]).unwrap()).unwrap()
        };
        check!(
            "aten::cummax.out"(x, axis) == along(dtype, shape[axis], &|l, i| lines[l][last_best(l, i)]),
            along(I64, shape[axis], &|l, i| last_best(l, i) as f64)
        );
        check!(
            "aten::sort.values"(x, axis, true) == along(dtype, shape[axis], &value),
            along(I64, shape[axis], &place)
        );
        check!("aten::topk.values"(x, k, axis, true, true) == along(dtype, k, &value), along(I64, k, &place));
        check!("aten::max.dim_max"(x, axis, true) == along(dtype, 1, &value), along(I64, 1, &place));
    }
}

#[test]
fn nan_is_the_largest_and_the_smallest() {
    let x = Array::f32([4], [1.0, f64::NAN, 3.0, f64::NAN]);
    let (nan, second) = (Array::f32([], [f64::NAN]), Array::new(I64, [], [1]));
    check!("aten::min.dim_min"(x, 0, false) == nan, second);
    check!("aten::max.dim_max"(x, 0, false) == nan, second);
    check!("aten::median.dim_values"(x, 0, false) == nan, second);
    let sorted = Array::f32([4], [1.0, 3.0, f64::NAN, f64::NAN]);
    check!("aten::sort.values"(x, 0, false) == sorted, Array::new(I64, [4], [0, 2, 1, 3]));
}

#[test]
fn half_precision_is_summed_in_a_wider_type() {
    let ones = Array::new(BF16, [4096], vec![1; 4096]);
    check!("aten::sum.IntList_out"(ones, (), false, ()) == Array::new(BF16, [], [4096]));
}

#[test]
fn the_best_few_of_a_long_row_are_found_in_any_order() {
    let rng = &mut Rng::new(5);
    for round in 0..60 {
        let (len, k, largest) = (rng.between(300, 1500), rng.between(1, 40), rng.chance(0.5));
        let mut row =
            Vec::from_iter((0..len).map(|at| [rng.between(0, 200), at / 2, len - at][round % 3] as f64));
        row[rng.between(0, len - 1)] = if round % 4 == 0 { f64::NAN } else { 7.0 };
        let mut order = Vec::from_iter(0..len);
        order.sort_by(|&a, &b| if largest { row[b].total_cmp(&row[a]) } else { row[a].total_cmp(&row[b]) });
        let values = Array::f32([k], order[..k].iter().map(|&at| row[at]));
        let places = Array::new(I64, [k], order[..k].iter().map(|&at| at as f64));
        check!("aten::topk.values"(Array::f32([len], row), k, 0, largest, true) == values, places);
    }
}

#[test]
fn long_axes_of_floats_are_reduced_and_scanned_where_they_lie() {
    for (shape, axis) in [([2, 37, 600], 1), ([3, 2, 37], 2), ([37, 2, 3], 0)] {
        let x = Array::from_fn(F32, &shape, |i| match (i[0] * 5 + i[1] * 3 + i[2]) % 401 {
            7 => f64::NAN,
            number => [2.0, -0.5, 1.0, 4.0, 0.25][number % 5],
        });
        let (kept, lines) = groups(&x, &[axis]);
        let each =
            |reduce: &dyn Fn(&[f64]) -> f64| Array::new(F32, &kept, lines.iter().map(|line| reduce(line)));
        let least =
            |line: &[f64]| line.iter().fold(9.0, |least, &x| if x < least || x.is_nan() { x } else { least });
        let products = each(&|line| line.iter().product());
        check!("aten::prod.int_out"(x, axis, true, ()) == products);
        check!("aten::amin.out"(x, [axis as i64], true) == each(&least));
        let running = |i: &[usize]| lines[products.position(i)][..=i[axis]].iter().product();
        check!("aten::cumprod.out"(x, axis, ()) == Array::from_fn(F32, &shape, running));
    }
}
