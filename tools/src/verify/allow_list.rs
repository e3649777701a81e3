//! A dialect that is written in TOML.

use std::sync::Arc;

use pteron::{Result, bail, error};
use toml::Value;

use super::{Dialect, Dialects, Subject};

/// A dialect that lists its operators and backends.
///
/// ```toml
/// name = "my-npu"
/// extends = "core-aten"                    # optional: its rules apply, and what it allows is allowed too
/// operators = ["aten::gelu.out", "mine::*"]
/// backends = ["XnnpackBackend"]
/// ```
///
/// A final `*` matches any ending, and an operator with no overload stands for all its overloads. A list replaces
/// a base that allows everything, as `functional` does. With no list, the base decides; with no base either,
/// nothing is allowed.
pub struct AllowList {
    name: String,
    base: Option<Arc<dyn Dialect>>,
    operators: Option<Vec<String>>,
    backends: Option<Vec<String>>,
}

impl AllowList {
    /// Reads the text of a TOML file, which errors and the default name come from. `extends` is found in `known`.
    pub fn parse(text: &str, file: &str, known: &Dialects) -> Result<Self> {
        let text = text.trim_start_matches('\u{FEFF}');
        let table: toml::Table = text.parse().map_err(|why: toml::de::Error| {
            let before = why.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            error!(
                InvalidInput,
                "{file} is not valid TOML at line {}: {}",
                before.split('\n').count(),
                why.message()
            )
        })?;
        let mut list = Self { name: file.into(), base: None, operators: None, backends: None };
        for (key, value) in table {
            let names = || {
                let names = value
                    .as_array()
                    .and_then(|items| items.iter().map(|i| i.as_str().map(String::from)).collect());
                names.ok_or_else(|| error!(InvalidInput, "`{key}` in {file} must be a list of quoted names"))
            };
            match (&*key, &value) {
                ("name", Value::String(name)) => list.name.clone_from(name),
                ("extends", Value::String(base)) => list.base = Some(known.shared(base)?.clone()),
                ("name" | "extends", _) => bail!(InvalidInput, "`{key}` in {file} must be a quoted name"),
                ("operators", _) => list.operators = Some(names()?),
                ("backends", _) => list.backends = Some(names()?),
                _ => bail!(
                    InvalidInput,
                    "{file} has the key `{key}`; use name, extends, operators and backends"
                ),
            }
        }
        Ok(list)
    }

    fn allows(&self, list: &Option<Vec<String>>, name: &str, ask: fn(&dyn Dialect, &str) -> bool) -> bool {
        let base_allows = |name| self.base.as_deref().is_some_and(|base| ask(base, name));
        let Some(list) = list else { return base_allows(name) };
        let matches = |pattern: &String| match pattern.strip_suffix('*') {
            Some(start) => name.starts_with(start),
            None => {
                name.strip_prefix(&**pattern).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            }
        };
        // Only a base without a list of its own allows the empty name.
        list.iter().any(matches) || (base_allows(name) && !base_allows(""))
    }
}

impl Dialect for AllowList {
    fn name(&self) -> &str {
        &self.name
    }

    fn allows_operator(&self, operator: &str) -> bool {
        self.allows(&self.operators, operator, |base, name| base.allows_operator(name))
    }

    fn allows_backend(&self, id: &str) -> bool {
        self.allows(&self.backends, id, |base, name| base.allows_backend(name))
    }

    fn check(&self, subject: &mut Subject) {
        self.base.iter().for_each(|base| base.check(subject));
    }
}
