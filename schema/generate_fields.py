"""Prints src/generated/fields.rs, the verifier's description of every table in fbs/."""

import re
from pathlib import Path

WIDTHS = {
    "byte": 1,
    "ubyte": 1,
    "short": 2,
    "int": 4,
    "uint": 4,
    "float": 4,
    "long": 8,
    "ulong": 8,
    "double": 8,
}
# Whatever else the schema language has, such as structs or required fields, stops the script.
HEADER = re.compile(r'namespace (\w+);\s*file_identifier "\w{4}";')
DECLARATION = re.compile(r"(table|union) (\w+) \{([^}]*)\}")
FIELD = re.compile(r"\w+: (\w+|\[\w+\])(?: \((deprecated|force_align: \d+)\))?")


def constant(name: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", name).upper()


def parts(body: str, separator: str) -> list[str]:
    return [part.strip() for part in body.split(separator) if part.strip()]


def slots(field: str, kinds: dict[str, str]) -> list[str]:
    """What the field puts in its table's vtable. A union takes two slots."""
    match = FIELD.fullmatch(field)
    if not match:
        raise SystemExit(f"the verifier has no rule for `{field}`")
    name, is_vector = match[1].strip("[]"), match[1].startswith("[")
    plural = "s" if is_vector else ""
    if kinds.get(name) == "union" and not is_vector and not match[2]:
        return [f"Union({constant(name)})", "Unread"]
    if match[2] == "deprecated" and kinds.get(name) != "union":
        return ["Unread"]
    if name in WIDTHS:
        return [f"Number{plural}({WIDTHS[name]})"]
    if kinds.get(name) == "table":
        return [f"Table{plural}({constant(name)})"]
    if match[1] == "string":
        return ["Text"]
    raise SystemExit(f"the verifier has no rule for `{field}`")


def describe(path: Path) -> str:
    text = re.sub(r"//.*", "", path.read_text()).strip()
    header = HEADER.match(text)
    if not header or not re.fullmatch(r"\s*root_type \w+;", DECLARATION.sub("", text[header.end() :])):
        raise SystemExit(f"{path.name} may have only a namespace, an identifier, tables, unions and a root")
    declarations = DECLARATION.findall(text)
    kinds = {name: kind for kind, name, _ in declarations}
    lines = [f"pub mod {header[1]} {{", "    use crate::verifier::{Field::*, Fields};"]
    for kind, name, body in declarations:
        if kind == "union":
            members = ", ".join(constant(member.split()[-1]) for member in parts(body, ","))
            lines.append(f"    const {constant(name)}: &[Fields] = &[{members}];")
        else:
            fields = ", ".join(slot for field in parts(body, ";") for slot in slots(field, kinds))
            # Its bytes are weights or a payload, which stay in the file when the tables are copied.
            fields = fields.replace("Numbers(1)", "Blob") if name == "Blob" else fields
            lines.append(f"    const {constant(name)}: Fields = &[{fields}];")
        # A table that nothing refers to is a root.
        if not any(re.search(rf"\b{name}\b", other) for _, _, other in declarations):
            root = f"crate::verifier::Root for crate::{header[1]}::{name}<'_>"
            lines.append(f"    impl {root} {{ const FIELDS: Fields = {constant(name)}; }}")
    return "\n".join([*lines, "}"])


if __name__ == "__main__":
    print("// Written by generate_fields.py: do not edit.")
    for schema in sorted((Path(__file__).parent / "fbs").glob("*.fbs")):
        print(f"\n{describe(schema)}")
