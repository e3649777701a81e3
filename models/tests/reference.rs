//! Checks each reference model against plain loops in f64.

use pteron::{DType, Options, Program, Value};
use pteron_builder::model::{self, Data};
use pteron_models::reference;

/// The weights of a built model, by name.
struct Weights(model::Method);

impl Weights {
    fn get(&self, layer: &str, part: &str) -> Vec<f64> {
        let name = Some(format!("{layer}.{part}"));
        let found =
            (0..self.0.values.len()).filter_map(|index| self.0.tensor(index)).find(|t| t.name == name);
        let Data::Stored(bytes) = &found.unwrap().data else { panic!("{name:?} has no data") };
        bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes).into()).collect()
    }

    fn linear(&self, layer: &str, x: &[f64]) -> Vec<f64> {
        let (weight, bias) = (self.get(layer, "weight"), self.get(layer, "bias"));
        let width = weight.len() / bias.len();
        x.chunks(width)
            .flat_map(|row| weight.chunks(width).zip(&bias).map(|(w, b)| dot(row, w) + b))
            .collect()
    }

    fn norm(&self, layer: &str, x: &[f64]) -> Vec<f64> {
        let (weight, bias) = (&self.get(layer, "weight"), &self.get(layer, "bias"));
        let n = weight.len();
        let rows = x.chunks(n).flat_map(|row| {
            let mean = row.iter().sum::<f64>() / n as f64;
            let deviation = (dot(row, row) / n as f64 - mean * mean + 1e-5).sqrt();
            (0..n).map(move |i| (row[i] - mean) / deviation * weight[i] + bias[i])
        });
        rows.collect()
    }

    fn perceptron(&self, name: &str, layers: usize, x: &[f64]) -> Vec<f64> {
        let first = self.linear(&format!("{name}.0"), x);
        (1..layers).fold(first, |x, layer| self.linear(&format!("{name}.{layer}"), &map(&x, |x| x.max(0.0))))
    }

    fn feed_forward(&self, x: &[f64]) -> Vec<f64> {
        self.perceptron("feed_forward", 2, &self.norm("feed_forward.norm", x))
    }

    fn emformer(&self, x: &[Vec<f64>]) -> Vec<f64> {
        let chunk = x[1..3].concat();
        let [keys, values] = [("key", &x[3]), ("value", &x[4])]
            .map(|(name, left)| [self.linear(name, &x[0]), left.clone(), self.linear(name, &chunk)].concat());
        let queries = self.linear("query", &self.norm("norm", &chunk));
        let attended = zip(&attend(&queries, &keys, &values, 64), &chunk, |a, b| a + b);
        self.norm("norm", &zip(&self.feed_forward(&self.norm("norm", &attended)), &attended, |a, b| a + b))
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    zip(a, b, |a, b| a * b).iter().sum()
}

fn map(x: &[f64], f: fn(f64) -> f64) -> Vec<f64> {
    x.iter().copied().map(f).collect()
}

fn zip(a: &[f64], b: &[f64], f: fn(f64, f64) -> f64) -> Vec<f64> {
    a.iter().zip(b).map(|(&a, &b)| f(a, b)).collect()
}

/// Attention with heads of width 8. A time step has `step` numbers: all heads of all batches.
fn attend(queries: &[f64], keys: &[f64], values: &[f64], step: usize) -> Vec<f64> {
    let heads = queries.chunks(8).enumerate().flat_map(|(index, query)| {
        let start = index * 8 % step;
        let weights: Vec<f64> =
            keys.chunks(step).map(|k| (dot(query, &k[start..]) / 8f64.sqrt()).exp()).collect();
        (start..start + 8).map(move |at| {
            let column: Vec<f64> = values.chunks(step).map(|value| value[at]).collect();
            dot(&weights, &column) / weights.iter().sum::<f64>()
        })
    });
    heads.collect()
}

