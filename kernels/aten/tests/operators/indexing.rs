//! Indexing and data movement against naive references.

use pteron_builder::{Spec, args};
use pteron_runtime::DType::{self, *};
use pteron_testing::rng::Rng;

use crate::array::{Array, indices};
use crate::harness::run;

/// A tensor of any element width, with at least one axis and one element.
fn source(rng: &mut Rng) -> (Array, Vec<usize>, DType) {
    let most = if rng.chance(0.05) { 14 } else { 5 };
    let shape: Vec<usize> = (0..rng.between(1, 4)).map(|_| rng.between(most / 4, most)).collect();
    let dtype = rng.pick(&[I8, F16, F32, I64]);
    (Array::random(rng, dtype, &shape), shape, dtype)
}

fn with(items: &[usize], axis: usize, item: usize) -> Vec<usize> {
    [&items[..axis], &[item], &items[axis + 1..]].concat()
}

fn positions(rng: &mut Rng, shape: &[usize], size: usize) -> Array {
    Array::from_fn(I64, shape, |_| rng.between(0, size - 1) as f64).shuffled(rng)
}

#[test]
fn advanced_indexing_reads_and_writes_as_numpy_does() {
    for seed in 0..200 {
        let rng = &mut Rng::new(seed);
        let ((x, shape, dtype), common) = (source(rng), [rng.between(1, 3), rng.between(0, 3)]);
        let mut indexed = rng.permutation(shape.len())[..rng.between(1, shape.len())].to_vec();
        indexed.sort_unstable();
        let mut list = vec![None; indexed[indexed.len() - 1] + 1];
        for (number, &axis) in indexed.iter().enumerate() {
            let mut index = positions(rng, &common[usize::from(number > 0)..], shape[axis]);
            index.values.iter_mut().for_each(|i| *i -= rng.pick(&[0.0, shape[axis] as f64]));
            list[axis] = Some(index);
        }
        let free: Vec<usize> = (0..shape.len()).filter(|axis| !indexed.contains(axis)).collect();
        let at = if list.len() - indexed[0] == indexed.len() { indexed[0] } else { 0 };
        let mut picked: Vec<usize> = free.iter().map(|&axis| shape[axis]).collect();
        picked.splice(at..at, common);
        let origin = |index: &[usize]| {
            let mut rest = index[..at].iter().chain(&index[at + 2..]);
            Vec::from_iter((0..shape.len()).map(|axis| match list.get(axis) {
                Some(Some(array)) => array.at(&index[at..at + 2]).rem_euclid(shape[axis] as f64) as usize,
                _ => *rest.next().unwrap(),
            }))
        };
        check!(
            "aten::index.Tensor_out"(x, list)
                == Array::from_fn(dtype, &picked, |i| x.at(&origin(i))).shuffled(rng)
        );

        let (skipped, accumulate) = (rng.between(0, 2), rng.chance(0.5));
        let (values, mut expected) = (Array::random(rng, dtype, &picked[skipped..]), x.values.clone());
        for index in indices(&picked) {
            let target = &mut expected[x.position(&origin(&index))];
            *target = values.at(&index) + if accumulate { *target } else { 0.0 };
        }
        check!(
            "aten::index_put.out"(x, list, values, accumulate)
                == Array::new(dtype, &shape, expected).shuffled(rng)
        );
    }
}

#[test]
fn masks_pick_in_row_major_order() {
    for seed in 0..50 {
        let rng = &mut Rng::new(seed);
        let (x, shape, dtype) = source(rng);
        let mask = Array::random(rng, Bool, &shape);
        let set: Vec<Vec<usize>> = indices(&shape).filter(|index| mask.at(index) != 0.0).collect();
        let picked = Array::new(dtype, [set.len()], set.iter().map(|index| x.at(index)));
        check!("aten::masked_select.out"(x, mask) == picked);
        check!("aten::index.Tensor_out"(x, vec![Some(mask.clone())]) == picked);
        check!(
            "aten::nonzero.out"(mask)
                == Array::from_fn(I64, &[set.len(), shape.len()], |i| set[i[0]][i[1]] as f64)
        );
    }
}

#[test]
fn gathers_and_scatters_follow_one_axis() {
    for seed in 0..100 {
        let rng = &mut Rng::new(seed);
        let (x, shape, dtype) = source(rng);
        // Long rows of indices along the last axis take a path of their own.
        let (axis, len) = match seed % 4 {
            0 => (shape.len() - 1, rng.between(16, 18)),
            _ => (rng.between(0, shape.len() - 1), rng.between(1, 6)),
        };
        let line = positions(rng, &[len], shape[axis]);
        let selected = |i: &[usize]| x.at(&with(i, axis, line.values[i[axis]] as usize));
        let expected = Array::from_fn(dtype, &with(&shape, axis, len), selected).shuffled(rng);
        check!("aten::index_select.out"(x, axis, line) == expected);

        let smaller = with(&Vec::from_iter(shape.iter().map(|&size| rng.between(1, size))), axis, len);
        let (index, values) =
            (positions(rng, &smaller, shape[axis]), Array::random(rng, dtype, &with(&shape, axis, len)));
        let target = |i: &[usize]| x.position(&with(i, axis, index.at(i) as usize));
        let expected = Array::from_fn(dtype, &smaller, |i| x.values[target(i)]).shuffled(rng);
        check!("aten::gather.out"(x, axis, index, false) == expected);

        let (mut written, mut summed) = (x.values.clone(), x.values.clone());
        for i in indices(&smaller) {
            written[target(&i)] = values.at(&i);
            summed[target(&i)] += values.at(&i);
        }
        check!(
            "aten::scatter.src_out"(x, axis, index, values)
                == Array::new(dtype, &shape, written).shuffled(rng)
        );
        check!(
            "aten::scatter_add.out"(x, axis, index, values)
                == Array::new(dtype, &shape, summed).shuffled(rng)
        );
    }
}

