//! Readies a plan's payloads before anything else looks at it.

use std::collections::BTreeSet;

use pteron_runtime::plan::{Access, Action, Arg, Operand, Plan, Region, Slot};
use pteron_runtime::{DimOrder, Result, TensorInfo, bail, ensure};

use crate::payload::subgraph_of;

/// How many kinds of operations an error names.
const MAX_LISTED: usize = 200;

/// Refuses, all together, whatever the payloads have that cannot be translated.
pub fn ensure_supported(plan: &Plan) -> Result<()> {
    let mut lacking = BTreeSet::new();
    for (backend, delegate) in &plan.delegates {
        let names = subgraph_of(&**delegate).map_or(&[][..], |subgraph| subgraph.lacks());
        lacking.extend(names.iter().map(|name| (backend, name)));
    }
    if lacking.is_empty() {
        return Ok(());
    }
    let listed = lacking.iter().take(MAX_LISTED).map(|(backend, name)| format!("{name} in {backend}"));
    bail!(
        Unsupported,
        "`{}` has delegated operations that pteron does not run: {}; export it again with `XnnpackPartitioner`, or \
         with those operators left out of the partition",
        plan.name,
        Vec::from_iter(listed).join(", ")
    )
}

/// Gives each tensor that a payload keeps a place in the plan, and makes its calls update that.
///
/// From then on it is a buffer like the file's own, so resets, snapshots and regions need no rule for it.
pub fn declare_state(plan: &mut Plan) -> Result<()> {
    let (mut updates, mut arena) = (Vec::new(), None);
    for index in 0..plan.delegates.len() {
        let states =
            subgraph_of(&*plan.delegates[index].1).map_or(Ok(Vec::new()), |subgraph| subgraph.states())?;
        let mut args = Vec::new();
        for state in states {
            let info = TensorInfo::new(state.dtype, state.shape, DimOrder::CONTIGUOUS, false)?;
            ensure!(info.max_bytes() > 0, InvalidFile, "delegate {index} keeps an empty tensor");
            let region = *arena.get_or_insert_with(|| plan.add_region(Region::Arena(0)));
            let place = plan.extend_arena(region, info.max_bytes());
            plan.initial.extend(state.first.map(|bytes| (place, bytes)));
            args.push(Arg {
                operand: Operand::Tensor(plan.add_slot(Slot::new(info, place))),
                access: Access::Update,
            });
        }
        updates.push(args);
    }
    for step in plan.steps.iter_mut().filter(|_| arena.is_some()) {
        if let Action::Delegate(index) = step.action {
            step.args.extend_from_slice(&updates[index]);
        }
    }
    Ok(())
}
