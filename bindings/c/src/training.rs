//! Training: see `pteron::train`.

use std::ffi::{CString, c_char};

use pteron::train::{Optimizer, Trainer};
use pteron::{Options, Result, Tensor, Value, error};
use pteron_plugin::pointers::{c_string, reference, slice, text};
use pteron_plugin::status::pteron_status;
use pteron_plugin::value::pteron_value;

use crate::errors::guard;
use crate::handles::{self, create, exclusive, free, write};
use crate::options::pteron_options;
use crate::program::pteron_program;

/// A method that gives a loss and gradients, with its own parameters. Only one thread may use it at a time. The tensors
/// that it gives are its own memory: they are valid until it is next run, changed or freed, and are not for its inputs.
pub struct pteron_trainer {
    inner: Trainer,
    names: Vec<CString>,
}

/// SGD or AdamW, with what it remembers of each parameter.
pub struct pteron_optimizer(Optimizer);

/// Loads a method that `_export_forward_backward` made. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_trainer_load(
    program: *const pteron_program,
    name: *const c_char,
    options: *const pteron_options,
    out: *mut *mut pteron_trainer,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        create(out, || {
            let options = options.as_ref().map_or_else(Options::new, pteron_options::resolve);
            let inner = Trainer::new(&reference(program, "program")?.inner, text(name, "name")?, &options)?;
            Ok(pteron_trainer {
                names: inner.named_parameters().map(|(name, _)| c_string(name)).collect(),
                inner,
            })
        })
    }
}

/// # Safety
/// The library's contract.
unsafe fn edit(trainer: *mut pteron_trainer, edit: impl FnOnce(&mut Trainer) -> Result<()>) -> pteron_status {
    // SAFETY: the caller's promise.
    guard(|| edit(&mut unsafe { exclusive(trainer, "trainer") }?.inner))
}

/// Computes the gradients for one batch, and sets `*loss` (which may be NULL) to the first output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_trainer_forward_backward(
    trainer: *mut pteron_trainer,
    inputs: *const pteron_value,
    count: usize,
    loss: *mut f64,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        edit(trainer, |trainer| {
            let inputs = slice(inputs, count, "inputs")?
                .iter()
                .map(|input| input.read())
                .collect::<Result<Vec<_>>>()?;
            trainer.forward_backward(&inputs)?;
            if loss.is_null() { Ok(()) } else { write(loss, trainer.loss()?) }
        })
    }
}

/// Moves the parameters along those gradients. If the loss or one of them is not finite, it fails and changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_trainer_apply(
    trainer: *mut pteron_trainer,
    optimizer: *mut pteron_optimizer,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        edit(trainer, |trainer| {
            trainer.finite_loss().and_then(|_| trainer.apply(&mut exclusive(optimizer, "optimizer")?.0))
        })
    }
}

/// # Safety
/// The library's contract.
unsafe fn read(
    trainer: *const pteron_trainer,
    index: usize,
    out: *mut pteron_value,
    nth: fn(&Trainer, usize) -> Result<Option<Value>>,
) -> pteron_status {
    // SAFETY: the caller's promise.
    guard(|| unsafe {
        let value = nth(&reference(trainer, "trainer")?.inner, index)?;
        write(
            out,
            pteron_value::of(value.ok_or_else(|| error!(InvalidInput, "index {index} is past the last"))?),
        )
    })
}

fn value<'a>((_, tensor): (&str, Tensor<'a>)) -> Value<'a> {
    tensor.into()
}

/// One of the model's own outputs for the last batch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_trainer_output(
    trainer: *const pteron_trainer,
    index: usize,
    out: *mut pteron_value,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe { read(trainer, index, out, |trainer, index| Ok(trainer.outputs()?.nth(index))) }
}

/// The name of the parameter at `index`, or NULL past the last.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_trainer_parameter_name(
    trainer: *const pteron_trainer,
    index: usize,
) -> *const c_char {
    // SAFETY: the library's contract.
    unsafe { trainer.as_ref() }
        .and_then(|trainer| trainer.names.get(index))
        .map_or(std::ptr::null(), |name| name.as_ptr())
}

/// That parameter as it is now.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_trainer_parameter(
    trainer: *const pteron_trainer,
    index: usize,
    out: *mut pteron_value,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        read(trainer, index, out, |trainer, index| Ok(trainer.named_parameters().nth(index).map(value)))
    }
}

/// Its gradient for the last batch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_trainer_gradient(
    trainer: *const pteron_trainer,
    index: usize,
    out: *mut pteron_value,
) -> pteron_status {
    // SAFETY: the library's contract.
    unsafe {
        read(trainer, index, out, |trainer, index| Ok(trainer.named_gradients()?.nth(index).map(value)))
    }
}

/// Saves the parameters, and all else that the program's data files hold, as a `.ptd` file that appears whole or not at all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_trainer_save(
    trainer: *const pteron_trainer,
    path: *const c_char,
) -> pteron_status {
    // SAFETY: the library's contract.
    guard(|| unsafe { reference(trainer, "trainer")?.inner.save(handles::path(path)?) })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_trainer_free(trainer: *mut pteron_trainer) {
    // SAFETY: the library's contract.
    unsafe { free(trainer) }
}

/// `torch.optim.SGD`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_optimizer_sgd(
    learning_rate: f64,
    momentum: f64,
    weight_decay: f64,
    out: *mut *mut pteron_optimizer,
) -> pteron_status {
    let optimizer = Optimizer::sgd(learning_rate).momentum(momentum).weight_decay(weight_decay);
    // SAFETY: the library's contract.
    unsafe { create(out, || optimizer.check().map(|()| pteron_optimizer(optimizer))) }
}

/// `torch.optim.AdamW`, whose defaults after the learning rate are 0.9, 0.999, 1e-8 and 0.01.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_optimizer_adamw(
    learning_rate: f64,
    beta1: f64,
    beta2: f64,
    epsilon: f64,
    weight_decay: f64,
    out: *mut *mut pteron_optimizer,
) -> pteron_status {
    let optimizer =
        Optimizer::adamw(learning_rate).betas(beta1, beta2).epsilon(epsilon).weight_decay(weight_decay);
    // SAFETY: the library's contract.
    unsafe { create(out, || optimizer.check().map(|()| pteron_optimizer(optimizer))) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pteron_optimizer_free(optimizer: *mut pteron_optimizer) {
    // SAFETY: the library's contract.
    unsafe { free(optimizer) }
}
