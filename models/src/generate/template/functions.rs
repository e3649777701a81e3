//! The functions of Jinja, and the two that Transformers adds.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use chrono::format::StrftimeItems;
use minijinja::value::{Object, ObjectRepr, Rest};
use minijinja::{Environment, State, Value};

use super::budget::{self, weigh_all, weighed};
use super::value::{bind, elements, integer_or, is_dict, pairs, split_keywords, string, text};
use super::{Result, invalid, operators};

pub(super) fn add(environment: &mut Environment, clock: fn() -> Duration) {
    let mut add = |name: &'static str, function: fn(&[Value]) -> Result| {
        environment
            .add_function(name, move |args: Rest<Value>| weigh_all(&args).and_then(|_| function(&args)));
    };
    add("raise_exception", |args| Err(invalid(text(&bind(args, ["message"])?[0]))));
    add("range", range);
    add("dict", |args| weighed(dict(args)));
    add("namespace", |args| minijinja::functions::namespace(Some(dict(args)?)));
    add("joiner", |args| Ok(minijinja_contrib::globals::joiner(args.first().cloned())));
    add("cycler", |args| Ok(Value::from_object(Cycler { values: args.into(), place: 0.into() })));
    environment.add_function("strftime_now", move |args: Rest<Value>| {
        weigh_all(&args)?;
        weighed(strftime_now(string(&bind(&args, ["format"])?[0])?, clock))
    });
}

fn strftime_now(format: &str, clock: fn() -> Duration) -> Result {
    // Python's time has no zone, and its fraction is in microseconds.
    let python = |part: &str| part.replace("%f", "%6f").replace("%z", "").replace("%Z", "");
    let format = format.split("%%").map(python).collect::<Vec<_>>().join("%%");
    budget::spend(format.len(), 16)?;
    let mut text = String::new();
    // A browser's clock counts from 1970, in the local zone.
    let now = if crate::IS_BARE_WASM {
        (chrono::DateTime::UNIX_EPOCH + clock()).into()
    } else {
        chrono::Local::now().fixed_offset()
    };
    now.format_with_items(StrftimeItems::new_lenient(&format)).write_to(&mut text)?;
    Ok(text.into())
}

fn range(args: &[Value]) -> Result {
    let [first, second, step] = bind(args, ["", "", ""])?;
    let (start, stop) = if args.len() > 1 { (first, second) } else { (0.into(), first) };
    let numbers = operators::steps(integer_or(&start, 0)?, integer_or(&stop, 0)?, integer_or(&step, 1)?)?;
    budget::collect(numbers).map(Value::from)
}

fn dict(args: &[Value]) -> Result {
    let pair = |pair: &Value| Ok((pair.get_item_by_index(0)?, pair.get_item_by_index(1)?));
    let (positional, keywords) = split_keywords(args);
    let given = match positional.first() {
        Some(dict) if is_dict(dict) => pairs(dict),
        Some(list) => elements(list)?.iter().map(pair).collect::<Result<_>>()?,
        None => Vec::new(),
    };
    Ok(given.into_iter().chain(pairs(&keywords)).collect())
}

#[derive(Debug)]
struct Cycler {
    values: Vec<Value>,
    place: AtomicUsize,
}

impl Cycler {
    fn at(&self, place: usize) -> Option<Value> {
        self.values.get(place.checked_rem(self.values.len())?).cloned()
    }
}

impl Object for Cycler {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.at(self.place.load(Relaxed)).filter(|_| key.as_str() == Some("current"))
    }

    fn call_method(self: &Arc<Self>, _: &State, name: &str, _: &[Value]) -> Result {
        match name {
            "next" => Ok(self.at(self.place.fetch_add(1, Relaxed)).unwrap_or_default()),
            "reset" => {
                self.place.store(0, Relaxed);
                Ok(Value::from(()))
            }
            _ => Err(invalid(format!("a cycler has no method `{name}`"))),
        }
    }
}
