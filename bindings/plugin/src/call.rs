//! Hands one call's arguments to C.

use std::ffi::{c_char, c_void};

use pteron::foreign::Argument;
use pteron::{Args, Context, Param, ParamKind, Result, ScalarOut, Scratch, TensorListMut, TensorMut, Value};
use pteron::{bail, ensure, error};

use crate::library::Shared;
use crate::pointers::slice;
use crate::status::{Failure, pteron_status};
use crate::tables::{pteron_call, pteron_task};
use crate::value::*;

#[derive(Clone, Copy)]
pub(crate) enum Role {
    Typed(Param),
    /// An output that is a number.
    Number,
}

impl Role {
    /// A delegate has no signature, so each argument is taken as what it is.
    pub fn of_delegate(args: &Args, index: usize, input_count: usize) -> Self {
        let kind = match (args.value(index), index < input_count) {
            (Ok(Value::Tensor(_)), _) => ParamKind::Tensor,
            (Ok(Value::Text(_)), _) => ParamKind::Text,
            (Ok(_), true) => ParamKind::Scalar,
            (Ok(_), false) => return Self::Number,
            (Err(_), false) => ParamKind::TensorMut,
            (Err(_), true) if args.ints(index).is_ok() => ParamKind::Ints,
            (Err(_), true) => ParamKind::OptionalTensorList,
        };
        Self::Typed(Param::new(kind, true))
    }
}

/// What an argument is on this side, if C may change it or it has items.
enum Held<'a> {
    Nothing,
    Number(ScalarOut<'a>),
    Tensor(TensorMut<'a>),
    /// With where its items start among the values.
    Inputs(usize),
    Outputs(usize, TensorListMut<'a>),
}

/// What an instruction keeps, so that only its first call allocates.
#[derive(Default)]
struct Kept {
    roles: Vec<Role>,
    values: Vec<pteron_value>,
    held: Vec<Held<'static>>,
}

// SAFETY: the vectors that hold pointers are empty between calls.
unsafe impl Send for Kept {}

/// An empty vector over the same allocation, which `collect` reuses.
fn recycle<'b>(mut held: Vec<Held>) -> Vec<Held<'b>> {
    held.clear();
    held.into_iter().map(|_| Held::Nothing).collect()
}

/// C gets a pointer to the first field, from which the callbacks find the rest.
#[repr(C)]
struct Call<'a, 'b> {
    public: pteron_call,
    /// The arguments, and after them the items of their lists.
    values: *mut [pteron_value],
    held: Vec<Held<'b>>,
    cx: &'a Context<'a>,
    scratch: Option<Scratch<'a, u8>>,
    failure: Failure,
}

/// Calls `function` with the arguments. `role` is asked once for each instruction and argument.
pub(crate) fn invoke(
    cx: &mut Context,
    args: &mut Args,
    role: impl Fn(&Args, usize) -> Role,
    function: impl FnOnce(*mut pteron_call) -> pteron_status,
) -> Result<()> {
    let Kept { mut roles, mut values, held } = std::mem::take(cx.cached(|| Ok(Kept::default()))?);
    let (count, mut held) = (args.len(), recycle(held));
    roles.extend((roles.len()..count).map(|index| role(args, index)));
    values.resize(count, pteron_value::none());
    for (index, &role) in roles.iter().enumerate() {
        held.push(describe(args, index, role, &mut values)?);
    }
    let all: *mut [pteron_value] = values.as_mut_slice();
    let first = all.cast::<pteron_value>();
    for (index, argument) in held.iter().enumerate() {
        if let Held::Inputs(start) | Held::Outputs(start, _) = argument {
            // SAFETY: `index` is below `count`.
            unsafe { (*first.add(index)).items = first.wrapping_add(*start).cast() };
        }
    }
    let threads = cx.threads().threads();
    let public = pteron_call { args: first, count, threads, resize, scratch, parallel_for, fail };
    let mut held = {
        let mut call = Call { public, values: all, held, cx, scratch: None, failure: Failure::default() };
        let status = function((&raw mut call).cast());
        call.failure.into_result(status)?;
        call.held
    };
    for (argument, value) in held.drain(..).zip(values.drain(..)) {
        if let Held::Number(out) = argument {
            let is_number = matches!(value.kind, PTERON_KIND_INT | PTERON_KIND_DOUBLE | PTERON_KIND_BOOL);
            ensure!(is_number, "an output that is a number was given kind {}", value.kind);
            // SAFETY: a number has no pointer.
            out.set(unsafe { value.read() }?.as_scalar()?);
        }
    }
    *cx.cached(|| Ok(Kept::default()))? = Kept { roles, values, held: recycle(held) };
    Ok(())
}

/// Sets `values[index]`, and appends the argument's items.
fn describe<'a>(
    args: &mut Args<'a>,
    index: usize,
    role: Role,
    values: &mut Vec<pteron_value>,
) -> Result<Held<'a>> {
    let Role::Typed(param) = role else {
        values[index] = pteron_value::of(args.value(index)?);
        return Ok(Held::Number(args.scalar_output(index)?));
    };
    let output = |tensor: &mut TensorMut| pteron_value::tensor(pteron_tensor::of_output(tensor));
    let (start, tensors) =
        (values.len(), |count| pteron_value { kind: PTERON_KIND_TENSORS, count, ..pteron_value::none() });
    let (value, held) = match Argument::take(args, index, param)? {
        Argument::None => (pteron_value::none(), Held::Nothing),
        Argument::Scalar(scalar) => (pteron_value::of(scalar.into()), Held::Nothing),
        Argument::Text(text) => (pteron_value::of(text.into()), Held::Nothing),
        Argument::Ints(items) => (pteron_value::list(PTERON_KIND_INTS, items), Held::Nothing),
        Argument::Doubles(items) => (pteron_value::list(PTERON_KIND_DOUBLES, items), Held::Nothing),
        Argument::Bools(items) => (pteron_value::list(PTERON_KIND_BOOLS, items), Held::Nothing),
        Argument::Tensor(tensor) => (pteron_value::of(tensor.into()), Held::Nothing),
        Argument::Output(mut tensor) => (output(&mut tensor), Held::Tensor(tensor)),
        Argument::Tensors(list) => {
            values.try_reserve(list.len())?;
            values.extend(list.iter().map(|item| pteron_value::of(item.map_or(Value::None, Value::from))));
            (tensors(list.len()), Held::Inputs(start))
        }
        Argument::Outputs(mut list) => {
            values.try_reserve(list.len())?;
            for item in 0..list.len() {
                values.push(output(&mut list.get(item)?));
            }
            (tensors(list.len()), Held::Outputs(start, list))
        }
    };
    values[index] = value;
    Ok(held)
}

