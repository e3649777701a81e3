//! Writes a method's values.

use pteron_runtime::Result;
use pteron_schema::flatbuffers::WIPOffset;
use pteron_schema::pte;

use super::Writer;
use crate::model::{Data, Tensor, Value};

impl<'a> Writer<'a> {
    pub(super) fn value(&mut self, value: &'a Value) -> Result<WIPOffset<pte::Value<'a>>> {
        macro_rules! data {
            ($kind:ident, $($table:tt)*) => { (pte::ValueData::$kind, create!(self, $($table)*).as_union_value()) };
        }
        // A field that equals its default is left out, which would turn -0.0 into 0.0.
        self.fbb.force_defaults(matches!(value, Value::Double(_)));
        let (data_type, data) = match value {
            Value::None => data!(Null, Null, NullArgs {}),
            Value::Int(value) => data!(Int, Int, IntArgs { value: *value }),
            Value::Bool(value) => data!(Bool, Bool, BoolArgs { value: u8::from(*value) }),
            Value::Double(value) => data!(Double, Double, DoubleArgs { value: *value }),
            Value::Text(text) => data!(Text, Text, TextArgs { value: self.text(text) }),
            Value::Tensor(tensor) => (pte::ValueData::Tensor, self.tensor(tensor)?.as_union_value()),
            Value::IntList(items) => {
                let items = self.fbb.create_vector_from_iter(items.iter().map(|&item| item as isize as i64));
                data!(IntList, IntList, IntListArgs { items: Some(items) })
            }
            Value::DoubleList(items) => {
                data!(DoubleList, DoubleList, DoubleListArgs { items: Some(self.fbb.create_vector(items)) })
            }
            Value::BoolList(items) => {
                let items = self.fbb.create_vector_from_iter(items.iter().map(|&item| u8::from(item)));
                data!(BoolList, BoolList, BoolListArgs { items: Some(items) })
            }
            Value::TensorList(items) => {
                data!(TensorList, IndexList, IndexListArgs { items: self.ints(items)? })
            }
            Value::OptionalTensorList(items) => {
                data!(OptionalTensorList, IndexList, IndexListArgs { items: self.ints(items)? })
            }
        };
        self.fbb.force_defaults(false);
        Ok(create!(self, Value, ValueArgs { data_type, data: Some(data) }))
    }

    fn tensor(&mut self, tensor: &'a Tensor) -> Result<WIPOffset<pte::Tensor<'a>>> {
        let (location, device) = (i8::from(matches!(tensor.data, Data::External)), tensor.device);
        let extra = (tensor.name.is_some() || location != 0 || device != 0).then(|| {
            let name = tensor.name.as_ref().and_then(|name| self.text(name));
            create!(self, TensorExtra, TensorExtraArgs { initial_values_index: 0, name, location, device })
        });
        let args = pte::TensorArgs {
            dtype: tensor.dtype as i8,
            storage_offset: tensor.storage_offset,
            sizes: self.ints(&tensor.shape)?,
            dim_order: Some(self.fbb.create_vector(&tensor.dim_order)),
            data_index: match &tensor.data {
                Data::Stored(bytes) if bytes.is_empty() => 0,
                Data::Stored(bytes) if tensor.allocation.is_some() => self.initial.add(bytes) + 1,
                Data::Stored(bytes) => self.constants.add(bytes) + 1,
                Data::None | Data::External => 0,
            },
            allocation: tensor.allocation.map(|allocation| self.allocation(allocation)),
            dynamism: tensor.dynamism as i8,
            extra,
        };
        Ok(pte::Tensor::create(&mut self.fbb, &args))
    }
}
