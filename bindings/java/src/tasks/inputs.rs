//! Reads what `Picture.java`, `Audio.java` and `Model.java` pass.

use jni::Env;
use jni::objects::{JFloatArray, JIntArray, JObject, JObjectArray, JString};
use pteron_models::{Audio, Files, Picture};

use crate::errors::Result;
use crate::wire;

pub fn floats(env: &mut Env, array: &JObject) -> Result<Vec<f32>> {
    let array = env.as_cast::<JFloatArray>(array)?;
    let mut values = vec![0.0; array.len(env)?];
    array.get_region(env, 0, &mut values)?;
    Ok(values)
}

/// A path or else null, and the names and bytes of files in memory.
pub fn files(env: &mut Env, path: &JObject, names: &JObjectArray, contents: &JObjectArray) -> Result<Files> {
    if !path.is_null() {
        return Ok(Files::open(wire::text(env, path)?)?);
    }
    let contents = wire::each(env, contents.len(env)?, |env, index| {
        let bytes = contents.get_element(env, index)?;
        wire::bytes(env, &bytes, 0)
    })?;
    Ok(Files::from_bytes(wire::read_texts(env, names)?.into_iter().zip(contents)))
}

/// Each item is two elements: a source, and null or two numbers that describe it.
fn pairs<T>(
    env: &mut Env,
    items: &JObjectArray,
    read: impl Fn(&mut Env, &JObject, Option<[usize; 2]>) -> Result<T>,
) -> Result<Vec<T>> {
    wire::each(env, items.len(env)? / 2, |env, index| {
        let (source, described) =
            (items.get_element(env, 2 * index)?, items.get_element(env, 2 * index + 1)?);
        let mut numbers = [0; 2];
        if !described.is_null() {
            env.as_cast::<JIntArray>(&described)?.get_region(env, 0, &mut numbers)?;
        }
        read(env, &source, (!described.is_null()).then_some(numbers.map(|number| number.max(0) as usize)))
    })
}

pub fn pictures(env: &mut Env, items: &JObjectArray) -> Result<Vec<Picture>> {
    pairs(env, items, |env, source, size| {
        Ok(match size {
            Some([width, height]) => Picture::from_pixels(&wire::bytes(env, source, 0)?, width, height),
            None if env.as_cast::<JString>(source).is_ok() => Picture::open(wire::text(env, source)?),
            None => Picture::from_bytes(&wire::bytes(env, source, 0)?),
        }?)
    })
}

pub fn recordings(env: &mut Env, items: &JObjectArray) -> Result<Vec<Audio>> {
    pairs(env, items, |env, source, format| {
        Ok(match format {
            Some([rate, channels]) if source.is_null() => Audio::live(rate as u32, channels)?,
            Some([rate, channels]) => Audio::from_samples(floats(env, source)?, rate as u32, channels)?,
            None if env.as_cast::<JString>(source).is_ok() => Audio::open(wire::text(env, source)?)?,
            None => Audio::from_bytes(wire::bytes(env, source, 0)?),
        })
    })
}