impl Call<'_, '_> {
    fn resize(&mut self, output: *const pteron_tensor, shape: &[usize]) -> Result<()> {
        let first = self.values.cast::<pteron_value>();
        let offset = output.addr().wrapping_sub(first.addr() + std::mem::offset_of!(pteron_value, tensor));
        let (position, is_exact) =
            (offset / size_of::<pteron_value>(), offset.is_multiple_of(size_of::<pteron_value>()));
        let stranger = || {
            error!("`resize` takes a pointer to an output among the call's `args`, not a copy or an input")
        };
        ensure!(is_exact && position < self.values.len(), "{}", stranger());
        let apply = |tensor: &mut TensorMut| tensor.resize(shape).map(|()| pteron_tensor::of_output(tensor));
        let resized = self.held.iter_mut().enumerate().find_map(|(index, argument)| match argument {
            Held::Tensor(tensor) if index == position => Some(apply(tensor)),
            Held::Outputs(start, list) if (*start..*start + list.len()).contains(&position) => {
                Some(list.get(position - *start).and_then(|mut tensor| apply(&mut tensor)))
            }
            _ => None,
        });
        let Some(resized) = resized else { bail!("{}", stranger()) };
        // SAFETY: `position` is in bounds, and C is waiting for us.
        unsafe { (*first.add(position)).tensor = resized? };
        Ok(())
    }
}

unsafe extern "C" fn resize(
    call: *mut pteron_call,
    output: *const pteron_tensor,
    rank: usize,
    shape: *const usize,
) -> pteron_status {
    // SAFETY: C passes back the pointer that it was given, and `rank` sizes.
    let (call, shape) = unsafe { (&mut *call.cast::<Call>(), slice(shape, rank, "shape")) };
    // The sizes are copied, since they may be the output's own.
    let result = shape.and_then(pteron::Shape::new).and_then(|shape| call.resize(output, &shape));
    call.failure.record(result)
}

unsafe extern "C" fn scratch(
    call: *mut pteron_call,
    bytes: usize,
    memory: *mut *mut c_void,
) -> pteron_status {
    // SAFETY: as in `resize`.
    let call = unsafe { &mut *call.cast::<Call>() };
    call.scratch = None;
    call.failure.record(call.cx.scratch(bytes).and_then(|scratch| {
        ensure!(!memory.is_null(), "`memory` is NULL");
        // SAFETY: C gave room for a pointer.
        unsafe { *memory = call.scratch.insert(scratch).as_mut_ptr().cast() };
        Ok(())
    }))
}

unsafe extern "C" fn parallel_for(
    call: *mut pteron_call,
    count: usize,
    task: pteron_task,
    data: *mut c_void,
) {
    // SAFETY: as in `resize`.
    let (threads, data) = (unsafe { (*call.cast::<Call>()).cx.threads() }, Shared::new(data));
    if let Some(task) = task {
        // SAFETY: C asked for these calls.
        threads.run(count, &|index, worker| unsafe { task(data.get(), index, worker) });
    }
}

unsafe extern "C" fn fail(
    call: *mut pteron_call,
    status: pteron_status,
    message: *const c_char,
) -> pteron_status {
    // SAFETY: as in `resize`, with a string.
    unsafe { (*call.cast::<Call>()).failure.describe(status, message) }
}