#[test]
fn copies_move_elements_between_any_layouts() {
    for seed in 0..100 {
        let rng = &mut Rng::new(seed);
        let (x, shape, dtype) = source(rng);
        let (axis, step, order) =
            (rng.between(0, shape.len() - 1), rng.between(1, 3), rng.permutation(shape.len()));
        let (size, other) = (shape[axis], Array::random(rng, dtype, &with(&shape, axis, step)));
        let mut along = |len, element: &dyn Fn(&[usize], usize) -> f64| {
            Array::from_fn(dtype, &with(&shape, axis, len), |i| element(i, i[axis])).shuffled(rng)
        };
        let from = |i: &[usize], position| x.at(&with(i, axis, position));
        check!(
            "aten::slice_copy.Tensor_out"(x, axis, 1, i64::MAX, step)
                == along((size - 1).div_ceil(step), &|i, p| from(i, 1 + p * step))
        );
        check!("aten::flip.out"(x, vec![axis]) == along(size, &|i, p| from(i, size - 1 - p)));
        check!("aten::roll.out"(x, [-1], vec![axis]) == along(size, &|i, p| from(i, (p + 1) % size)));
        check!(
            "aten::repeat.out"(x, with(&vec![1; shape.len()], axis, step))
                == along(size * step, &|i, p| from(i, p % size))
        );
        let joined =
            along(size + step, &|i, p| if p < size { x.at(i) } else { other.at(&with(i, axis, p - size)) });
        check!("aten::cat.out"(vec![Some(x.clone()), Some(other.clone())], axis) == joined);
        let (last, fewer) =
            (along(1, &|i, _| from(i, size - 1)), [&shape[..axis], &shape[axis + 1..]].concat());
        check!("aten::select_copy.int_out"(x, axis, -1) == Array::new(dtype, fewer, last.values));
        let padding = [vec![0; 2 * (shape.len() - 1 - axis)], vec![2, -1i64]].concat();
        check!(
            "aten::constant_pad_nd.out"(x, padding, 7)
                == along(size + 1, &|i, p| if p < 2 { 7.0 } else { from(i, p - 2) })
        );

        let back = |i: &[usize]| {
            Vec::from_iter((0..i.len()).map(|a| i[order.iter().position(|&o| o == a).unwrap()]))
        };
        let sizes: Vec<usize> = order.iter().map(|&axis| shape[axis]).collect();
        check!(
            "aten::permute_copy.out"(x, order)
                == Array::from_fn(dtype, &sizes, |i| x.at(&back(i))).shuffled(rng)
        );
        check!("aten::view_copy.out"(x, sizes) == Array::new(dtype, &sizes, x.values.clone()).shuffled(rng));
    }
}

#[test]
fn bags_skip_padding_and_may_be_empty() {
    let (table, members) = (Array::f32([3, 2], [1, 8, 3, 4, 50, 60]), Array::new(I64, [4], [0, 1, 2, 1]));
    let (offsets, extra) = (Array::new(I64, [3], [0, 3, 3]), Array::new(I64, [0], [0; 0]));
    for (mode, expected) in [(0, [4, 12, 0, 0, 3, 4]), (1, [2, 6, 0, 0, 3, 4]), (2, [3, 8, 0, 0, 3, 4])] {
        let expected = Array::f32([3, 2], expected);
        check!(
            "aten::_embedding_bag.out"(table, members, offsets, false, mode, false, (), false, 2) == expected,
            extra,
            extra,
            extra
        );
    }
    // PyTorch divides the last bag by the count up to the end of the indices, wherever the last offset is.
    let (offsets, expected) = (Array::new(I64, [2], [0, 2]), Array::f32([1, 2], [1, 3]));
    check!(
        "aten::_embedding_bag.out"(table, members, offsets, false, 1, false, (), true, -1) == expected,
        extra,
        extra,
        extra
    );
}

#[test]
fn a_dynamic_carry_takes_the_shape_of_what_is_copied_in() {
    let results = run(|m| {
        let carry = m.zeroed_state(Spec::f32([4]).dynamic());
        m.call_raw("aten::copy_", args![carry, m.constant(&[5.0f32], [1]), false, carry]);
        vec![carry.copy()]
    });
    assert_eq!(results.unwrap()[0].values, [5.0]);
}
