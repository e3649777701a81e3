//! Calls of any operator or delegate, with stated results.

use super::{Arg, MethodBuilder, Spec, Sym, Var};
use crate::model::{Delegate, Instruction};

impl MethodBuilder {
    /// Calls an operator with one out tensor. `args` are all its other parameters, in schema order.
    pub fn call<'m>(&'m self, operator: &str, args: impl IntoIterator<Item = Arg<'m>>, out: Spec) -> Var<'m> {
        let out = self.empty(out);
        self.call_raw(operator, args.into_iter().chain([out.into(), out.into()]));
        out
    }

    /// Calls an operator with several out tensors, such as `aten::topk.values`.
    pub fn call_multi<'m, const N: usize>(
        &'m self,
        operator: &str,
        args: impl IntoIterator<Item = Arg<'m>>,
        outs: [Spec; N],
    ) -> [Var<'m>; N] {
        let outs = outs.map(|spec| self.empty(spec));
        let again = if N == 1 { outs[0].into() } else { outs.into() };
        self.call_raw(operator, args.into_iter().chain(outs.map(Arg::from)).chain([again]));
        outs
    }

    /// Calls an operator whose out parameter is a list, such as `aten::split_with_sizes_copy.out`.
    pub fn call_list<'m>(
        &'m self,
        operator: &str,
        args: impl IntoIterator<Item = Arg<'m>>,
        outs: impl IntoIterator<Item = Spec>,
    ) -> Vec<Var<'m>> {
        let outs: Vec<Var> = outs.into_iter().map(|spec| self.empty(spec)).collect();
        self.call_raw(operator, args.into_iter().chain([outs[..].into(), outs[..].into()]));
        outs
    }

    /// Calls an operator whose result is a number or a truth value.
    pub fn call_scalar<'m>(&'m self, operator: &str, args: impl IntoIterator<Item = Arg<'m>>) -> Sym<'m> {
        let result = Sym::new(self, self.value_of(0.into()));
        self.call_raw(operator, args.into_iter().chain([result.into()]));
        result
    }

    /// Calls an operator with exactly these arguments: nothing is added for its results.
    pub fn call_raw<'m>(&'m self, operator: &str, args: impl IntoIterator<Item = Arg<'m>>) {
        let args = args.into_iter().map(|arg| self.value_of(arg)).collect();
        self.0.borrow_mut().emit(Instruction::Kernel { operator: operator.into(), args });
    }

    /// Adds a lowered submodule, and calls it.
    pub fn delegate<'m>(
        &'m self,
        delegate: Delegate,
        inputs: impl IntoIterator<Item = Arg<'m>>,
        outputs: impl IntoIterator<Item = Spec>,
    ) -> Vec<Var<'m>> {
        let outputs: Vec<Var> = outputs.into_iter().map(|spec| self.empty(spec)).collect();
        let args = inputs.into_iter().chain(outputs.iter().map(|&output| output.into()));
        let args = args.map(|arg| self.value_of(arg)).collect();
        let mut draft = self.0.borrow_mut();
        draft.method.delegates.push(delegate);
        let delegate = draft.method.delegates.len() - 1;
        draft.emit(Instruction::Delegate { delegate, args, scratch: Vec::new() });
        outputs
    }
}
