//! Plans a method's memory from the lifetimes of its buffers. Not part of the stable API.

mod arena;

use std::collections::HashMap;

use crate::model::{Allocation, Instruction, Method};
use arena::{ALIGN, Lifetime};

/// Where a value's bytes are. Values that name the same buffer, by any number, share them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// The planner has nothing to do with them.
    Elsewhere,
    /// In a buffer whose bytes are reused after its last use.
    Buffer(usize),
    /// In a buffer that lasts from one run to the next.
    State(usize),
    /// In a buffer, at which `et_view` points the value. It keeps the buffer alive, and gets no allocation.
    View(usize),
}

impl Home {
    /// The buffer's number.
    pub fn buffer(self) -> Option<usize> {
        match self {
            Self::Elsewhere => None,
            Self::Buffer(buffer) | Self::State(buffer) | Self::View(buffer) => Some(buffer),
        }
    }
}

/// Lays out arena 1. `homes` has an entry for each value.
pub fn plan(method: &mut Method, homes: &[Home]) {
    let mut numbers = HashMap::new();
    let number = |home: &Home| {
        let next = numbers.len();
        home.buffer().map(|buffer| *numbers.entry(buffer).or_insert(next))
    };
    let buffer_of: Vec<Option<usize>> = homes.iter().map(number).collect();
    let mut buffers = vec![Lifetime { size: 0, first: usize::MAX, last: 0 }; numbers.len()];
    let placed = || {
        let all = homes.iter().zip(&buffer_of).enumerate();
        all.filter_map(|(value, (home, buffer))| Some((value, (*buffer)?, *home)))
            .filter(|(.., home)| !matches!(home, Home::View(_)))
    };
    for (value, buffer, home) in placed() {
        let size = method.tensor(value).and_then(|tensor| tensor.byte_len()).unwrap_or(0);
        buffers[buffer].size = buffers[buffer].size.max(size as u64);
        if matches!(home, Home::State(_)) {
            (buffers[buffer].first, buffers[buffer].last) = (0, usize::MAX);
        }
    }
    extend_to_uses(method, &buffer_of, &mut buffers);
    extend_over_loops(method, &mut buffers);
    // ExecuTorch's move copies no bytes, so its source must live as long as its target.
    for instruction in method.instructions.iter().rev() {
        if let Instruction::Move { source, target } = *instruction
            && let (Some(&Some(source)), Some(&Some(target))) = (buffer_of.get(source), buffer_of.get(target))
        {
            buffers[source].last = buffers[source].last.max(buffers[target].last);
        }
    }

    let (offsets, len) = arena::place(&buffers);
    for (value, buffer, _) in placed() {
        if let Some(tensor) = method.tensor_mut(value) {
            tensor.allocation = Some(Allocation { arena: 1, offset: offsets[buffer] });
        }
    }
    if !buffers.is_empty() || method.arena_sizes.len() > 1 {
        method.arena_sizes.resize(method.arena_sizes.len().max(2), 0);
        // ExecuTorch takes an empty arena's null address for a missing buffer.
        method.arena_sizes[1] = len.max(ALIGN);
    }
}

/// Inputs are set at step 0, instruction `i` is step `i + 1`, and outputs are read after the last.
fn extend_to_uses(method: &Method, buffer_of: &[Option<usize>], buffers: &mut [Lifetime]) {
    let mut touch = |value: usize, step: usize| {
        let items = method.values.get(value).map_or(&[][..], |value| value.items());
        for buffer in items.iter().chain([&value]).filter_map(|&value| *buffer_of.get(value)?) {
            let Lifetime { first, last, .. } = &mut buffers[buffer];
            (*first, *last) = (step.min(*first), step.max(*last));
        }
    };
    method.inputs.iter().for_each(|&value| touch(value, 0));
    for (instruction, step) in method.instructions.iter().zip(1..) {
        instruction.operands().for_each(|value| touch(value, step));
    }
    method.outputs.iter().for_each(|&value| touch(value, method.instructions.len() + 1));
}

/// A buffer that is alive where a loop starts or ends is needed by every iteration.
fn extend_over_loops(method: &Method, buffers: &mut [Lifetime]) {
    let jumps = method.instructions.iter().enumerate().filter_map(|(at, instruction)| match *instruction {
        Instruction::JumpFalse { destination, .. } if destination <= at => Some((destination + 1, at + 1)),
        _ => None,
    });
    let by_end: Vec<(usize, usize)> = jumps.collect();
    let mut by_start = by_end.clone();
    by_start.sort_unstable();
    for buffer in buffers {
        let Lifetime { first, last, .. } = *buffer;
        let entered = by_start[by_start.partition_point(|span| span.0 <= first)..].iter();
        buffer.last = entered.take_while(|span| span.0 <= last).fold(last, |last, span| last.max(span.1));
        let left = by_end[by_end.partition_point(|span| span.1 < first)..].iter();
        buffer.first = left.take_while(|span| span.1 < last).fold(first, |first, span| first.min(span.0));
    }
}
