//! Lets a run return a slice of borrowed values without allocating one.
#![allow(unsafe_code)]

use alloc::boxed::Box;
use core::mem::MaybeUninit;

use crate::Value;

/// Room for a method's outputs. What it holds is read only through the slice that `fill` returns.
pub(crate) struct Outputs(Box<[MaybeUninit<Value<'static>>]>);

impl Outputs {
    pub fn new(len: usize) -> Self {
        Self(Box::new_uninit_slice(len))
    }

    pub fn fill<'a>(&'a mut self, values: impl Iterator<Item = Value<'a>>) -> &'a [Value<'a>] {
        let start = self.0.as_mut_ptr().cast::<Value<'a>>();
        let mut len = 0;
        for value in values.take(self.0.len()) {
            // SAFETY: the element is in bounds, and a lifetime does not change a type's layout.
            unsafe { start.add(len).write(value) };
            len += 1;
        }
        // SAFETY: these elements were just written, and `self` stays borrowed for as long as they are valid.
        unsafe { core::slice::from_raw_parts(start, len) }
    }
}
