"""Holds the crates to the direction of imports. It reads `cargo metadata`; tests may import anything."""

import json
import sys
from fnmatch import fnmatch
from os.path import dirname, relpath

CORE = ["runtime", "runtime/parallel", "runtime/terms"]
GRAPH = ["graph", "graph/partition"]

# The folders that each crate may import. The first row that fits its folder counts, and "." is `pteron`.
# After a colon stands the only feature that may bring an import.
ALLOWED = {
    "schema": [],
    "runtime/*": [],
    "runtime": ["schema", "runtime/parallel"],
    "kernels/*": [*CORE, "kernels/*"],
    "graph/partition": [],
    "graph": [*CORE, "graph/partition"],
    "graph/import": [*CORE, *GRAPH, "schema"],
    "backends/cpu": [*CORE, *GRAPH, "kernels/*"],
    "backends/*": [*CORE, *GRAPH],
    ".": [*CORE, *GRAPH, "schema", "kernels/*", "graph/import", "backends/*"],
    "models": [".", "kernels/fft", "tools/builder:reference"],
    "tools/builder": ["schema", "runtime", "runtime/terms"],
    # They read and write formats that running does not need, and follow memory plans as the loader does.
    "tools": [".", *GRAPH, "graph/import", "tools/builder", "schema", "runtime"],
    "bindings/plugin": ["."],
    # It has no code, and only turns on features.
    "bindings/features": ["kernels/*"],
    "bindings/*": [".", "models", "tools", "bindings/plugin", "bindings/features"],
    "cli": [".", "models", "tools", "bindings/plugin"],
    "tests/*": ["*"],
}


def allows(rule: str, imported: str, features: list[str]) -> bool:
    pattern, _, feature = rule.partition(":")
    return fnmatch(imported, pattern) and (not feature or features == [feature])


def main() -> None:
    metadata = json.load(sys.stdin)
    root, faults = metadata["workspace_root"], []
    for package in metadata["packages"]:
        folder = relpath(dirname(package["manifest_path"]), root)
        rules = next((rules for pattern, rules in ALLOWED.items() if fnmatch(folder, pattern)), None)
        if rules is None:
            faults.append(f"{folder} has no row in .ci/imports.py")
            continue
        for dependency in package["dependencies"]:
            if "path" not in dependency or dependency["kind"] == "dev":
                continue
            imported, switch = relpath(dependency["path"], root), f"dep:{dependency['name']}"
            features = [name for name, brings in package["features"].items() if switch in brings]
            if not any(allows(rule, imported, features) for rule in rules):
                faults.append(f"{folder} imports {imported}, and may only import: {', '.join(rules)}")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
