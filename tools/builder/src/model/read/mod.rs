//! From a file to a [`Program`].

mod instructions;

use pteron_runtime::{Bytes, DType, Result, bail, error};
use pteron_schema::flatbuffers::{Follow, Vector};
use pteron_schema::{ProgramFile, pte};

use super::{Allocation, Data, Delegate, Dynamism, Method, Program, Tensor, Value};

pub(super) fn program(bytes: Bytes, name: &str) -> Result<Program> {
    let file = &ProgramFile::parse(bytes).map_err(|why| error!(InvalidFile, "{name} {why}"))?;
    let program = Reader { file, root: file.root() }.program();
    program.map_err(|why| error!(InvalidFile, "{name} is damaged: {why}; download or export it again"))
}

struct Reader<'a> {
    file: &'a ProgramFile<Bytes>,
    root: pte::Program<'a>,
}

impl Reader<'_> {
    fn program(&self) -> Result<Program> {
        let methods = self.root.methods().unwrap_or_default().iter().map(|method| self.method(method));
        let named = self.root.named_data().unwrap_or_default().iter();
        let named = named.map(|entry| Ok((text(entry.key()), self.segment(entry.segment())?)));
        Ok(Program { methods: methods.collect::<Result<_>>()?, named_data: named.collect::<Result<_>>()? })
    }

    fn method(&self, method: pte::Method) -> Result<Method> {
        let name = text(method.name());
        let values = method.values().unwrap_or_default().iter().enumerate().map(|(index, value)| {
            self.value(value).map_err(|error| error.within(format_args!("value {index} of `{name}`")))
        });
        let delegates = method.delegates().unwrap_or_default().iter().enumerate().map(|(index, delegate)| {
            self.delegate(delegate).map_err(|e| e.within(format_args!("delegate {index} of `{name}`")))
        });
        let nesting = method.nesting().map(|nesting| [text(nesting.inputs()), text(nesting.outputs())]);
        Ok(Method {
            nesting: nesting.unwrap_or_default(),
            values: values.collect::<Result<_>>()?,
            inputs: indices(method.inputs()),
            outputs: indices(method.outputs()),
            instructions: instructions::read(method, &name)?,
            delegates: delegates.collect::<Result<_>>()?,
            arena_sizes: method.arena_sizes().unwrap_or_default().iter().map(|size| size as u64).collect(),
            name,
        })
    }

    fn value(&self, value: pte::Value) -> Result<Value> {
        Ok(if let Some(tensor) = value.data_as_tensor() {
            Value::Tensor(self.tensor(tensor)?)
        } else if let Some(int) = value.data_as_int() {
            Value::Int(int.value())
        } else if let Some(flag) = value.data_as_bool() {
            Value::Bool(flag.value() != 0)
        } else if let Some(double) = value.data_as_double() {
            Value::Double(double.value())
        } else if let Some(string) = value.data_as_text() {
            Value::Text(text(string.value()))
        } else if let Some(list) = value.data_as_int_list() {
            let index = |item: i64| usize::try_from(item).unwrap_or(usize::MAX);
            Value::IntList(list.items().unwrap_or_default().iter().map(index).collect())
        } else if let Some(list) = value.data_as_double_list() {
            Value::DoubleList(list.items().unwrap_or_default().iter().collect())
        } else if let Some(list) = value.data_as_bool_list() {
            Value::BoolList(list.items().unwrap_or_default().iter().map(|byte| byte != 0).collect())
        } else if let Some(list) = value.data_as_tensor_list() {
            Value::TensorList(indices(list.items()))
        } else if let Some(list) = value.data_as_optional_tensor_list() {
            Value::OptionalTensorList(indices(list.items()))
        } else if value.data_type() == pte::ValueData::Null {
            Value::None
        } else {
            bail!("its kind, {}, is unknown", value.data_type().0)
        })
    }

    fn tensor(&self, source: pte::Tensor) -> Result<Tensor> {
        let (code, extra) = (source.dtype(), source.extra());
        let mut tensor = Tensor {
            dtype: DType::from_code(code.into()).ok_or_else(|| error!("its dtype, {code}, is unknown"))?,
            shape: indices(source.sizes()),
            dim_order: source.dim_order().unwrap_or_default().bytes().into(),
            dynamism: match source.dynamism() {
                0 => Dynamism::Static,
                1 => Dynamism::Bounded,
                2 => Dynamism::Unbounded,
                other => bail!("its kind of shape, {other}, is unknown"),
            },
            allocation: source.allocation().map(allocation),
            data: Data::None,
            name: extra.and_then(|extra| extra.name()).map(Into::into),
            storage_offset: source.storage_offset(),
            device: extra.map_or(0, |extra| extra.device()),
        };
        if extra.is_some_and(|extra| extra.location() == 1) {
            tensor.data = Data::External;
        } else if source.data_index() != 0 {
            let len = tensor.byte_len().ok_or_else(|| error!("its shape is impossibly large"))?;
            let bytes = if len == 0 { Some(Bytes::default()) } else { self.stored(source)?.slice(0..len) };
            tensor.data = Data::Stored(bytes.ok_or_else(|| error!("the file lacks its {len} bytes"))?);
        }
        Ok(tensor)
    }

    /// Bytes that start with those of a constant or an initial value.
    fn stored(&self, tensor: pte::Tensor) -> Result<Bytes> {
        let index = tensor.data_index();
        let constants = self.root.constants().filter(|parts| !parts.offsets().unwrap_or_default().is_empty());
        let parts = match (tensor.allocation(), constants) {
            (Some(_), _) => lookup(self.root.initial_values(), 0, "segment of initial values")?,
            (None, Some(parts)) => parts,
            (None, None) => {
                return Ok(self.inline(lookup(self.root.inline_constants(), index, "constant")?.bytes()));
            }
        };
        let (segment, offset) = (self.segment(parts.segment())?, lookup(parts.offsets(), index, "constant")?);
        let rest = usize::try_from(offset).ok().and_then(|offset| segment.slice(offset..segment.len()));
        rest.ok_or_else(|| error!("constant {index} starts past the end of its segment"))
    }

    fn delegate(&self, delegate: pte::Delegate) -> Result<Delegate> {
        let processed = delegate.payload().map(|payload| match payload.location() {
            0 => Ok(self.inline(lookup(self.root.inline_payloads(), payload.index(), "payload")?.bytes())),
            1 => self.segment(payload.index()),
            other => bail!("its payload's location, {other}, is unknown"),
        });
        let spec = |spec: pte::CompileSpec| (text(spec.key()), self.inline(spec.value()));
        Ok(Delegate {
            backend: text(delegate.backend()),
            processed: processed.transpose()?,
            pieces: None,
            specs: delegate.specs().map(|specs| specs.iter().map(spec).collect()),
        })
    }

    fn segment(&self, index: u32) -> Result<Bytes> {
        let range = self.file.segments().get(index as usize);
        let bytes = range.and_then(|range| self.file.bytes().slice(range.clone()));
        bytes.ok_or_else(|| error!("there is no segment {index}"))
    }

    fn inline(&self, bytes: Option<Vector<u8>>) -> Bytes {
        self.file.bytes().slice(self.file.locate(bytes.unwrap_or_default().bytes())).unwrap_or_default()
    }
}

fn allocation(source: pte::Allocation) -> Allocation {
    let offset = u64::from(source.offset_low()) | u64::from(source.offset_high()) << 32;
    Allocation { arena: source.arena(), offset }
}

fn lookup<'a, T: Follow<'a> + 'a>(items: Option<Vector<'a, T>>, index: u32, what: &str) -> Result<T::Inner> {
    let items = items.filter(|items| (index as usize) < items.len());
    Ok(items.ok_or_else(|| error!("there is no {what} {index}"))?.get(index as usize))
}

fn indices(items: Option<Vector<i32>>) -> Vec<usize> {
    items.unwrap_or_default().iter().map(|item| item as usize).collect()
}

fn text(text: Option<&str>) -> String {
    text.unwrap_or_default().into()
}
