//! Recognises the files that people pass by mistake.

use crate::FormatError;

macro_rules! needs_export {
    ($kind:literal) => {
        concat!(
            "it looks like ",
            $kind,
            "; export the PyTorch model with torch.export and ExecuTorch's to_executorch() to get a .pte"
        )
    };
}

/// Checks the four-byte identifier at offset 4. Its first two letters name the format, the rest the version.
pub(crate) fn expect_identifier(
    file: &[u8],
    identifier: &[u8; 4],
    expected: &'static str,
) -> Result<(), FormatError> {
    match file.get(4..8) {
        Some(found) if found == identifier => Ok(()),
        Some(&[a, b, c, d]) if [a, b] == identifier[..2] && c.is_ascii_digit() && d.is_ascii_digit() => {
            Err(FormatError::Version([a, b, c, d]))
        }
        _ => Err(FormatError::Foreign { expected, hint: describe(file) }),
    }
}

fn describe(file: &[u8]) -> &'static str {
    let at = |offset: usize, magic: &[u8]| file.get(offset..).is_some_and(|rest| rest.starts_with(magic));
    match file {
        _ if cfg!(pteron_brief_errors) => "",
        [] => "it is empty; download or export it again",
        _ if at(0, b"version https://git-lfs") => {
            "it looks like a Git LFS pointer; fetch the real file with `git lfs pull`"
        }
        _ if at(0, b"PK\x03\x04") => {
            needs_export!("a zip archive, as torch.save and torch.export.save write")
        }
        _ if at(4, b"ET12") => "it is a .pte program; pass it as the model",
        _ if at(4, b"FT01") => "it is a .ptd data file; pass it with --data, beside its .pte",
        _ if at(4, b"BP08") => {
            "it is a bundled program (.bpte); `pteron run` runs its cases; elsewhere pass the .pte that was bundled"
        }
        _ if at(4, b"TFL3") => needs_export!("a TensorFlow Lite model"),
        _ if at(0, b"GGUF") => needs_export!("a GGUF model"),
        _ if at(6, b"\0\0{") => needs_export!("a safetensors file"),
        [0x80, 2..=5, ..] => needs_export!("a Python pickle, as older torch.save wrote"),
        // A protobuf whose field 1 is a small IR version, followed by one of ModelProto's other fields.
        [0x08, 1..=32, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a | 0x42, ..] => needs_export!("an ONNX model"),
        [0x1f, 0x8b, ..] => "it looks like a gzip archive; unpack it first",
        _ if matches!(
            file.trim_ascii_start(),
            [b'<', b'!' | b'?' | b'a'..=b'z' | b'A'..=b'Z', b' '..=b'~', ..]
        ) =>
        {
            "it looks like a web page; download the file itself, not the page about it"
        }
        _ if file.len() < 8 => "it is too short, so probably truncated; download or export it again",
        _ => "it lacks the format's identifier; check the path, or export it again",
    }
}
