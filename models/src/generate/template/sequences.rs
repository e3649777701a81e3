//! Jinja's filters for sequences and dictionaries.

use std::collections::BTreeSet;

use minijinja::{Error, ErrorKind, Value};

use super::budget::{self, weigh, weighed};
use super::value::{
    Kind, bind, elements, integer_or, is_given, items, sequence, split_keywords, string, text,
};
use super::{Result, filters, invalid, operators, predicates, strings};

pub(super) fn filter(value: &Value, name: &str, args: &[Value]) -> Result {
    let generator = |elements| sequence(Kind::Generator, elements);
    Ok(match name {
        "list" => elements(value)?.into(),
        "items" => generator(items(value)),
        "first" => value.try_iter()?.next().unwrap_or_default(),
        "last" => value.try_iter()?.last().unwrap_or_default(),
        "random" => fastrand::choice(elements(value)?).unwrap_or_default(),
        "reverse" => match value.as_str() {
            Some(text) => text.chars().rev().collect::<String>().into(),
            None => generator(elements(value)?.into_iter().rev().collect()),
        },
        "join" => {
            let [separator, attribute] = bind(args, ["d", "attribute"])?;
            let parts = attributes(value, &attribute)?;
            strings::join(&parts.iter().map(text).collect::<Vec<_>>(), &text(&separator))?.into()
        }
        "sum" => {
            let [attribute, start] = bind(args, ["attribute", "start"])?;
            let start = if is_given(&start) { start } else { 0.into() };
            attributes(value, &attribute)?
                .iter()
                .try_fold(start, |sum, one| operators::apply(&sum, "+", one))?
        }
        "map" => generator(map(value, args)?),
        "select" | "reject" | "selectattr" | "rejectattr" => generator(select(value, name, args)?),
        "min" | "max" => {
            let [case_sensitive, attribute] = bind(args, ["case_sensitive", "attribute"])?;
            sorted(value, &attribute, &case_sensitive, name == "max")?
                .into_iter()
                .next()
                .unwrap_or_default()
                .1
        }
        "sort" => {
            let [reverse, case_sensitive, attribute] =
                bind(args, ["reverse", "case_sensitive", "attribute"])?;
            sorted(value, &attribute, &case_sensitive, reverse.is_true())?
                .into_iter()
                .map(|one| one.1)
                .collect()
        }
        "dictsort" => {
            let [case_sensitive, by, reverse] = bind(args, ["case_sensitive", "by", "reverse"])?;
            let by = i64::from(by.as_str() == Some("value")).into();
            let sorted = sorted(&items(value).into(), &by, &case_sensitive, reverse.is_true())?;
            sorted.into_iter().map(|one| one.1).collect()
        }
        "unique" => {
            let [case_sensitive, attribute] = bind(args, ["case_sensitive", "attribute"])?;
            let (mut seen, all) = (BTreeSet::new(), keyed(value, &attribute, &case_sensitive)?);
            generator(all.into_iter().filter_map(|(key, one)| seen.insert(key).then_some(one)).collect())
        }
        "groupby" => {
            let [attribute, default, case_sensitive] =
                bind(args, ["attribute", "default", "case_sensitive"])?;
            let mut all = keyed(value, &attribute, &case_sensitive)?;
            for (key, _) in all.iter_mut().filter(|(key, _)| key.iter().all(Value::is_undefined)) {
                *key = vec![fold_case(weighed(Ok(default.clone()))?, &case_sensitive)];
            }
            all.sort_by(|a, b| a.0.cmp(&b.0));
            let group = |members: &[(Vec<Value>, Value)]| {
                let grouper = or(follow(&members[0].1, &attribute)?, &default);
                Ok(sequence(Kind::Group, vec![grouper, members.iter().map(|one| one.1.clone()).collect()]))
            };
            all.chunk_by(|a, b| a.0 == b.0).map(group).collect::<Result>()?
        }
        "batch" | "slice" => generator(divide(&elements(value)?, name, args)?),
        _ => return Err(Error::new(ErrorKind::UnknownFilter, format!("there is no filter `{name}`"))),
    })
}

