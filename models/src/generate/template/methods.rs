//! The methods of Python's dictionaries and lists. Those that change one are forbidden, as in Transformers' sandbox.

use minijinja::value::ValueKind;
use minijinja::{State, Value};

use super::budget::{weigh, weigh_all, weighed};
use super::value::{Kind, bind, elements, is_dict, items, pairs, sequence};
use super::{Result, invalid, strings};

pub(super) fn call(state: &State, value: &Value, name: &str, args: &[Value]) -> Result {
    weigh_all(args)?;
    if !is_dict(value) && matches!(value.kind(), ValueKind::Map | ValueKind::Plain) {
        return value.call_method(state, name, args);
    }
    weigh(value)?;
    if let Some(text) = value.as_str() {
        return weighed(strings::method(text, name, args));
    }
    let ([first, second], view) = (bind(args, ["", ""])?, |name, all| sequence(Kind::View(name), all));
    weighed(Ok(match (value.kind(), name) {
        (ValueKind::Map, "keys") => view("keys", elements(value)?),
        (ValueKind::Map, "values") => view("values", pairs(value).into_iter().map(|pair| pair.1).collect()),
        (ValueKind::Map, "items") => view("items", items(value)),
        (ValueKind::Map, "get") => match value.get_item(&first)? {
            found if !found.is_undefined() => found,
            _ if args.len() > 1 => second,
            _ => Value::from(()),
        },
        (ValueKind::Map | ValueKind::Seq, "copy") => value.clone(),
        (ValueKind::Seq, "count") => value.try_iter()?.filter(|element| *element == first).count().into(),
        (ValueKind::Seq, "index") => {
            let index = value.try_iter()?.position(|element| element == first);
            index.ok_or_else(|| invalid("`index` did not find its value"))?.into()
        }
        (kind, _) => return Err(invalid(format!("a {kind} value has no method `{name}`"))),
    }))
}
