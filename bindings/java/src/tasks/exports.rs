//! The functions that the JVM looks up by name. `NativeTask.java` declares them.
#![allow(unsafe_code, reason = "exporting a symbol is unsafe; these names are our own package's")]

use std::path::Path;

use jni::objects::{JDoubleArray, JFloatArray, JIntArray, JObject, JObjectArray, JString};
use jni::sys::{jboolean, jfloat, jint, jlong};
use jni::{Env, EnvUnowned};
use pteron_models::generate::{self, Message, Prompt};
use pteron_models::{Job, Model, Request, Step, Task, transcribe};

use super::{JOBS, MODELS, inputs};
use crate::errors::Result;
use crate::exports::guard;
use crate::module::{Module, find, keep, lock};
use crate::wire;

fn start(model: jlong, request: Request) -> Result<jlong> {
    let job = lock(&find(&MODELS, model)?.0).start(request)?;
    Ok(keep(&JOBS, (job.into(), model)))
}

fn with_job<T>(key: jlong, body: impl FnOnce(&mut Job) -> Result<T>) -> Result<T> {
    body(&mut lock(&find(&JOBS, key)?.0))
}

/// What `NativeTask.Piece` reads: a kind, a text, some numbers, and floats and tokens if there are any.
fn piece<'env>(
    env: &mut Env<'env>,
    texts: [&str; 2],
    numbers: &[f64],
    values: &[f32],
    tokens: &[u32],
) -> Result<JObjectArray<'env>> {
    let (doubles, floats) = (JDoubleArray::new(env, numbers.len())?, JFloatArray::new(env, values.len())?);
    let ints = JIntArray::new(env, tokens.len())?;
    doubles.set_region(env, 0, numbers)?;
    floats.set_region(env, 0, values)?;
    ints.set_region(env, 0, &tokens.iter().map(|&token| token as i32).collect::<Vec<_>>())?;
    let fields: [JObject; 4] =
        [wire::write_texts(env, &texts)?.into(), doubles.into(), floats.into(), ints.into()];
    let array = JObjectArray::<JObject>::new(env, fields.len(), JObject::null())?;
    fields.iter().enumerate().try_for_each(|(index, field)| array.set_element(env, index, field))?;
    Ok(array)
}

/// The program, and then its data files.
#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_programPaths<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    path: JObject<'env>,
    names: JObjectArray<'env>,
    contents: JObjectArray<'env>,
) -> JObjectArray<'env, JString<'env>> {
    guard(&mut env, |env| {
        let (program, data) = inputs::files(env, &path, &names, &contents)?.program_paths()?;
        let paths: Vec<_> = [&program].into_iter().chain(&data).map(|path| path.to_string_lossy()).collect();
        wire::write_texts(env, &paths.iter().map(|path| &**path).collect::<Vec<_>>())
    })
}

