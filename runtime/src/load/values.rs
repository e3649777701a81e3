//! Decodes a method's table of values.

use alloc::sync::Arc;
use alloc::vec::Vec;

use pteron_schema::flatbuffers::{Follow, Vector};
use pteron_schema::pte;

use super::{lookup, tensors};
use crate::plan::{Operand, Plan, Region};
use crate::{InitContext, Result, ValueInfo, bail, ensure, error, table};

/// The file's values, by their indices.
pub(super) struct Values(Vec<Operand>);

impl Values {
    pub fn get(&self, index: impl Into<i64>) -> Result<&Operand> {
        let index = index.into();
        let found = usize::try_from(index).ok().and_then(|index| self.0.get(index));
        found.ok_or_else(|| error!(InvalidFile, "there is no value {index}"))
    }

    fn all(&self, indices: Option<Vector<i32>>) -> Result<Vec<Operand>> {
        table::collect(indices.unwrap_or_default().iter().map(|index| self.get(index).cloned()))
    }

    fn list(&self, value: pte::Value, plan: &mut Plan) -> Result<Operand> {
        if let Some(list) = value.data_as_int_list() {
            let scalars = list.items().unwrap_or_default().iter().map(|index| match self.get(index)? {
                Operand::Scalar(scalar) => Ok(*scalar),
                other => bail!(InvalidFile, "a list of integers holds {}", other.kind()),
            });
            Ok(plan.add_int_list(table::collect(scalars)?.into()))
        } else if let Some(list) = value.data_as_double_list() {
            Ok(Operand::Doubles(shared(list.items(), |item| item)))
        } else if let Some(list) = value.data_as_bool_list() {
            Ok(Operand::Bools(shared(list.items(), |byte| byte != 0)))
        } else if let Some(list) = value.data_as_tensor_list().or(value.data_as_optional_tensor_list()) {
            let slots = list.items().unwrap_or_default().iter().map(|index| match index {
                -1 => Ok(None),
                _ => match self.get(index)? {
                    Operand::Tensor(slot) => Ok(Some(*slot)),
                    Operand::None => Ok(None),
                    Operand::Scalar(scalar) if plan.scalars[*scalar].is_none() => Ok(None),
                    other => bail!(InvalidFile, "a list of tensors holds {}", other.kind()),
                },
            });
            Ok(Operand::Tensors(table::collect(slots)?.into()))
        } else {
            bail!(InvalidFile, "its kind, {}, is unknown", value.data_type().0)
        }
    }
}

/// Counting by index lets the list be allocated once, and not copied.
fn shared<'a, T: Follow<'a> + 'a, U>(
    items: Option<Vector<'a, T>>,
    convert: impl Fn(T::Inner) -> U,
) -> Arc<[U]> {
    let items = items.unwrap_or_default();
    (0..items.len()).map(|index| convert(items.get(index))).collect()
}

/// Fills in the plan's slots, scalars, lists, inputs and outputs.
#[inline(never)]
pub(super) fn decode(cx: &InitContext, method: pte::Method, plan: &mut Plan) -> Result<Values> {
    let source = method.values().unwrap_or_default();
    let name = method.name().unwrap_or_default();
    let locate = |index: usize| {
        move |error: crate::Error| match error.kind() {
            crate::ErrorKind::NotFound => error,
            _ => error.within(format_args!("value {index} of `{name}`")),
        }
    };
    cx.budget.charge_values(source.len())?;
    let arenas = plan.regions.len();
    let (mut values, mut lists) = (Values(table::with_room(source.len())?), Vec::new());
    for (index, value) in source.iter().enumerate() {
        let operand = match value.data_as_tensor() {
            Some(tensor) => {
                Operand::Tensor(tensors::decode(cx, tensor, index, arenas, plan).map_err(locate(index))?)
            }
            None => match ValueInfo::read(value)? {
                Some(ValueInfo::Scalar(scalar)) => Operand::Scalar(plan.add_scalar(Some(scalar))),
                Some(ValueInfo::Text(text)) => Operand::Text(text.into()),
                Some(_) => Operand::None,
                None => {
                    lists.push(index);
                    // A stand-in that no list accepts as an item, so a list cannot hold a list or itself.
                    Operand::Bools([].into())
                }
            },
        };
        values.0.push(operand);
    }
    // An integer that was exported as dynamic is stored as None, so such an input needs somewhere to be put.
    for index in method.inputs().unwrap_or_default() {
        if lookup(source, index, "value")?.data_type() == pte::ValueData::Null {
            values.0[index as usize] = Operand::Scalar(plan.add_scalar(None));
        }
    }
    // Lists come last because they may name later values.
    for index in lists {
        values.0[index] = values.list(source.get(index), plan).map_err(locate(index))?;
    }
    plan.inputs = values.all(method.inputs())?;
    plan.outputs = values.all(method.outputs())?;
    for slot in plan.inputs.iter().flat_map(Operand::slots) {
        let writable = matches!(plan.regions[plan.slots[slot].place.region], Region::Arena(_));
        ensure!(writable, InvalidFile, "an input of `{name}` is a constant");
    }
    Ok(values)
}
