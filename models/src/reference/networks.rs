//! Perceptrons, attention and the Emformer block.

use pteron_builder::Var;

use super::Net;
use super::basic::sections;

pub fn mlp(net: &Net) -> Vec<Var<'_>> {
    vec![perceptron(net, "layers", net.input(&[2, 7]), &[6, 5, 4, 3])]
}

pub fn multi_layer_perceptron(net: &Net) -> Vec<Var<'_>> {
    vec![perceptron(net, "layers", net.input(&[6, 20]), &[40, 33, 17, 5])]
}

pub fn feed_forward_block(net: &Net) -> Vec<Var<'_>> {
    vec![feed_forward(net, net.input(&[5, 2, 24]), 48)]
}

pub fn attention(net: &Net) -> Vec<Var<'_>> {
    vec![attend(net.input(&[5, 2, 32]), net.input(&[9, 2, 32]), net.input(&[9, 2, 32]), 4)]
}

/// In Python the two differ only in how they are divided into modules, and they export to the same program.
pub fn attention_modularized(net: &Net) -> Vec<Var<'_>> {
    attention(net)
}

/// The block of Shi et al., "Emformer" (2020). The keys and values of the left context come from earlier calls.
pub fn emformer(net: &Net) -> Vec<Var<'_>> {
    const WIDTH: usize = 64;
    let [memory, centre, right, left_keys, left_values] =
        [8, 8, 8, 32, 32].map(|n| net.input(&[n, 1, WIDTH]));
    let (m, norm) = (&net.builder, net.layer_norm("norm", WIDTH));
    let (chunk, context) = (m.cat(&[centre, right], 0), m.cat(&[memory, centre, right], 0));
    let [keys, values] = [("key", left_keys), ("value", left_values)].map(|(name, left)| {
        let own = sections(net.linear(name, context, WIDTH), 3);
        m.cat(&[own[0], left, own[1], own[2]], 0)
    });
    let attended = attend(net.linear("query", norm(chunk), WIDTH), keys, values, 8) + chunk;
    vec![norm(feed_forward(net, norm(attended), 96) + attended)]
}

/// Linear layers of these widths, with a ReLU between each two.
fn perceptron<'m>(net: &'m Net, name: &str, x: Var<'m>, widths: &[usize]) -> Var<'m> {
    widths.iter().enumerate().fold(x, |x, (layer, &width)| {
        net.linear(&format!("{name}.{layer}"), if layer == 0 { x } else { x.relu() }, width)
    })
}

fn feed_forward<'m>(net: &'m Net, x: Var<'m>, hidden: usize) -> Var<'m> {
    let width = x.shape()[2];
    perceptron(net, "feed_forward", net.layer_norm("feed_forward.norm", width)(x), &[hidden, width])
}

/// All three are `[time, batch, width]`.
fn attend<'m>(queries: Var<'m>, keys: Var<'m>, values: Var<'m>, heads: usize) -> Var<'m> {
    let shape = queries.shape();
    let (batch, head_width) = (shape[1], shape[2] / heads);
    let by_head = |x: Var<'m>| x.view([x.shape()[0], batch * heads, head_width]).transpose(0, 1);
    let scores = by_head(queries * (head_width as f64).powf(-0.5)).matmul(by_head(keys).transpose(1, 2));
    scores.softmax(-1).matmul(by_head(values)).transpose(0, 1).view(shape)
}