/// Loads a module's program, with that module's options.
#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_open<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    module: jlong,
    path: JObject<'env>,
    names: JObjectArray<'env>,
    contents: JObjectArray<'env>,
    tokenizer: JObject<'env>,
) -> jlong {
    guard(&mut env, |env| {
        let (module, files) = (Module::find(module)?, inputs::files(env, &path, &names, &contents)?);
        let tokenizer = (!tokenizer.is_null()).then(|| wire::text(env, &tokenizer)).transpose()?;
        let model =
            Model::load(&module.program, None, files, tokenizer.as_deref().map(Path::new), &module.options)?;
        let canceller = model.canceller();
        Ok(keep(&MODELS, (model.into(), canceller)))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_task<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
) -> JString<'env> {
    guard(&mut env, |env| Ok(env.new_string(lock(&find(&MODELS, key)?.0).task().name())?))
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_cancel<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
) {
    guard(&mut env, |_| find(&MODELS, key).map(|model| model.1.cancel()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_countTokens<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    text: JObject<'env>,
) -> jint {
    guard(&mut env, |env| {
        let found = find(&MODELS, key)?;
        let (model, text) = (lock(&found.0), wire::text(env, &text)?);
        model.task().expect(Task::Generate)?;
        Ok(model.generator().map_or(Ok(0), |generator| generator.count_tokens(&text))? as jint)
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_generate<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    prompt: JObject<'env>,
    is_messages: jboolean,
    images: JObjectArray<'env>,
    audio: JObjectArray<'env>,
    settings: JObject<'env>,
) -> jlong {
    guard(&mut env, |env| {
        let (text, settings) =
            (wire::text(env, &prompt)?, generate::Settings::from_json(&wire::text(env, &settings)?)?);
        let prompt = if is_messages { Prompt::from(Message::list_from_json(&text)?) } else { text.into() };
        let prompt = inputs::pictures(env, &images)?.into_iter().fold(prompt, Prompt::image);
        let prompt = inputs::recordings(env, &audio)?.into_iter().fold(prompt, Prompt::audio);
        start(key, Request::Generate(prompt, Box::new(settings)))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_transcribe<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    audio: JObjectArray<'env>,
    settings: JObject<'env>,
) -> jlong {
    guard(&mut env, |env| {
        let settings = transcribe::Settings::from_json(&wire::text(env, &settings)?)?;
        start(key, Request::Transcribe(inputs::recordings(env, &audio)?.remove(0), settings))
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_embed<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    texts: JObjectArray<'env>,
) -> jlong {
    guard(&mut env, |env| start(key, Request::Embed(wire::read_texts(env, &texts)?)))
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_classify<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    picture: JObjectArray<'env>,
    top: jint,
) -> jlong {
    guard(&mut env, |env| {
        start(key, Request::Classify(inputs::pictures(env, &picture)?.remove(0), top.max(0) as usize))
    })
}

/// The last piece has a transcript's language, or why a reply ended and its counts and times.
#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_next<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
) -> JObjectArray<'env> {
    guard(&mut env, |env| {
        let found = find(&JOBS, key)?;
        let mut job = lock(&found.0);
        let step = lock(&find(&MODELS, found.1)?.0).next(&mut job)?;
        match step {
            Step::Text(new) => piece(env, ["piece", &new.text], &[], &[], &[]),
            Step::Segment(said) => piece(env, ["piece", &said.text], &[said.start, said.end], &[], &[]),
            Step::Vector(vector) => piece(env, ["piece", ""], &[], &vector, &[]),
            Step::Class(class) => {
                piece(env, ["piece", &class.label], &[class.index as f64], &[class.probability], &[])
            }
            Step::Logits => {
                let (tokens, logits) = job.logits();
                piece(env, ["pause", ""], &[], logits, tokens)
            }
            Step::NeedsSamples => piece(env, ["pause", ""], &[], &[], &[]),
            Step::Pending | Step::Done => {
                let counts = job.reply().map(|reply| [reply.prompt_tokens as f64, reply.new_tokens as f64]);
                let times = job
                    .reply()
                    .map(|reply| [reply.prompt_time, reply.decode_time].map(|it| it.as_secs_f64()));
                let stop = job.reply().map(|reply| reply.stop.name());
                let text =
                    stop.or(job.transcript().and_then(|it| it.language.as_deref())).unwrap_or_default();
                piece(
                    env,
                    ["done", text],
                    &[counts.unwrap_or_default(), times.unwrap_or_default()].concat(),
                    &[],
                    &[],
                )
            }
        }
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_pauseAtLogits<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
) {
    guard(&mut env, |_| find(&JOBS, key).map(|job| lock(&job.0).pause_at_logits()))
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_setLogits<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    logits: JObject<'env>,
) {
    guard(&mut env, |env| with_job(key, |job| Ok(job.set_logits(&inputs::floats(env, &logits)?)?)))
}

/// Null ends the audio.
#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_feed<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    samples: JObject<'env>,
) {
    guard(&mut env, |env| {
        with_job(key, |job| {
            Ok(if samples.is_null() { job.end_audio() } else { job.feed(&inputs::floats(env, &samples)?) }?)
        })
    })
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_progress<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
) -> jfloat {
    guard(&mut env, |_| with_job(key, |job| Ok(job.progress().unwrap_or(-1.0))))
}

#[unsafe(no_mangle)]
extern "system" fn Java_org_pteron_NativeTask_format<'env>(
    mut env: EnvUnowned<'env>,
    _: JObject<'env>,
    key: jlong,
    format: JObject<'env>,
) -> JString<'env> {
    guard(&mut env, |env| {
        with_job(key, |job| {
            let made = job.format(&wire::text(env, &format)?)?;
            Ok(env.new_string(made)?)
        })
    })
}
