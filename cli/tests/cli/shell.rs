//! A scratch folder to run the command in.

use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use pteron_builder::{MethodBuilder, Spec};
use serde_json::Value;

pub struct Shell(tempfile::TempDir);

pub struct Done {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Shell {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A folder whose `m.pte` returns its inputs.
    pub fn echo(inputs: impl IntoIterator<Item = Spec>) -> Self {
        let (shell, m) = (Self::new(), MethodBuilder::new("forward"));
        let inputs: Vec<_> = inputs.into_iter().map(|spec| m.input(spec)).collect();
        shell.write("m.pte", m.build(inputs).unwrap());
        shell
    }

    /// A folder with a copy of one of the repository's programs as `m.pte`.
    pub fn with_model(path: &str) -> Self {
        let shell = Self::new();
        shell.copy(path, "m.pte");
        shell
    }

    pub fn copy(&self, from_repository: &str, name: &str) {
        std::fs::copy(format!("{}/../{from_repository}", env!("CARGO_MANIFEST_DIR")), self.path(name))
            .unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// The names in a folder, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(self.path(folder)).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    /// Arguments are separated by spaces; `~` stands for a space inside one.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pteron"));
        command.current_dir(&self.0).args(arguments.split_whitespace().map(|word| word.replace('~', " ")));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn pipe(&self, stdin: &[u8], arguments: &str) -> Done {
        let mut child = self.command(arguments).spawn().unwrap();
        child.stdin.take().unwrap().write_all(stdin).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Done { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn succeeds(&self, arguments: &str) -> Done {
        let done = self.pipe(&[], arguments);
        assert_eq!(done.code, Some(0), "pteron {arguments}: {}", done.stderr);
        done
    }

    /// Expects exit code 1 and one error, which has all the `parts`.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, parts: &[&str]) {
        let Done { code, stdout, stderr } = self.pipe(&[], arguments);
        assert_eq!((code, stdout.as_str()), (Some(1), ""), "pteron {arguments}: {stderr}");
        let [error] = stderr.lines().filter(|line| !line.starts_with("note: ")).collect::<Vec<_>>()[..]
        else {
            panic!("not one message: {stderr}")
        };
        assert!(error.starts_with("error: ") && parts.iter().all(|part| error.contains(part)), "{error}");
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.succeeds(&format!("{arguments} --json")).stdout).unwrap()
    }

    /// The first output of `m.pte`, as nested lists.
    #[track_caller]
    pub fn data(&self, arguments: &str) -> Value {
        self.json(&format!("run m.pte {arguments}"))["out.0.0"]["data"].take()
    }
}

pub fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// A `.npy` file, with a header as NumPy writes it.
pub fn npy(version: u8, descr: &str, is_fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if is_fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': {shape}, }}    \n");
    let len = (header.len() as u32).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &len[..if version == 1 { 2 } else { 4 }], header.as_bytes(), data]
        .concat()
}