fn expected(name: &str, w: &Weights, x: &[Vec<f64>]) -> Vec<(&'static [usize], Vec<f64>)> {
    let one = |shape: &'static [usize], values| vec![(shape, values)];
    let columns = |from: usize, to: usize| x[0].chunks(7).flat_map(|row| row[from..to].to_vec()).collect();
    match name {
        "tensor_item" => one(&[10, 20], vec![1.0; 200]),
        "repeat" => vec![(&[4, 5], map(&x[1], |y| y * y).repeat(4)), (&[5], map(&x[1], |y| 2.0 * y))],
        "model_with_unused_arg" => one(&[4], map(&x[0], f64::sin)),
        "basic_sin_max" => one(&[100], map(&x[0], f64::sin)),
        "identity" | "no_op" => one(&[3, 4], x[0].clone()),
        "reshape" => one(&[6, 4], x[0].clone()),
        "transpose" => one(&[4, 3, 2], (0..24).map(|i| x[0][i % 2 * 12 + i / 2 % 3 * 4 + i / 6]).collect()),
        "mul" => one(&[3, 2], zip(&x[0], &x[1], |a, b| a * b)),
        "elementwise_add" => one(&[1, 3], zip(&x[0], &x[1], |a, b| a + b)),
        "composite_delegate" => one(&[1, 3], (0..3).map(|i| (x[0][i] + x[1][i]) * x[2][i]).collect()),
        "bmm" => {
            let entry =
                |i: usize| (0..7).map(|k| x[0][i / 4 * 7 + k] * x[1][i / 20 * 28 + k * 4 + i % 4]).sum();
            one(&[3, 5, 4], (0..60).map(entry).collect())
        }
        "tensor_split" => {
            vec![(&[3, 4], x[0][..12].into()), (&[2, 4], x[0][12..20].into()), (&[2, 4], x[0][20..].into())]
        }
        "tensor_split_with_sizes" => {
            vec![(&[4, 3], columns(0, 3)), (&[4, 3], columns(3, 6)), (&[4, 1], columns(6, 7))]
        }
        "cat" => one(&[2, 8], [&x[0][..3], &x[1][..5], &x[0][3..], &x[1][5..]].concat()),
        "mlp" => one(&[2, 3], w.perceptron("layers", 4, &x[0])),
        "multi_layer_perceptron" => one(&[6, 5], w.perceptron("layers", 4, &x[0])),
        "feed_forward_block" => one(&[5, 2, 24], w.feed_forward(&x[0])),
        "attention" | "attention_modularized" => one(&[5, 2, 32], attend(&x[0], &x[1], &x[2], 64)),
        "emformer" => one(&[16, 1, 64], w.emformer(x)),
        _ => panic!("{name} has no check"),
    }
}

fn floats(value: &Value) -> Vec<f64> {
    let tensor = value.as_tensor().ok().filter(|tensor| tensor.dtype() == DType::F32);
    tensor.map_or(Vec::new(), |tensor| tensor.to_vec::<f32>().unwrap().into_iter().map(f64::from).collect())
}

#[test]
fn each_model_matches_plain_loops() -> pteron::Result<()> {
    assert_eq!(reference::all().len(), 21);
    for (model, optimize) in reference::all().iter().flat_map(|model| [(model, false), (model, true)]) {
        let (name, example) = (model.name(), model.build(7)?);
        let (inputs, weights) =
            (example.inputs()?, model::Program::read(example.pte.clone())?.methods.remove(0));
        let expected = expected(name, &Weights(weights), &inputs.iter().map(floats).collect::<Vec<_>>());
        let program = Program::from_bytes(example.pte.clone())?;
        let mut forward = program.method_with("forward", &Options::new().optimize(optimize))?;
        let outputs = forward.run(&inputs)?;
        assert_eq!(outputs.len(), expected.len(), "{name}");
        for (output, (shape, expected)) in outputs.iter().zip(expected) {
            assert_eq!(
                (output.as_tensor()?.shape(), floats(output).len()),
                (shape, expected.len()),
                "{name}"
            );
            let errors = zip(&floats(output), &expected, |a, b| (a - b).abs());
            assert!(errors.iter().all(|&error| error < 2e-5), "{name}: {errors:?}");
        }
    }
    Ok(())
}

#[test]
fn the_seed_decides_the_weights() -> pteron::Result<()> {
    let file = |seed| reference::find("mlp")?.build(seed).map(|example| example.pte);
    assert!(file(1)? == file(1)? && file(1)? != file(2)?);
    assert!(reference::find("resnet").unwrap_err().to_string().contains("emformer"));
    Ok(())
}
