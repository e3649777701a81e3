//! Branches and loops.

use pteron_runtime::{DimOrder, Result, ensure};

use super::{Arg, Dim, MethodBuilder, Sym, Var};
use crate::args;
use crate::model::Instruction;

impl MethodBuilder {
    /// Runs one of two branches. `condition` is a truth value or a bool tensor.
    pub fn cond<'m, const N: usize>(
        &'m self,
        condition: impl Into<Arg<'m>>,
        when_true: impl FnOnce() -> [Var<'m>; N],
        when_false: impl FnOnce() -> [Var<'m>; N],
    ) -> [Var<'m>; N] {
        let to_else = self.jump_unless(condition.into(), 0);
        let first = when_true();
        let results = first.map(|result| self.empty(result.spec()));
        self.move_all(&first, &results);
        let to_end = self.jump_unless(false.into(), 0);
        self.land(to_else);
        let second = when_false();
        self.check("cond", same_specs(&first, &second));
        self.move_all(&second, &results);
        self.land(to_end);
        results
    }

    /// Replaces `carried` by `body(carried)` while `condition(carried)` holds, and returns it. Shapes are static.
    pub fn while_loop<'m, C: Into<Arg<'m>>, const N: usize>(
        &'m self,
        carried: [Var<'m>; N],
        condition: impl FnOnce([Var<'m>; N]) -> C,
        body: impl FnOnce([Var<'m>; N]) -> [Var<'m>; N],
    ) -> [Var<'m>; N] {
        let carried = carried.map(Var::copy);
        let start = self.0.borrow().method.instructions.len();
        let exit = self.jump_unless(condition(carried).into(), 0);
        let mut next = body(carried);
        self.check("a loop", same_specs(&carried, &next));
        // A result may be, or be a view of, a carried tensor that an earlier assignment would change.
        next.iter_mut().skip(1).for_each(|result| *result = result.copy());
        for (slot, result) in carried.iter().zip(next).filter(|(slot, result)| slot.index != result.index) {
            slot.assign(result);
        }
        self.jump_unless(false.into(), start);
        self.land(exit);
        carried
    }

    /// Replaces `carried` by `body(i, carried)` for each `i` in `0..count`, and returns it.
    pub fn repeat<'m, const N: usize>(
        &'m self,
        count: impl Into<Dim<'m>>,
        carried: [Var<'m>; N],
        body: impl FnOnce(Sym<'m>, [Var<'m>; N]) -> [Var<'m>; N],
    ) -> [Var<'m>; N] {
        const ADD: &str = "executorch_prim::add.Scalar";
        let (count, counter) = (count.into(), self.call_scalar(ADD, args![0, 0]));
        let step = |carried| {
            let next = body(counter, carried);
            self.call_raw(ADD, args![counter, 1, counter]);
            next
        };
        self.while_loop(carried, |_| counter.lt(count), step)
    }

    /// Applies `body` to each row of `rows`, of which there must be at least one, and stacks the results.
    pub fn map<'m>(&'m self, rows: Var<'m>, body: impl FnOnce(Var<'m>) -> Var<'m>) -> Var<'m> {
        let mut stack = rows;
        self.repeat(rows.sym_size(0), [], |index, []| {
            let row = body(rows.select(0, index));
            let shape = rows.shape().into_iter().take(1).chain(row.shape()).collect();
            stack = self.empty(row.spec().with_shape(shape).with_dim_order(DimOrder::CONTIGUOUS).dynamic());
            self.call_raw("executorch_prim::et_copy_index.tensor", args![stack, row, index]);
            []
        });
        stack
    }

    fn jump_unless(&self, condition: Arg, destination: usize) -> usize {
        let condition = self.value_of(condition);
        self.0.borrow_mut().emit(Instruction::JumpFalse { condition, destination })
    }

    /// Points a jump at the next instruction.
    fn land(&self, jump: usize) {
        let instructions = &mut self.0.borrow_mut().method.instructions;
        let here = instructions.len();
        if let Instruction::JumpFalse { destination, .. } = &mut instructions[jump] {
            *destination = here;
        }
    }

    fn move_all(&self, sources: &[Var], targets: &[Var]) {
        for (&source, target) in sources.iter().zip(targets) {
            let source = self.value_of(source.into());
            self.0.borrow_mut().emit(Instruction::Move { source, target: target.index });
        }
    }
}

fn same_specs(first: &[Var], second: &[Var]) -> Result<()> {
    for (a, b) in first.iter().zip(second).map(|(a, b)| (a.spec(), b.spec())) {
        let same = (a.dtype, &a.shape) == (b.dtype, &b.shape);
        ensure!(same, "a result is both {} {:?} and {} {:?}", a.dtype, a.shape, b.dtype, b.shape);
    }
    Ok(())
}
