//! The native methods of training. Java holds the parameters, and named tensors cross as a text and a tensor each.
#![allow(unsafe_code, reason = "exporting a symbol is unsafe; these names are our own package's")]

use jni::objects::{JObject, JObjectArray};
use jni::sys::{jboolean, jdouble, jlong};
use jni::{Env, EnvUnowned};
use pteron::train::{Optimizer, Trainer};
use pteron::{Tensor, Value, bail};

use crate::errors::Result;
use crate::exports::guard;
use crate::module::{Module, keep_optimizer, with_optimizer};
use crate::wire::{self, Input};

fn write_named<'env, 'a>(
    env: &mut Env<'env>,
    named: impl Iterator<Item = (&'a str, Tensor<'a>)>,
) -> Result<JObjectArray<'env>> {
    wire::write_outputs(
        env,
        &Vec::from_iter(named.flat_map(|(name, tensor)| [Value::Text(name), tensor.into()])),
    )
}

fn name_of(input: &Input) -> pteron::Result<&str> {
    let Input::Text(name) = input else { bail!(InvalidInput, "a parameter has no name") };
    Ok(name)
}

/// Runs `body` on a method's trainer, once that has these parameters.
fn with_parameters<'env, T>(
    env: &mut Env<'env>,
    (key, name): (jlong, &JObject),
    parameters: &JObjectArray,
    body: impl FnOnce(&mut Env<'env>, &mut Trainer) -> Result<T>,
) -> Result<T> {
    let (name, parameters) = (wire::text(env, name)?, wire::read_inputs(env, parameters)?);
    Module::find(key)?.with_trainer(&name, |trainer| {
        for [name, tensor] in parameters.as_chunks().0 {
            trainer.set_parameter(name_of(name)?, &tensor.value(None)?.as_tensor()?)?;
        }
        body(env, trainer)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_named<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    name: JObject<'env>,
    gradients: jboolean,
) -> JObjectArray<'env> {
    guard(&mut env, |env| {
        Module::find(key)?.with_trainer(&wire::text(env, &name)?, |trainer| match gradients {
            true => write_named(env, trainer.named_gradients()?),
            false => write_named(env, trainer.named_parameters()),
        })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_forwardBackward<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    name: JObject<'env>,
    parameters: JObjectArray<'env>,
    inputs: JObjectArray<'env>,
) -> JObjectArray<'env> {
    guard(&mut env, |env| {
        let inputs = wire::read_inputs(env, &inputs)?;
        with_parameters(env, (key, &name), &parameters, |env, trainer| {
            let inputs = wire::values(&inputs, trainer.meta())?;
            wire::write_outputs(env, trainer.forward_backward(&inputs)?)
        })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_saveWeights<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    name: JObject<'env>,
    parameters: JObjectArray<'env>,
    path: JObject<'env>,
) {
    guard(&mut env, |env| {
        let path = wire::text(env, &path)?;
        with_parameters(env, (key, &name), &parameters, |_, trainer| Ok(trainer.save(path)?))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_sgd<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    rate: jdouble,
    momentum: jdouble,
    dampening: jdouble,
    decay: jdouble,
    nesterov: jboolean,
) -> jlong {
    guard(&mut env, |_| {
        keep_optimizer(
            Optimizer::sgd(rate)
                .momentum(momentum)
                .dampening(dampening)
                .weight_decay(decay)
                .nesterov(nesterov),
        )
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_adamW<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    rate: jdouble,
    beta1: jdouble,
    beta2: jdouble,
    epsilon: jdouble,
    decay: jdouble,
) -> jlong {
    guard(&mut env, |_| {
        keep_optimizer(Optimizer::adamw(rate).betas(beta1, beta2).epsilon(epsilon).weight_decay(decay))
    })
}

/// Takes a name, a parameter and a gradient for each, and gives the new parameters.
#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_step<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    triples: JObjectArray<'env>,
) -> JObjectArray<'env> {
    guard(&mut env, |env| {
        let (inputs, mut pairs) = (wire::read_inputs(env, &triples)?, Vec::new());
        for [name, parameter, gradient] in inputs.as_chunks().0 {
            pairs.push((
                name_of(name)?,
                parameter.value(None)?.as_tensor()?,
                gradient.value(None)?.as_tensor()?,
            ));
        }
        let new = with_optimizer(key, |optimizer| optimizer.stepped(&pairs))?;
        let tensors = pairs
            .iter()
            .zip(&new)
            .map(|((name, old, _), bytes)| Ok((*name, Tensor::from_bytes(bytes, old.dtype(), old.shape())?)));
        write_named(env, tensors.collect::<pteron::Result<Vec<_>>>()?.into_iter())
    })
}
