//! Renders a chat template as Transformers does with Python's Jinja.
//!
//! minijinja parses the template and runs its statements. Its values do not behave quite like Python's, and it bounds
//! steps but not sizes, so `rewrite` sends every operation on a value to the modules here.

mod budget;
mod filters;
mod format;
mod functions;
mod json;
mod methods;
mod operators;
mod predicates;
mod rewrite;
mod sequences;
mod source;
mod strings;
mod value;

use std::time::Duration;

use minijinja::value::Rest;
use minijinja::{Environment, Error, ErrorKind, State, Value};
use pteron::error;
use serde_json::Value as Json;

use crate::IS_BARE_WASM;
use crate::guard::contain;

type Result<T = Value> = std::result::Result<T, Error>;

/// Enough for the deepest template that `source` lets through, without optimisation. Little of it is touched.
const STACK: usize = 32 << 20;

fn invalid(why: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, why.into())
}

/// `variables` is an object of all that the template sees. `clock` is used only where the system has none.
pub(super) fn render(
    template: &str,
    variables: &Json,
    max_memory: u64,
    clock: fn() -> Duration,
) -> pteron::Result<String> {
    let work = || contain(|| run(template, variables, max_memory, clock));
    let on_thread = || {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(STACK).spawn_scoped(scope, work);
            thread.map(|thread| thread.join().ok().flatten())
        })
    };
    let rendered = if IS_BARE_WASM { Ok(work()) } else { on_thread() };
    match rendered.map_err(|why| error!(Limit, "no thread could be started for the chat template: {why}"))? {
        Some(Ok(prompt)) => Ok(prompt),
        Some(Err(why)) => {
            let cause = match why.kind() {
                ErrorKind::OutOfFuel => "it takes more steps than its limit allows".into(),
                kind => why.detail().map_or_else(|| kind.to_string(), String::from),
            };
            let cause: String =
                cause.chars().take(500).map(|c| if c.is_control() { ' ' } else { c }).collect();
            let line = why.line().map(|line| format!(" at line {line}")).unwrap_or_default();
            Err(error!(InvalidInput, "the chat template failed{line}: {cause}"))
        }
        None => Err(error!(InvalidInput, "the chat template is damaged; download it again")),
    }
}

fn run(template: &str, variables: &Json, max_memory: u64, clock: fn() -> Duration) -> Result<String> {
    let source = rewrite::rewrite(template)?;
    let mut environment = Environment::empty();
    environment.set_debug(false);
    environment.set_fuel(Some(budget::start(variables, max_memory)));
    environment.set_formatter(|output, _, value| {
        budget::weigh(value)?;
        Ok(output.write_str(&value::text(value))?)
    });
    environment.add_filter("weighed", |value: Value| budget::weighed(Ok(value)));
    environment.add_filter("elements", |value: &Value| value::elements(value).map(Value::from));
    environment.add_filter("tuple", |list: &Value| value::elements(list).map(value::tuple));
    environment.add_filter("item", operators::item);
    environment.add_filter("slice", operators::slice);
    environment.add_filter("operator", operators::apply);
    environment.add_filter("filter", |value: &Value, name: &str, args: Rest<Value>| {
        filters::apply(value, name, &args)
    });
    environment.add_filter("test", |value: &Value, name: &str, args: Rest<Value>| {
        predicates::apply(value, name, &args)
    });
    environment.add_filter("method", |state: &State, value: &Value, name: &str, args: Rest<Value>| {
        methods::call(state, value, name, &args)
    });
    functions::add(&mut environment, clock);
    environment.render_str(&source, from_json(variables))
}

fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::from(()),
        Json::Bool(truth) => Value::from(*truth),
        Json::Number(number) => number.as_i64().map_or_else(|| Value::from(number.as_f64()), Value::from),
        Json::String(text) => Value::from(text),
        Json::Array(items) => items.iter().map(from_json).collect(),
        Json::Object(fields) => {
            Value::from_iter(fields.iter().map(|(name, field)| (name.as_str(), from_json(field))))
        }
    }
}
