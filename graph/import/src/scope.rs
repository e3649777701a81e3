//! What the payloads of one method share while they are translated.

use std::cell::{Cell, RefCell};

use foldhash::HashMap;
use pteron_runtime::plan::{Action, Operand, Plan};
use pteron_runtime::{Kernel, PRIM_KERNELS, Registry, Result, Scalar, error};

/// The least and the greatest value that an integer can have. The ends of `i64` stand for none.
pub(crate) type Range = [i64; 2];
pub(crate) const UNBOUNDED: Range = [i64::MIN, i64::MAX];

/// The operations that a method's loops may unroll to, besides those that its payloads list.
const UNROLLED: usize = 1 << 18;

pub struct Scope<'a> {
    registry: &'a Registry,
    /// How many scalars the plan has, with those that translations have asked for.
    scalar_count: Cell<usize>,
    ranges: RefCell<HashMap<usize, Range>>,
    fuel: Cell<usize>,
}

impl<'a> Scope<'a> {
    /// For payloads whose arguments name scalars under `scalar_count`.
    pub fn new(registry: &'a Registry, scalar_count: usize) -> Self {
        Self {
            registry,
            scalar_count: scalar_count.into(),
            ranges: RefCell::default(),
            fuel: UNROLLED.into(),
        }
    }

    /// For a plan that still has the file's own steps. The sizes that those compute bound what payloads make of them.
    pub(crate) fn of_plan(registry: &'a Registry, plan: &Plan, variable: &[bool]) -> Self {
        let scope = Self::new(registry, plan.scalars.len());
        let range = |scalar: usize| match plan.scalars[scalar] {
            Some(Scalar::Int(number)) if !variable[scalar] => [number; 2],
            _ => scope.range(scalar),
        };
        for step in &plan.steps {
            let (Action::Kernel(kernel), [a, b, result]) = (&step.action, &step.args[..]) else { continue };
            let (&Operand::Scalar(b), &Operand::Scalar(result)) = (&b.operand, &result.operand) else {
                continue;
            };
            let found = match (&a.operand, kernel.name()) {
                (&Operand::Tensor(slot), "aten::sym_size.int") => {
                    let bounds = plan.slots[slot].bounds();
                    let bound = crate::aten::position(range(b)[0], bounds.len()).map(|axis| bounds[axis]);
                    bound.map(|bound| [0, bound as i64])
                }
                (&Operand::Scalar(a), name) => {
                    name.strip_prefix(PRIM).map(|name| combine(name, range(a), range(b)))
                }
                _ => None,
            };
            found.into_iter().for_each(|found| scope.set_range(result, found));
        }
        scope
    }

    /// Goes on from the scalars that the plan has by now.
    pub(crate) fn resume(&self, plan: &Plan) {
        self.scalar_count.update(|count| count.max(plan.scalars.len()));
    }

    /// Gives the plan the scalars that translations have asked for.
    pub(crate) fn settle(&self, plan: &mut Plan) {
        self.resume(plan);
        plan.scalars.resize(self.scalar_count.get(), Some(Scalar::Int(0)));
    }

    pub(crate) fn range(&self, scalar: usize) -> Range {
        self.ranges.borrow().get(&scalar).copied().unwrap_or(UNBOUNDED)
    }

    pub(crate) fn set_range(&self, scalar: usize, range: Range) {
        self.ranges.borrow_mut().insert(scalar, range);
    }
}

#[cfg_attr(not(any(feature = "vulkan", feature = "coreml", feature = "mlx")), allow(dead_code))]
impl Scope<'_> {
    pub(crate) fn new_scalar(&self, range: Range) -> usize {
        let scalar = self.scalar_count.replace(self.scalar_count.get() + 1);
        self.set_range(scalar, range);
        scalar
    }

    /// The kernel of an operator whose name may lack `aten::`.
    pub(crate) fn kernel(&self, name: &str) -> Result<Kernel> {
        let name = if name.contains("::") { name.into() } else { format!("aten::{name}") };
        let prim = PRIM_KERNELS.iter().find(|kernel| kernel.name() == name).copied();
        prim.or_else(|| self.registry.standard_kernel(&name)).ok_or_else(|| {
            error!(
                Unsupported,
                "it needs the operator {name}; add `pteron_aten::kernels()` and `pteron_llm::kernels()`"
            )
        })
    }

    /// Allows the work that a payload of so many entries can honestly take.
    pub(crate) fn grant(&self, entries: usize) {
        self.fuel.update(|fuel| fuel.saturating_add(entries.saturating_mul(64)));
    }

    /// Counts nodes and list items, so that a small payload cannot buy much time or memory.
    pub(crate) fn spend(&self, work: usize) -> Result<()> {
        let left = self.fuel.get().checked_sub(work);
        let refusal =
            || error!(Limit, "its loops and lists come to over {UNROLLED} operations; export shorter ones");
        left.map(|left| self.fuel.set(left)).ok_or_else(refusal)
    }
}

pub(crate) const PRIM: &str = "executorch_prim::";

/// The range of what a prim operator, such as `add.Scalar`, makes of two integers.
pub(crate) fn combine(name: &str, a: Range, b: Range) -> Range {
    let is_open = |range: Range| [range[0] == i64::MIN, range[1] == i64::MAX];
    let corners = |function: fn(i64, i64) -> i64| {
        let all = [function(a[0], b[0]), function(a[0], b[1]), function(a[1], b[0]), function(a[1], b[1])];
        [all.into_iter().fold(i64::MAX, i64::min), all.into_iter().fold(i64::MIN, i64::max)]
    };
    match name {
        // An end that is open stays so, however much is taken from it.
        "add.Scalar" => [0, 1].map(|end| match is_open(a)[end] || is_open(b)[end] {
            true => UNBOUNDED[end],
            false => a[end].saturating_add(b[end]),
        }),
        "sub.Scalar" => combine("add.Scalar", a, combine("mul.Scalar", b, [-1; 2])),
        "mul.Scalar" => corners(i64::saturating_mul).map(|end| if end == -i64::MAX { i64::MIN } else { end }),
        "floordiv.Scalar" if b[0] > 0 => {
            let quotients = corners(i64::div_euclid);
            [0, 1].map(|end| if is_open(a)[end] { UNBOUNDED[end] } else { quotients[end] })
        }
        "floordiv.Scalar" if a[0] >= 0 && b[0] == 0 => [0, a[1]],
        "mod.Scalar" | "mod.int" if b[0] >= 0 => [0, b[1]],
        "sym_min.Scalar" => corners(i64::min),
        "sym_max.Scalar" => corners(i64::max),
        _ => UNBOUNDED,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_hold_every_result_and_open_ends_stay_open() {
        assert_eq!(combine("sub.Scalar", [0, 24], [2, 5]), [-5, 22]);
        assert_eq!(combine("mul.Scalar", [-2, 3], [-4, 1]), [-12, 8]);
        assert_eq!(combine("floordiv.Scalar", [-7, 24], [2, 2]), [-4, 12]);
        assert_eq!(combine("sub.Scalar", [0, 9], [0, i64::MAX]), [i64::MIN, 9]);
        assert_eq!(combine("floordiv.Scalar", [0, i64::MAX], [2, 2]), [0, i64::MAX]);
    }
}
