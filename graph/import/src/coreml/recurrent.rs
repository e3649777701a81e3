//! Recurrent layers and loops, which are unrolled. Sequences are `[steps, batch, features]`.

use pteron_graph::Unary;
use pteron_runtime::{Result, bail, ensure, error};

use super::node::Node;
use super::operators::Rule;
use super::proto::{self, Block, Declaration};
use crate::array::Array;

pub(super) fn find(name: &str) -> Option<Rule> {
    use Rule::Several;
    Some(match name {
        "rnn" => Several(|n| {
            unroll(n, "", is_reversed(n)?, [n.tensor("initial_h")?], |_, fed, own| {
                Ok([activate(n, "activation", "tanh", fed.add(own)?)?])
            })
        }),
        "gru" => Several(gru),
        "lstm" => Several(lstm),
        "while_loop" => Several(repeat),
        _ => return None,
    })
}

fn activate<'b>(n: &Node<'b, '_>, name: &str, absent: &str, x: Array<'b>) -> Result<Array<'b>> {
    match n.text(name, absent)? {
        "sigmoid" => x.unary(Unary::Sigmoid),
        "tanh" => x.unary(Unary::Tanh),
        "relu" => x.unary(Unary::RELU),
        "linear" => Ok(x),
        _ => n.refuse(name),
    }
}

fn is_reversed(n: &Node) -> Result<bool> {
    Ok(n.text("direction", "forward")? == "reverse")
}

/// The equal parts of the last axis.
fn gates<const N: usize>(x: Array) -> Result<[Array; N]> {
    let (last, len) = (x.axis(-1)?, x.fixed_size(-1)? / N);
    x.split(last, &vec![len.into(); N])?.try_into().map_err(|_| error!("it lacks a gate"))
}

/// Returns the outputs, and then the last state. `cell` takes the state, whose first part is its output, and the
/// products of its weights with the input and with that output. `suffix` names one direction's weights.
fn unroll<'b, const N: usize>(
    n: &Node<'b, '_>,
    suffix: &str,
    is_reversed: bool,
    mut state: [Array<'b>; N],
    cell: impl Fn([Array<'b>; N], Array<'b>, Array<'b>) -> Result<[Array<'b>; N]>,
) -> Result<Vec<Array<'b>>> {
    let (x, weights) = (n.x()?, |name: &str| n.tensor(&format!("{name}{suffix}")));
    // With a bias for the input, the other is for the state.
    let (bias, input_bias) = (n.optional(&format!("bias{suffix}"))?, n.optional("input_bias")?);
    let (fed, steps, mut outputs) =
        (x.linear(weights("weight_ih")?, input_bias.or(bias), false)?, x.fixed_size(0)?, Vec::new());
    for step in 0..steps {
        let own = state[0].linear(weights("weight_hh")?, input_bias.and(bias), false)?;
        state = cell(state, fed.pick(0, &if is_reversed { steps - 1 - step } else { step }.into())?, own)?;
        outputs.push(state[0]);
    }
    if is_reversed {
        outputs.reverse();
    }
    let sequence = Array::stack(if n.flag("output_sequence")? { &outputs } else { &state[..1] }, 0)?;
    Ok([&[sequence], &state[..]].concat())
}

fn gru<'b>(n: &Node<'b, '_>) -> Result<Vec<Array<'b>>> {
    unroll(n, "", is_reversed(n)?, [n.tensor("initial_h")?], |[h], fed, own| {
        let (fed, own) = (gates::<3>(fed)?, gates::<3>(own)?);
        let gate = |index: usize| activate(n, "recurrent_activation", "sigmoid", fed[index].add(own[index])?);
        let new = activate(n, "activation", "tanh", gate(0)?.mul(own[1])?.add(fed[1])?)?;
        Ok([h.sub(new)?.mul(gate(2)?)?.add(new)?])
    })
}

fn lstm<'b>(n: &Node<'b, '_>) -> Result<Vec<Array<'b>>> {
    if let Some(&name) = ["peephole", "clip"].iter().find(|name| n.get(name).is_some()) {
        return n.refuse(name);
    }
    let cell = |[_, c]: [Array<'b>; 2], fed: Array<'b>, own: Array<'b>| {
        let [input, forget, output, new] = gates(fed.add(own)?)?;
        let gate = |x: Array<'b>| activate(n, "recurrent_activation", "sigmoid", x);
        let c =
            gate(forget)?.mul(c)?.add(gate(input)?.mul(activate(n, "cell_activation", "tanh", new)?)?)?;
        Ok([gate(output)?.mul(activate(n, "activation", "tanh", c)?)?, c])
    };
    let (h, c) = (n.tensor("initial_h")?, n.tensor("initial_c")?);
    if n.text("direction", "forward")? != "bidirectional" {
        return unroll(n, "", is_reversed(n)?, [h, c], cell);
    }
    let (h, c) = (gates::<2>(h)?, gates::<2>(c)?);
    let both = unroll(n, "", false, [h[0], c[0]], cell)?.into_iter().zip(unroll(
        n,
        "_back",
        true,
        [h[1], c[1]],
        cell,
    )?);
    both.map(|(forward, backward)| Array::concat(&[forward, backward], -1)).collect()
}

/// A loop whose condition is known at load, which is how the converter writes a GRU.
fn repeat<'b>(n: &Node<'b, '_>) -> Result<Vec<Array<'b>>> {
    let [condition, body] = &n.operation.blocks[..] else {
        bail!(InvalidFile, "it needs a condition and a body")
    };
    let run = |encoded: &[u8], values: &[Array<'b>]| {
        n.b.spend(1 + encoded.len() / 256)?;
        let block: Block = proto::shell(encoded)?;
        ensure!(block.inputs.len() == values.len(), InvalidFile, "its blocks do not take its variables");
        for (input, &value) in block.inputs.iter().zip(values) {
            n.frame.hold(&proto::whole::<Declaration>(input)?.name, value.into());
        }
        n.frame.run(&block, false)?;
        let result = |name: &Vec<u8>| n.frame.named(&String::from_utf8_lossy(name))?.item.tensor();
        block.outputs.iter().map(result).collect::<Result<Vec<_>>>()
    };
    let mut values = n.tensors("loop_vars")?;
    loop {
        match run(condition, &values)?.first().and_then(|goes_on| goes_on.number()) {
            Some(goes_on) if goes_on.to_i64() == 0 => return Ok(values),
            Some(_) => values = run(body, &values)?,
            None => {
                bail!(Unsupported, "only a run can tell how often it repeats; export with a fixed length")
            }
        }
    }
}
