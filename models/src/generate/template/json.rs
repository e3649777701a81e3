//! Transformers' `tojson`, which is Python's `json.dumps`.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::value::{bind, elements, integer_or, is_given, pairs, repr, string};
use super::{Result, budget, invalid};

struct Writer {
    json: String,
    is_ascii: bool,
    sorts_keys: bool,
    indent: Option<String>,
    comma: String,
    colon: String,
}

pub(super) fn dump(value: &Value, args: &[Value]) -> Result {
    let [ascii, indent, separators, sort] =
        bind(args, ["ensure_ascii", "indent", "separators", "sort_keys"])?;
    let indent = match indent.as_str() {
        Some(text) => Some(text.into()),
        None if is_given(&indent) => Some(budget::repeat(" ", integer_or(&indent, 0)?)?),
        None => None,
    };
    let (comma, colon) = match &elements(&separators)?[..] {
        [] => (if indent.is_some() { "," } else { ", " }.into(), ": ".into()),
        [comma, colon] => (string(comma)?.into(), string(colon)?.into()),
        _ => return Err(invalid("`separators` must be a pair")),
    };
    let (is_ascii, sorts_keys) = (ascii.is_true(), sort.is_true());
    let mut writer = Writer { json: String::new(), is_ascii, sorts_keys, indent, comma, colon };
    writer.value(value, 0)?;
    Ok(writer.json.into())
}

impl Writer {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        let (brackets, members): (_, Vec<_>) = match value.kind() {
            ValueKind::Seq => (['[', ']'], value.try_iter()?.map(|element| (None, element)).collect()),
            ValueKind::Map => {
                let mut pairs = pairs(value);
                if self.sorts_keys {
                    pairs.sort();
                }
                (['{', '}'], pairs.into_iter().map(|(key, value)| (Some(key), value)).collect())
            }
            ValueKind::String => return self.string(value),
            _ => return scalar(value).map(|text| self.json += &text),
        };
        self.json.push(brackets[0]);
        for (index, (key, member)) in members.iter().enumerate() {
            budget::spend(1, self.comma.len() + self.colon.len())?;
            if index > 0 {
                self.json += &self.comma;
            }
            self.new_line(depth + 1)?;
            if let Some(key) = key {
                self.string(key)?;
                self.json += &self.colon;
            }
            self.value(member, depth + 1)?;
        }
        if !members.is_empty() {
            self.new_line(depth)?;
        }
        self.json.push(brackets[1]);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) -> Result<()> {
        if let Some(indent) = &self.indent {
            self.json.push('\n');
            self.json += &budget::repeat(indent, depth as i64)?;
        }
        Ok(())
    }

    /// A string, or a key of any kind.
    fn string(&mut self, value: &Value) -> Result<()> {
        let text = value.as_str().map_or_else(|| scalar(value), |text| Ok(text.into()))?;
        for c in serde_json::Value::String(text).to_string().chars() {
            if self.is_ascii && c > '~' {
                self.json.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
            } else {
                self.json.push(c);
            }
        }
        Ok(())
    }
}

fn scalar(value: &Value) -> Result<String> {
    match value.kind() {
        ValueKind::None => Ok("null".into()),
        ValueKind::Bool => Ok(value.is_true().to_string()),
        ValueKind::Number => Ok(repr(value).replace("inf", "Infinity").replace("nan", "NaN")),
        kind => Err(invalid(format!("JSON cannot hold this {kind} value"))),
    }
}