fn or(value: Value, default: &Value) -> Value {
    if value.is_undefined() && is_given(default) { default.clone() } else { value }
}

/// Looks up an attribute such as `function.name` or `0`. With none, the value itself.
fn follow(value: &Value, attribute: &Value) -> Result {
    match attribute.as_str() {
        Some(path) => path.split('.').try_fold(value.clone(), |value, part| {
            operators::item(&value, &part.parse::<u64>().map_or_else(|_| part.into(), Value::from))
        }),
        None if is_given(attribute) => operators::item(value, attribute),
        None => Ok(value.clone()),
    }
}

fn attributes(values: &Value, attribute: &Value) -> Result<Vec<Value>> {
    elements(values)?.iter().map(|value| follow(value, attribute)).collect()
}

fn fold_case(key: Value, case_sensitive: &Value) -> Value {
    key.as_str().filter(|_| !case_sensitive.is_true()).map(|text| text.to_lowercase().into()).unwrap_or(key)
}

/// Each element after what it is compared by, which may be several attributes with commas between them.
fn keyed(values: &Value, attribute: &Value, case_sensitive: &Value) -> Result<Vec<(Vec<Value>, Value)>> {
    let paths =
        attribute.as_str().map_or(Ok(vec![attribute.clone()]), |all| budget::collect(all.split(',')))?;
    let key = |value: &Value, path| Ok(fold_case(weighed(follow(value, path))?, case_sensitive));
    let keyed =
        |value: Value| Ok((paths.iter().map(|path| key(&value, path)).collect::<Result<_>>()?, value));
    elements(values)?.into_iter().map(keyed).collect()
}

fn sorted(
    values: &Value,
    attribute: &Value,
    case: &Value,
    reverse: bool,
) -> Result<Vec<(Vec<Value>, Value)>> {
    let mut all = keyed(values, attribute, case)?;
    all.sort_by(|a, b| if reverse { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) });
    Ok(all)
}

fn map(values: &Value, args: &[Value]) -> Result<Vec<Value>> {
    if split_keywords(args).0.is_empty() {
        let [attribute, default] = bind(args, ["attribute", "default"])?;
        return Ok(attributes(values, &attribute)?.into_iter().map(|value| or(value, &default)).collect());
    }
    // A character is a sequence of itself, so only the arguments bound how deep `map('map', 'map', ...)` goes.
    if args.len() > 16 {
        return Err(invalid("`map` has too many arguments"));
    }
    elements(values)?.iter().map(|value| filters::apply(value, string(&args[0])?, &args[1..])).collect()
}

fn select(values: &Value, name: &str, args: &[Value]) -> Result<Vec<Value>> {
    let (attribute, args) = match args {
        [attribute, args @ ..] if name.ends_with("attr") => (attribute.clone(), args),
        _ => (Value::UNDEFINED, args),
    };
    let mut kept = Vec::new();
    for value in elements(values)? {
        let subject = follow(&value, &attribute)?;
        let holds = match args {
            [test, args @ ..] => predicates::apply(&subject, string(test)?, args)?,
            [] => subject.is_true(),
        };
        kept.extend((holds == name.starts_with("select")).then_some(value));
    }
    Ok(kept)
}

/// `batch` makes lists of a given length, and `slice` a given number of lists.
fn divide(all: &[Value], name: &str, args: &[Value]) -> Result<Vec<Value>> {
    let [count, fill] = bind(args, [if name == "batch" { "linecount" } else { "slices" }, "fill_with"])?;
    let count = usize::try_from(integer_or(&count, 1)?).unwrap_or(0).max(1);
    budget::spend(count, 4 * weigh(&fill)?)?;
    let filled = |part: &[Value], len: usize| {
        let spare = if is_given(&fill) { len - part.len() } else { 0 };
        part.iter().chain(std::iter::repeat_n(&fill, spare)).cloned().collect()
    };
    if name == "batch" {
        return Ok(all.chunks(count).map(|part| filled(part, count)).collect());
    }
    let (short, longer) = (all.len() / count, all.len() % count);
    let start = |index: usize| index * short + index.min(longer);
    Ok((0..count).map(|index| filled(&all[start(index)..start(index + 1)], short + 1)).collect())
}
