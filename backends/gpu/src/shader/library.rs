//! The functions that kernels share. A shader gets only those that it names, so that it compiles quickly.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

const FILES: [&str; 7] = [
    include_str!("../../shaders/library/activations.wgsl"),
    include_str!("../../shaders/library/addresses.wgsl"),
    include_str!("../../shaders/library/elementary.wgsl"),
    include_str!("../../shaders/library/floats.wgsl"),
    include_str!("../../shaders/library/integers.wgsl"),
    include_str!("../../shaders/library/longs.wgsl"),
    include_str!("../../shaders/library/vectors.wgsl"),
];

/// Each definition starts a line, and lasts until the next.
static DEFINITIONS: LazyLock<HashMap<&str, String>> = LazyLock::new(|| {
    let (mut all, mut name) = (HashMap::<_, String>::new(), "");
    for line in FILES.iter().flat_map(|file| file.lines()).filter(|line| !line.trim_start().starts_with("//"))
    {
        if let Some(rest) = line.strip_prefix("fn ").or(line.strip_prefix("const ")) {
            name = words(rest).next().unwrap_or_default();
        }
        all.entry(name).or_default().extend([line, "\n"]);
    }
    all
});

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The library's own copy of a name, if it has that function. Only such names are ever written into a shader.
pub(crate) fn function(name: &str) -> Option<&'static str> {
    DEFINITIONS.get_key_value(name).map(|(name, _)| *name)
}

/// The definitions that `text` needs.
pub(super) fn needed_by(text: &str) -> String {
    let (mut names, mut pending) = (BTreeSet::new(), vec![text]);
    while let Some(text) = pending.pop() {
        let new = words(text).filter_map(function).filter(|name| names.insert(*name));
        pending.extend(new.map(|name| DEFINITIONS[name].as_str()));
    }
    names.into_iter().map(|name| DEFINITIONS[name].as_str()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shader_gets_what_it_names_and_what_that_names() {
        let text = needed_by("return silu_f(x);");
        assert!(
            ["fn silu_f(", "fn sigmoid_f(", "fn exp_f(", "fn is_nan("].iter().all(|name| text.contains(name))
        );
        assert!(!text.contains("fn gelu_f(") && function("sqrt_i").is_none());
    }
}
