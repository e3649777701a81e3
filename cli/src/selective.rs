//! Writes the Rust source of a registry that has only what one program needs.

use std::collections::BTreeSet;
use std::fmt::Write;

use pteron::standard_registry;

use crate::text::note;

/// The backends that come with pteron, by their ids.
const BACKENDS: [(&str, &str); 7] = [
    ("XnnpackBackend", "pteron::XnnpackBackend"),
    ("VulkanBackend", "pteron::VulkanBackend"),
    ("CoreMLBackend", "pteron::CoreMLBackend"),
    ("MLXBackend", "pteron::MlxBackend"),
    ("backend_demo", "pteron_demo::AddBackend"),
    ("BackendWithCompilerDemo", "pteron_demo::CompilerBackend"),
    ("ExecutorBackend", "pteron_demo::ExecutorBackend"),
];

/// A module with `fn registry()`. What pteron does not have becomes a comment, and a note.
pub fn registry_source(operators: &BTreeSet<String>, backends: &BTreeSet<String>) -> String {
    let standard = standard_registry();
    let (known, unknown): (Vec<_>, Vec<_>) =
        operators.iter().partition(|name| standard.kernel(name).is_some());
    let (llm, selected): (Vec<_>, Vec<_>) = known.into_iter().partition(|name| name.starts_with("llama::"));

    // Writing to a string cannot fail. Names from the file are escaped, so they cannot end a comment.
    let mut body = String::new();
    // Which kernels these backends' payloads call is only known once they are loaded.
    let needs_all = BACKENDS[1..4].iter().any(|(id, _)| backends.contains(*id));
    if needs_all {
        body += "    registry.add_kernels(pteron_aten::kernels());\n";
    }
    if needs_all || !llm.is_empty() {
        body += "    registry.add_kernels(pteron_llm::kernels());\n";
    }
    let mut leave_to_user = Vec::from_iter(unknown.iter().map(|name| format!("a kernel for {name:?}")));
    for id in backends {
        match BACKENDS.iter().find(|(known, _)| known == id) {
            Some((_, path)) => _ = writeln!(body, "    registry.add_backend({path});"),
            None => leave_to_user.push(format!("the backend {id:?}")),
        }
    }
    for missing in leave_to_user {
        note(format_args!("the model also needs {missing}, which pteron does not have; add your own"));
        _ = writeln!(body, "    // Add {missing}.");
    }
    let (count, names) =
        (selected.len(), String::from_iter(selected.iter().map(|name| format!("    {name:?},\n"))));
    format!(
        "//! What one model needs, and nothing else. Printed by `pteron ops MODEL.pte --rust`.

use pteron_runtime::{{Kernel, Registry}};

#[rustfmt::skip]
const KERNELS: [Kernel; {count}] = pteron_aten::select([
{names}]);

pub fn registry() -> Registry {{
    let mut registry = Registry::empty();
    registry.add_kernels(KERNELS);
{body}    registry
}}
"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_standard_backend_has_a_path() {
        let registry = standard_registry();
        assert_eq!(
            Vec::from_iter(registry.backends().map(|backend| backend.id())),
            BACKENDS.map(|(id, _)| id)
        );
    }
}
