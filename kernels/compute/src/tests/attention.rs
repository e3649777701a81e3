use super::*;
use crate::{Attention, AttentionInputs, Strided};

fn reference(shape: &Attention, inputs: &AttentionInputs<'_>, [batch, head, query]: [usize; 3]) -> Vec<f64> {
    let at = |array: &Strided<'_, 4>, index| f64::from(array.data[offset(index, array.strides)]);
    let kv_head = head / (shape.heads / shape.kv_heads);
    let score = |key| {
        let term = |i| at(&inputs.query, [batch, head, query, i]) * at(&inputs.key, [batch, kv_head, key, i]);
        let mask = inputs.mask.map_or(0.0, |mask| at(&mask, [batch, head, query, key]));
        let score = (0..shape.depth).map(term).sum::<f64>() * f64::from(shape.scale);
        if shape.mask_replaces && mask != 0.0 { mask } else { score + mask }
    };
    let scores: Vec<f64> = (0..shape.causal.map_or(shape.keys, |offset| shape.keys.min(query + offset + 1)))
        .map(score)
        .collect();
    let max = scores.iter().fold(f64::NEG_INFINITY, |max, score| score.max(max));
    if scores.iter().all(|&score| score == f64::NEG_INFINITY) && shape.zero_masked_rows {
        return vec![0.0; shape.value_depth];
    }
    let weights: Vec<f64> = scores.iter().map(|score| (score - max).exp()).collect();
    let total: f64 = weights.iter().sum();
    let output = |i| {
        weights
            .iter()
            .enumerate()
            .map(|(key, weight)| weight / total * at(&inputs.value, [batch, kv_head, key, i]))
            .sum()
    };
    (0..shape.value_depth).map(output).collect()
}

#[test]
fn attention_matches_its_formula() {
    let random = &mut Random(14);
    for case in 0..200 {
        let (batch, kv_heads) = if case < 4 { (1, 1) } else { (random.pick(&[1, 2]), random.pick(&[1, 2])) };
        let [queries, keys] = if case < 4 {
            [130, 600]
        } else {
            [random.pick(&[0, 1, 1, 3, 7, 50]), random.pick(&[0, 1, 5, 16, 33, 70])]
        };
        let (heads, depth, value_depth) =
            (kv_heads * random.pick(&[1, 3]), random.pick(&[1, 8, 37]), random.pick(&[3, 32, 131]));
        let shape = Attention {
            batch,
            heads,
            kv_heads,
            queries,
            keys,
            depth,
            value_depth,
            scale: random.pick(&[0.2, 1.0, 3.0, -0.5, 0.0]),
            causal: random.pick(&[None, None, Some(0), Some(9)]),
            zero_masked_rows: random.below(2) == 0,
            mask_replaces: case % 4 == 1,
        };
        let mut operand = |heads: usize, rows: usize, depth: usize, layouts: usize| {
            let inner = [[rows * depth, depth, 1], [depth, heads * depth, 1], [rows * depth, 1, rows]]
                [random.below(layouts)];
            (
                random.floats(batch * heads * rows * depth),
                [heads * rows * depth, inner[0], inner[1], inner[2]],
            )
        };
        let mut arrays = [
            operand(heads, queries, depth, 2),
            operand(kv_heads, keys, depth, 3),
            operand(kv_heads, keys, value_depth, 3),
        ];
        if shape.mask_replaces {
            arrays[1].0 = random.spoilt_floats(arrays[1].0.len());
        }
        let [query, key, value] =
            arrays.each_ref().map(|(data, strides)| Strided { data, strides: *strides });
        let mask: Vec<f32> = random
            .floats(6 * 130 * 600)
            .iter()
            .map(|&x| if x > 0.3 { f32::NEG_INFINITY } else { x.max(0.0) })
            .collect();
        // Rows that are all alike take a path of their own.
        let mask: Vec<f32> = if case % 3 == 0 { mask[..keys.max(1)].repeat(6 * 130) } else { mask };
        let mask_strides = random.pick(&[
            None,
            None,
            Some([keys, 0, 0, 1]),
            Some([0, queries * keys, keys, 1]),
            Some([0, 0, 1, 0]),
        ]);
        let inputs = AttentionInputs {
            query,
            key,
            value,
            mask: mask_strides.map(|strides| Strided { data: &mask, strides }),
        };
        let rows = indices([batch, queries, heads])
            .flat_map(|[batch, query, head]| reference(&shape, &inputs, [batch, head, query]));
        let output_strides = [queries * heads * value_depth, value_depth, heads * value_depth];
        check(&(shape, mask_strides), &rows.collect::<Vec<_>>(), 1e-5, &|isa, output, threads| {
            shape.run(
                isa,
                inputs,
                (output, output_strides),
                &mut dirty(shape.scratch_len(threads.threads())),
                threads,
            );
        });
    }
}

#[test]
fn one_query_reads_tokens_whose_heads_are_side_by_side() {
    let random = &mut Random(26);
    let (batch, heads, keys, depth) = (2, 3, 150, 32);
    let (causal, zero_masked_rows, mask_replaces) = (None, false, false);
    let shape = Attention {
        batch,
        heads,
        kv_heads: heads,
        queries: 1,
        keys,
        depth,
        value_depth: depth,
        scale: 0.2,
        causal,
        zero_masked_rows,
        mask_replaces,
    };
    let (queries, both, mut mask) = (
        random.floats(batch * heads * depth),
        random.floats(batch * keys * 2 * heads * depth),
        random.floats(batch * keys),
    );
    mask[keys..].fill(f32::NEG_INFINITY);
    let [key, value] = [0, heads * depth].map(|start| Strided {
        data: &both[start..],
        strides: [both.len() / batch, depth, 2 * heads * depth, 1],
    });
    for mask in [None, Some(Strided { data: &mask, strides: [keys, 0, 0, 1] })] {
        let inputs =
            AttentionInputs { query: Strided::dense(&queries, [batch, heads, 1, depth]), key, value, mask };
        let expected =
            Vec::from_iter(indices([batch, heads, 1]).flat_map(|row| reference(&shape, &inputs, row)));
        check(&shape, &expected, 1e-5, &|isa, output, threads| {
            shape.run(
                isa,
                inputs,
                (output, [heads * depth, depth, depth]),
                &mut dirty(shape.scratch_len(THREADS)),
                threads,
            )
        });
    }
}
