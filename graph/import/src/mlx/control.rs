//! The instructions that run other chains. A graph has no jumps, so loops are unrolled, and both branches are computed.

use pteron_graph::Compare;
use pteron_runtime::{Result, ensure};

use super::instructions;
use super::node::Node;
use super::operators::Rule;
use crate::array::{Array, Item, Named};

/// How deeply such instructions may be nested.
const MAX_DEPTH: usize = 8;

pub(super) fn find(name: &str) -> Option<Rule> {
    match name {
        "If" => Some(Rule::Other(branch)),
        "Scan" => Some(Rule::Other(scan)),
        _ => None,
    }
}

/// Runs the chain that a field names.
fn run(n: &Node, field: usize) -> Result<()> {
    let (frame, chain) = (n.frame, n.size(field, 0)?);
    let depth = frame.depth.replace(frame.depth.get() + 1);
    ensure!(depth < MAX_DEPTH, Limit, "its chains are nested over {MAX_DEPTH} deep");
    n.b.spend(1 + chain / 64)?;
    for instruction in instructions(frame.root, chain)? {
        let (name, fields) = instruction?;
        n.b.spend(1)?;
        frame.run(&name, fields, None)?;
    }
    frame.depth.set(depth);
    Ok(())
}

/// The exporter uses it to choose, by a size, between two ways to one result.
fn branch(n: &Node) -> Result<()> {
    let (b, frame, condition) = (n.b, n.frame, n.int(0)?);
    match b.range(&condition) {
        [0, 0] => return run(n, 2),
        [least, most] if least > 0 || most < 0 => return run(n, 1),
        _ => {}
    }
    b.spend(frame.held.borrow().len() / 8)?;
    let (before, was_forbidden) = (frame.held.borrow().clone(), frame.forbid_state(true));
    run(n, 1)?;
    let mut taken = Vec::from_iter(frame.held.replace(before));
    run(n, 2)?;
    frame.forbid_state(was_forbidden);
    let holds = b.int(&condition)?.is(Compare::Ne, 0.0)?;
    taken.sort_by_key(|(slot, _)| *slot);
    for (slot, Named { item: yes, source }) in taken {
        let other = frame.held.borrow().get(&slot).map(|held| held.item.clone());
        let item = match (&yes, other) {
            (Item::Tensor(yes), Some(Item::Tensor(no))) if *yes == no => continue,
            (Item::Int(yes), Some(Item::Int(no))) if *yes == no => continue,
            // A temporary may be of any shape in each branch, and nothing reads it afterwards.
            (Item::Tensor(yes), Some(Item::Tensor(no))) => match holds.select(*yes, no) {
                Ok(either) => either.into(),
                Err(_) => {
                    frame.held.borrow_mut().remove(&slot);
                    continue;
                }
            },
            (Item::Int(yes), Some(Item::Int(no))) => {
                Item::Int(b.prim("sym_ite.Scalar", &[&condition, yes, &no])?)
            }
            _ => yes,
        };
        frame.hold(slot, Named { item, source });
    }
    Ok(())
}

/// Runs a chain on each index of an axis of some tensors, and stacks what it leaves in others.
fn scan(n: &Node) -> Result<()> {
    let (wholes, slices, outputs, axis) =
        (n.tensors(0)?, n.slots(1)?, n.slots(2)?, i64::from(n.number(5, 1i32)?));
    ensure!(!wholes.is_empty() && wholes.len() == slices.len(), InvalidFile, "it has nothing to run over");
    let mut rows = vec![Vec::new(); outputs.len()];
    for index in 0..wholes[0].fixed_size(axis)? {
        for (whole, &slot) in wholes.iter().zip(&slices) {
            n.frame.set(slot, whole.pick(whole.axis(axis)?, &index.into())?.into(), None)?;
        }
        run(n, 4)?;
        n.b.spend(outputs.len())?;
        for (rows, &slot) in rows.iter_mut().zip(&outputs) {
            rows.push(n.frame.get(slot)?.tensor()?);
        }
    }
    outputs
        .into_iter()
        .zip(rows)
        .try_for_each(|(slot, rows)| n.frame.set(slot, Array::stack(&rows, axis)?.into(), None))
}
