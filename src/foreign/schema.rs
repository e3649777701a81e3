//! Reads an operator's name and parameters from its PyTorch schema.

use std::collections::BTreeMap;

use pteron_parallel::fork::Lock;

use crate::{Param, ParamKind, Result, bail, ensure, error};

type Declaration = (&'static str, &'static [Param]);

/// A kernel borrows its name and signature for good, so each distinct schema is kept once.
static KNOWN: Lock<BTreeMap<String, Declaration>> = Lock::new();

pub(super) fn intern(schema: &str) -> Result<Declaration> {
    let mut known = KNOWN.lock();
    if let Some(declaration) = known.get(schema) {
        return Ok(*declaration);
    }
    let (name, params) = parse(schema).map_err(|error| error.within(format_args!("schema \"{schema}\"")))?;
    Ok(*known.entry(schema.into()).or_insert((String::from(name).leak(), params.leak())))
}

fn parse(schema: &str) -> Result<(&str, Vec<Param>)> {
    let example = "write it like \"mine::scale.out(Tensor x, float by, *, Tensor(a!) out) -> Tensor(a!)\"";
    let (name, rest) = schema.split_once('(').unwrap_or((schema, ""));
    let texts = split(rest).ok_or_else(|| error!(InvalidInput, "it has no list of parameters; {example}"))?;
    ensure!(name.contains("::"), InvalidInput, "the name has no namespace; {example}");
    let (mut params, mut keyword_only) = (Vec::new(), false);
    for text in texts {
        match text.trim() {
            "*" => keyword_only = true,
            text => params.push(parameter(text, keyword_only)?),
        }
    }
    let writes = |param: &Param| {
        matches!(param.kind, ParamKind::TensorMut | ParamKind::InPlace | ParamKind::TensorListMut)
    };
    ensure!(
        params.iter().any(writes),
        InvalidInput,
        "it writes no tensor; files name the out variant, so {example}"
    );
    Ok((name.trim(), params))
}

/// The text of each parameter, up to the parenthesis that closes the list.
fn split(list: &str) -> Option<Vec<&str>> {
    let (mut texts, mut start, mut depth, mut quote) = (Vec::new(), 0, 0_usize, None);
    for (at, c) in list.char_indices() {
        match c {
            _ if quote.is_some() => quote = quote.filter(|&open| open != c),
            '"' | '\'' => quote = Some(c),
            '(' | '[' => depth += 1,
            ')' | ']' if depth > 0 => depth -= 1,
            ',' | ')' if depth == 0 => {
                texts.push(&list[start..at]);
                start = at + 1;
                if c == ')' {
                    texts.retain(|text| !text.trim().is_empty());
                    return Some(texts);
                }
            }
            _ => {}
        }
    }
    None
}

fn parameter(text: &str, keyword_only: bool) -> Result<Param> {
    let declared = text.split('=').next().unwrap_or(text).trim();
    let (base, modifiers) =
        declared.split_at(declared.find(|c: char| !c.is_alphanumeric()).unwrap_or(declared.len()));
    let (list, written) = (modifiers.contains('['), modifiers.contains('!'));
    // In `Tensor?[]` the items are optional; in `int[]?` the list is.
    let optional = modifiers.rsplit(']').next().is_some_and(|end| end.contains('?'));
    let kind = match (base, list) {
        ("Tensor", false) if written && keyword_only => ParamKind::TensorMut,
        ("Tensor", false) if written => ParamKind::InPlace,
        ("Tensor", false) => ParamKind::Tensor,
        ("Tensor", true) if written && keyword_only => ParamKind::TensorListMut,
        ("Tensor", true) if written => {
            bail!(Unsupported, "\"{declared}\": a list cannot be changed in place")
        }
        ("Tensor", true) if modifiers.contains("?[") => ParamKind::OptionalTensorList,
        ("Tensor", true) => ParamKind::TensorList,
        ("int" | "SymInt" | "ScalarType" | "Layout" | "MemoryFormat", false) => ParamKind::Int,
        ("int" | "SymInt", true) => ParamKind::Ints,
        ("float" | "SymFloat", false) => ParamKind::Double,
        ("float", true) => ParamKind::Doubles,
        ("bool" | "SymBool", false) => ParamKind::Bool,
        ("bool", true) => ParamKind::Bools,
        ("Scalar", false) => ParamKind::Scalar,
        ("str", false) => ParamKind::Text,
        ("Device" | "Generator", false) => ParamKind::Ignored,
        _ => bail!(
            InvalidInput,
            "\"{declared}\" has no type that a file can hold, such as Tensor, int or float[]"
        ),
    };
    Ok(Param::new(kind, optional))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_kind_of_parameter() {
        use ParamKind as K;
        let schema = "a::b.out(Tensor(a!) self, Tensor? bias, Tensor?[] at, Tensor[] xs, SymInt[2] k=[1, 1], \
                      int[]? dim=None, str mode=\"a,)\", *, Scalar alpha=1, ScalarType? dtype=None, \
                      Tensor(b!) out, Tensor(c!)[] more) -> (Tensor(b!), Tensor(c!)[])";
        let (name, params) = parse(schema).unwrap();
        assert_eq!(name, "a::b.out");
        let required = |kind| Param::new(kind, false);
        let optional = |kind| Param::new(kind, true);
        let expected = [
            required(K::InPlace),
            optional(K::Tensor),
            required(K::OptionalTensorList),
            required(K::TensorList),
            required(K::Ints),
            optional(K::Ints),
            required(K::Text),
            required(K::Scalar),
            optional(K::Int),
            required(K::TensorMut),
            required(K::TensorListMut),
        ];
        assert_eq!(params, expected);
    }

    #[test]
    fn says_what_is_wrong() {
        for (schema, cause) in [
            ("a::b.out", "no list of parameters"),
            ("a::b.out(Tensor x", "no list of parameters"),
            ("b.out(Tensor(a!) x)", "no namespace"),
            ("a::b(Tensor x) -> Tensor", "out variant"),
            ("a::b.out(double x, *, Tensor(a!) out)", "\"double x\" has no type"),
        ] {
            let message = intern(schema).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
