//! How values cross to and from Java. `Wire.java` is the other half, and describes the format.

use jni::Env;
use jni::objects::{JByteArray, JLongArray, JObject, JObjectArray, JString};
use pteron::{Bytes, DType, DimOrder, Scalar, Tensor, Value, ValueInfo, bail, error};

use crate::direct::Direct;
use crate::errors::Result;

const NONE: i64 = 0;
const TENSOR: i64 = 1;
const STRING: i64 = 2;
const DOUBLE: i64 = 3;
const INT: i64 = 4;
const BOOL: i64 = 5;

/// An input that needs nothing more from the JVM.
pub enum Input {
    Plain(Value<'static>),
    Text(String),
    Tensor(Bytes, DType, Vec<usize>, Layout),
}

/// `Layout.java`, after a value for none.
#[derive(Clone, Copy)]
pub enum Layout {
    Unstated,
    RowMajor,
    ChannelsLast,
    AsExported,
}

const LAYOUTS: [Layout; 4] = [Layout::Unstated, Layout::RowMajor, Layout::ChannelsLast, Layout::AsExported];

impl Layout {
    fn order(self, shape: &[usize], input: Option<&ValueInfo>) -> pteron::Result<DimOrder> {
        let exported = match input {
            Some(ValueInfo::Tensor(info)) if info.shape().len() == shape.len() => info.dim_order(),
            _ => DimOrder::CONTIGUOUS,
        };
        Ok(match self {
            // ExecuTorch would pass the bytes as they are, and pteron's other APIs would rearrange them.
            Self::Unstated if !exported.is_row_major(shape) => bail!(
                InvalidInput,
                "it was exported with dim order {:?}, so say how the tensor's data lies: call withLayout with \
                 Layout.ROW_MAJOR (NCHW), CHANNELS_LAST (NHWC), or AS_EXPORTED (as ExecuTorch takes it)",
                Vec::from_iter(exported.axes(shape.len()))
            ),
            Self::Unstated | Self::RowMajor => DimOrder::CONTIGUOUS,
            Self::ChannelsLast => DimOrder::new([0].into_iter().chain(2..shape.len()).chain([1]))
                .filter(|_| shape.len() > 1)
                .ok_or_else(|| error!(InvalidInput, "shape {shape:?} has no axis of channels"))?,
            Self::AsExported => exported,
        })
    }
}

impl Input {
    /// `input` is what the method takes at this position.
    pub fn value(&self, input: Option<&ValueInfo>) -> pteron::Result<Value<'_>> {
        Ok(match self {
            Self::Plain(value) => *value,
            Self::Text(text) => Value::Text(text),
            Self::Tensor(bytes, dtype, shape, layout) => {
                Tensor::from_bytes(bytes, *dtype, shape)?.with_dim_order(layout.order(shape, input)?)?.into()
            }
        })
    }
}

pub fn text(env: &Env, object: &JObject) -> Result<String> {
    Ok(env.as_cast::<JString>(object)?.try_to_string(env)?)
}

/// A copy of a `byte[]` if `element_size` is 0, and else a direct buffer with elements of that size.
pub fn bytes(env: &mut Env, object: &JObject, element_size: usize) -> Result<Bytes> {
    if element_size > 0 {
        return Ok(Bytes::new(Direct::new(env, object, element_size)?));
    }
    Ok(env.convert_byte_array(env.as_cast::<JByteArray>(object)?)?.into())
}

/// Calls `visit` with each index below `count`. The JVM has room for few local references, so each call's are freed.
pub fn each<T>(
    env: &mut Env,
    count: usize,
    mut visit: impl FnMut(&mut Env, usize) -> Result<T>,
) -> Result<Vec<T>> {
    (0..count).map(|index| env.with_local_frame(16, |env| visit(env, index))).collect()
}

pub fn read_inputs(env: &mut Env, pairs: &JObjectArray) -> Result<Vec<Input>> {
    each(env, pairs.len(env)? / 2, |env, index| {
        let (array, payload) = (pairs.get_element(env, 2 * index)?, pairs.get_element(env, 2 * index + 1)?);
        let array = env.cast_local::<JLongArray>(array)?;
        let mut header = vec![0; array.len(env)?];
        array.get_region(env, 0, &mut header)?;
        let scalar = |scalar| Input::Plain(Value::Scalar(scalar));
        Ok(match header[..] {
            [NONE] => Input::Plain(Value::None),
            [STRING] => Input::Text(text(env, &payload)?),
            [DOUBLE, bits] => scalar(Scalar::Double(f64::from_bits(bits as u64))),
            [INT, whole] => scalar(Scalar::Int(whole)),
            [BOOL, truth] => scalar(Scalar::Bool(truth != 0)),
            [TENSOR, code, detail @ 0..0x400, ref shape @ ..] if detail & 0xFF <= 8 => {
                let (element_size, layout) = (detail as usize & 0xFF, LAYOUTS[detail as usize >> 8]);
                let dtype =
                    DType::from_code(code).ok_or_else(|| error!(InvalidInput, "{code} is not a dtype"))?;
                let shape = shape.iter().map(|&size| usize::try_from(size).unwrap_or(usize::MAX)).collect();
                Input::Tensor(bytes(env, &payload, element_size)?, dtype, shape, layout)
            }
            _ => Err(error!(
                InvalidInput,
                "the Java classes and the native library are of different versions"
            ))?,
        })
    })
}

