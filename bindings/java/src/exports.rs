//! The functions that the JVM looks up by name. `NativeModule.java` declares them.
#![allow(unsafe_code, reason = "exporting a symbol is unsafe; these names are our own package's")]

use std::time::Duration;

use jni::objects::{JByteArray, JObject, JObjectArray, JString};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, EnvUnowned};
use pteron::{Bytes, Limits, Options, Program};

use crate::errors::{Result, Throw};
use crate::module::Module;
use crate::wire;

/// Runs a native method's body. An error or a panic becomes an exception.
pub fn guard<'env, T: Default + 'env>(
    env: &mut EnvUnowned<'env>,
    body: impl FnOnce(&mut Env<'env>) -> Result<T>,
) -> T {
    env.with_env(body).resolve::<Throw>()
}

enum Origin {
    Path(String),
    Memory(Bytes),
}

/// Opens the first of `sources`, with the rest as its data. Each is a path, a `byte[]` or a direct `ByteBuffer`.
fn open(env: &mut Env, sources: &JObjectArray, map: bool) -> Result<Program> {
    let origins = wire::each(env, sources.len(env)?, |env, index| {
        let source = sources.get_element(env, index)?;
        if env.as_cast::<JString>(&source).is_ok() {
            return wire::text(env, &source).map(Origin::Path);
        }
        let is_direct = env.as_cast::<JByteArray>(&source).is_err();
        wire::bytes(env, &source, is_direct.into()).map(Origin::Memory)
    })?;
    let mut origins = origins.into_iter();
    let program = match origins.next().unwrap_or(Origin::Memory(Bytes::default())) {
        Origin::Path(path) if map => Program::open(path),
        Origin::Path(path) => Program::read(path),
        Origin::Memory(bytes) => Program::from_bytes(bytes),
    };
    Ok(origins.try_fold(program?, |program, data| match data {
        Origin::Path(path) if map => program.with_data(path),
        Origin::Path(path) => program.with_data_bytes(
            std::fs::read(&path).map_err(|why| pteron::error!(Io, "cannot read {path}: {why}"))?,
        ),
        Origin::Memory(bytes) => program.with_data_bytes(bytes),
    })?)
}

/// A number that is 0 keeps its default.
#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_open<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    sources: JObjectArray<'env>,
    map: jboolean,
    threads: jint,
    optimize: jboolean,
    max_memory: jlong,
    timeout_millis: jlong,
    weight_cache: JObject<'env>,
    backend_options: JObjectArray<'env>,
    records: jboolean,
    device: JObject<'env>,
    placement: JObject<'env>,
) -> jlong {
    guard(&mut env, |env| {
        let mut limits = Limits::default();
        if max_memory > 0 {
            limits.max_memory = max_memory as u64;
        }
        limits.timeout = (timeout_millis > 0).then(|| Duration::from_millis(timeout_millis as u64));
        let mut options = Options::new().optimize(optimize).limits(limits);
        options = options.device(wire::text(env, &device)?.parse()?);
        options = options.placement(wire::text(env, &placement)?.parse()?);
        if threads > 0 {
            options = options.threads(threads as usize);
        }
        if !weight_cache.is_null() {
            options = options.weight_cache(wire::text(env, &weight_cache)?);
        }
        // An app may carry options for backends that this file does not use, and that are not here.
        for [backend, key, value] in wire::read_texts(env, &backend_options)?.as_chunks().0 {
            if pteron::standard_registry().backend(backend).is_some() {
                options = options.backend_option(backend, key, value);
            }
        }
        Ok(Module::open(open(env, &sources, map)?, options, records))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_close<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
) {
    guard(&mut env, |_| {
        Module::close(key);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_methods<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
) -> JObjectArray<'env, JString<'env>> {
    guard(&mut env, |env| {
        wire::write_texts(env, &Module::find(key)?.program.method_names().collect::<Vec<_>>())
    })
}

/// Gives the inputs, the outputs and the backends' ids.
#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_metadata<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    name: JObject<'env>,
) -> JObjectArray<'env> {
    guard(&mut env, |env| {
        let meta = Module::find(key)?.meta(&wire::text(env, &name)?)?;
        let mut backends: Vec<&str> = meta.delegates().iter().map(|delegate| &*delegate.backend).collect();
        backends.sort_unstable();
        backends.dedup();
        let parts: [JObject; 3] = [
            wire::write_infos(env, meta.inputs())?.into(),
            wire::write_infos(env, meta.outputs())?.into(),
            wire::write_texts(env, &backends)?.into(),
        ];
        let array = JObjectArray::<JObject>::new(env, parts.len(), JObject::null())?;
        parts.iter().enumerate().try_for_each(|(index, part)| array.set_element(env, index, part))?;
        Ok(array)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_load<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    name: JObject<'env>,
) {
    guard(&mut env, |env| Ok(Module::find(key)?.load(&wire::text(env, &name)?)?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_loadGroup<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    names: JObjectArray<'env>,
) {
    guard(&mut env, |env| {
        let names = wire::read_texts(env, &names)?;
        Ok(Module::find(key)?.load_group(&names.iter().map(String::as_str).collect::<Vec<_>>())?)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_execute<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    name: JObject<'env>,
    inputs: JObjectArray<'env>,
) -> JObjectArray<'env> {
    guard(&mut env, |env| {
        let (module, name, inputs) =
            (Module::find(key)?, wire::text(env, &name)?, wire::read_inputs(env, &inputs)?);
        let values = wire::values(&inputs, &*module.meta(&name)?)?;
        module.run(&name, &values, |outputs| wire::write_outputs(env, outputs))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_reset<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
) {
    guard(&mut env, |_| Ok(Module::find(key)?.reset()?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_cancel<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
) {
    guard(&mut env, |_| Module::find(key).map(|module| module.cancel()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_snapshot<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
) -> jlong {
    guard(&mut env, |_| Ok(Module::find(key)?.snapshot()?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_restore<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    snapshot: jlong,
    _owner: JObject<'env>,
) {
    guard(&mut env, |_| Module::find(key)?.restore(snapshot))
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_etdump<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    path: JObject<'env>,
) -> jboolean {
    guard(&mut env, |env| Ok(Module::find(key)?.save_dump(&wire::text(env, &path)?)?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeModule_registered<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    backends: jboolean,
) -> JObjectArray<'env, JString<'env>> {
    guard(&mut env, |env| {
        let registry = pteron::standard_registry();
        let names: Vec<&str> = if backends {
            registry.backends().map(|backend| backend.id()).collect()
        } else {
            registry.kernels().map(|kernel| kernel.name()).collect()
        };
        wire::write_texts(env, &names)
    })
}
