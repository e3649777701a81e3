//! Blames a run's failure on its inputs' sizes, where those are the likely cause.
//!
//! A file does not say which dynamic axes are one symbol. But those have one bound, and when they differ, some step
//! deep inside fails with shapes that mean nothing to the caller.

use alloc::string::ToString;
use alloc::vec::Vec;

use crate::plan::Operand;
use crate::{Error, ErrorKind, Method, error};

impl Method {
    pub(crate) fn explain(&self, cause: Error) -> Error {
        let message = cause.to_string();
        if cause.kind() != ErrorKind::Execution
            || !["shape", "broadcast", "view"].iter().any(|word| message.contains(word))
        {
            return cause;
        }
        let slots = self.inputs.iter().enumerate().filter_map(|(input, operand)| match operand {
            Operand::Tensor(slot) => Some((input, self.interpreter.memory.slot(*slot))),
            _ => None,
        });
        // The bound, the size, the input and the axis.
        let mut axes = Vec::new();
        for (input, slot) in slots.filter(|(_, slot)| slot.is_dynamic()) {
            axes.extend(
                slot.bounds()
                    .iter()
                    .zip(slot.shape())
                    .enumerate()
                    .map(|(axis, (&bound, &size))| [bound, size, input, axis]),
            );
        }
        crate::sort(&mut axes, |a, b| a < b);
        let differ = |pair: &&[[usize; 4]]| pair[0][0] == pair[1][0] && pair[0][1] != pair[1][1];
        let Some(&[a, b]) = axes.windows(2).filter(differ).min_by_key(|pair| pair[0][2] == pair[1][2]) else {
            return cause;
        };
        let [[bound, size, input, axis], [_, other_size, other, other_axis]] =
            if a[2..] < b[2..] { [a, b] } else { [b, a] };
        // What a view makes of the sizes says nothing more.
        let (joint, rest) = if message.contains("view") { ("", "") } else { (". It failed in ", &*message) };
        error!(
            "the inputs of `{}` disagree: input {input} has size {size} along axis {axis}, but input {other} has {other_size} \
             along axis {other_axis}; both were exported as at most {bound}, so give them one size{joint}{rest}",
            self.meta.name
        )
    }
}