pub fn write_outputs<'env>(env: &mut Env<'env>, values: &[Value]) -> Result<JObjectArray<'env>> {
    let pairs = JObjectArray::<JObject>::new(env, 2 * values.len(), JObject::null())?;
    each(env, values.len(), |env, index| put_value(env, &pairs, index, &values[index]))?;
    Ok(pairs)
}

pub fn write_infos<'env>(env: &mut Env<'env>, infos: &[ValueInfo]) -> Result<JObjectArray<'env>> {
    let pairs = JObjectArray::<JObject>::new(env, 2 * infos.len(), JObject::null())?;
    each(env, infos.len(), |env, index| match &infos[index] {
        ValueInfo::Tensor(info) => {
            let header = tensor_header(info.dtype(), info.is_dynamic(), info.shape());
            put(env, &pairs, index, &header, &JObject::null())
        }
        ValueInfo::Scalar(scalar) => put_value(env, &pairs, index, &Value::Scalar(*scalar)),
        ValueInfo::Text(text) => put_value(env, &pairs, index, &Value::Text(text)),
        _ => put_value(env, &pairs, index, &Value::None),
    })?;
    Ok(pairs)
}

pub fn write_texts<'env>(env: &mut Env<'env>, texts: &[&str]) -> Result<JObjectArray<'env, JString<'env>>> {
    let array = JObjectArray::<JString>::new(env, texts.len(), JString::null())?;
    each(env, texts.len(), |env, index| {
        let text = env.new_string(texts[index])?;
        Ok(array.set_element(env, index, text)?)
    })?;
    Ok(array)
}

fn tensor_header(dtype: DType, dynamic: bool, shape: &[usize]) -> Vec<i64> {
    [TENSOR, dtype as i64, dynamic.into()].into_iter().chain(shape.iter().map(|&size| size as i64)).collect()
}

fn put_value(env: &mut Env, pairs: &JObjectArray, index: usize, value: &Value) -> Result<()> {
    let (header, payload) = match value {
        Value::None => (vec![NONE], JObject::null()),
        Value::Text(text) => (vec![STRING], env.new_string(text)?.into()),
        Value::Scalar(Scalar::Bool(truth)) => (vec![BOOL, i64::from(*truth)], JObject::null()),
        Value::Scalar(Scalar::Int(whole)) => (vec![INT, *whole], JObject::null()),
        Value::Scalar(number) => (vec![DOUBLE, number.to_f64().to_bits() as i64], JObject::null()),
        Value::Tensor(tensor) => {
            (tensor_header(tensor.dtype(), false, tensor.shape()), row_major(env, tensor)?.into())
        }
        other => Err(error!(Unsupported, "Java has no type for {other}"))?,
    };
    put(env, pairs, index, &header, &payload)
}

fn row_major<'env>(env: &mut Env<'env>, tensor: &Tensor) -> Result<JByteArray<'env>> {
    let len = tensor.bytes().len();
    if i32::try_from(len).is_err() {
        Err(error!(Limit, "an output has {len} bytes, which is more than a Java array holds"))?;
    }
    if tensor.is_row_major() {
        return Ok(env.byte_array_from_slice(tensor.bytes())?);
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(pteron::Error::from)?;
    bytes.resize(len, 0);
    tensor.copy_to(&mut bytes, DimOrder::CONTIGUOUS)?;
    Ok(env.byte_array_from_slice(&bytes)?)
}

fn put(env: &mut Env, pairs: &JObjectArray, index: usize, header: &[i64], payload: &JObject) -> Result<()> {
    let array = JLongArray::new(env, header.len())?;
    array.set_region(env, 0, header)?;
    pairs.set_element(env, 2 * index, &array)?;
    Ok(pairs.set_element(env, 2 * index + 1, payload)?)
}

pub fn read_texts(env: &mut Env, texts: &JObjectArray) -> Result<Vec<String>> {
    each(env, texts.len(env)?, |env, index| {
        let object = texts.get_element(env, index)?;
        text(env, &object)
    })
}

/// The inputs for a method.
pub fn values<'a>(inputs: &'a [Input], meta: &pteron::MethodMeta) -> pteron::Result<Vec<Value<'a>>> {
    let value = |(index, input): (usize, &'a Input)| {
        input
            .value(meta.inputs().get(index))
            .map_err(|why| why.within(format_args!("input {index} of `{}`", meta.name())))
    };
    inputs.iter().enumerate().map(value).collect()
}
