//! Puts a kernel's shader together from the files in `shaders/`.
//!
//! Those are WGSL with three additions. Lines between `#if FLAG`, `#else` and `#end` depend on the kernel's flags, a line
//! with `$` is repeated with 0, 1 and so on in its place, and each `p.NAME` is a word in a block of uniforms. Everything
//! that is written here is a name or a small number of our own.

mod expression;
mod library;
mod parameters;

use std::fmt::Write;

pub(crate) use self::expression::Expr;
pub(crate) use self::parameters::{Fields, Launch, Parameters};
use crate::array::Array;
use crate::lanes::Lane;
use crate::lower::{ArrayId, StoreId};

/// The invocations of a workgroup, unless a kernel has tiles.
pub(crate) const THREADS: usize = 128;

/// The text of a file in `shaders/`.
macro_rules! wgsl {
    ($name:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $name, ".wgsl"))
    };
}
pub(crate) use wgsl;

/// Sets a dispatch's uniforms from its arrays, whenever one of those has changed.
pub(crate) type Launcher = Box<dyn Fn(&[Array], &mut Parameters) -> Launch + Send>;

pub(crate) struct Binding {
    pub store: StoreId,
    pub is_written: bool,
}

/// One dispatch, before anything has been made on the device.
pub(crate) struct Kernel {
    files: Vec<&'static str>,
    flags: Vec<&'static str>,
    /// Declarations and generated functions.
    text: String,
    threads: usize,
    /// How often a line with `$` is repeated.
    unrolled: usize,
    /// The first is the kernel's own, and the others are its chain's.
    pub tables: usize,
    pub bindings: Vec<Binding>,
    /// The uniforms that never change.
    pub fixed: Vec<(String, u32)>,
    pub arrays: Vec<ArrayId>,
    pub launcher: Launcher,
    /// Whether it hands its results to `emit`. If not, it only prepares for a kernel that does.
    pub emits: bool,
}

impl Kernel {
    pub fn new(file: &'static str) -> Self {
        Self {
            files: vec![wgsl!("entry"), file],
            flags: Vec::new(),
            text: String::new(),
            threads: THREADS,
            unrolled: 1,
            tables: 1,
            bindings: Vec::new(),
            fixed: Vec::new(),
            arrays: Vec::new(),
            launcher: Box::new(|_, _| Launch::default()),
            emits: true,
        }
    }

    /// A kernel whose file defines `element`.
    pub fn for_each(file: &'static str) -> Self {
        Self::new(file).with(wgsl!("each"))
    }

    pub fn with(mut self, file: &'static str) -> Self {
        self.files.push(file);
        self
    }

    /// With the functions by which a workgroup sums.
    pub fn together(self, has_subgroups: bool) -> Self {
        self.with(wgsl!("together")).flag("SUBGROUPS", has_subgroups)
    }

    pub fn threads(self, threads: usize) -> Self {
        Self { threads, ..self }
    }

    pub fn unrolled(self, unrolled: usize) -> Self {
        Self { unrolled, ..self }
    }

    pub fn preparing(self) -> Self {
        Self { emits: false, ..self }
    }

    pub fn flag(mut self, name: &'static str, is_set: bool) -> Self {
        self.flags.extend(is_set.then_some(name));
        self
    }

    pub fn define(mut self, text: std::fmt::Arguments) -> Self {
        _ = writeln!(self.text, "{text}");
        self
    }

    pub fn constant(self, name: &str, number: usize) -> Self {
        self.define(format_args!("const {name} = {number}u;"))
    }

    pub fn fix(mut self, name: &str, word: u32) -> Self {
        self.fixed.push((name.into(), word));
        self
    }

    pub fn fix_sizes<const N: usize>(self, sizes: [(&str, usize); N]) -> Self {
        sizes.into_iter().fold(self, |kernel, (name, size)| kernel.fix(name, size as u32))
    }

    /// A uniform that holds this word.
    fn number(&mut self, word: u32) -> String {
        let name = format!("number{}", self.fixed.len());
        self.fixed.push((name.clone(), word));
        format!("p.{name}")
    }

    /// Defines a function of `parameters`, one of which may be called `first`.
    pub fn function(mut self, name: &str, parameters: &str, result: Lane, body: &Expr) -> Self {
        let body = body.render(&[], &mut self);
        self.define(format_args!("fn {name}({parameters}) -> {} {{ return {body}; }}", result.wgsl()))
    }

    /// Binds a store as an array of this type.
    pub fn bind(mut self, name: &str, store: StoreId, element: &str, is_written: bool) -> Self {
        self.bindings.push(Binding { store, is_written });
        let (number, access) = (self.bindings.len(), if is_written { "read_write" } else { "read" });
        self.define(format_args!(
            "@group(0) @binding({number}) var<storage, {access}> {name}: array<{element}>;"
        ))
    }

    pub fn read(self, name: &str, (store, lane): (StoreId, Lane)) -> Self {
        self.bind(name, store, lane.wgsl(), false)
    }

    /// Binds floats as `NAME_fours`, which are read faster, and defines `NAME_at` to read one.
    pub fn read_fours(self, name: &str, store: StoreId) -> Self {
        self.bind(&format!("{name}_fours"), store, "vec4<f32>", false)
            .define(format_args!("fn {name}_at(at: u32) -> f32 {{ return {name}_fours[at / 4u][at % 4u]; }}"))
    }

    /// Defines a function that reads an index as an i64.
    pub fn indices(self, name: &str, (store, lane): (StoreId, Lane)) -> Self {
        let widen = if lane == Lane::Long { "" } else { "long_i" };
        self.read(&format!("{name}_array"), (store, lane))
            .define(format_args!("fn {name}(at: u32) -> vec2<u32> {{ return {widen}({name}_array[at]); }}"))
    }

    pub fn launch(
        self,
        arrays: &[ArrayId],
        launcher: impl Fn(&[Array], &mut Parameters) -> Launch + Send + 'static,
    ) -> Self {
        Self { arrays: arrays.into(), launcher: Box::new(launcher), ..self }
    }

    /// The whole shader, and the layout of its uniforms.
    pub fn source(&self) -> (String, Fields) {
        let mut text = format!("const THREADS = {}u;\n{}", self.threads, self.text);
        // Whether each `#if` that is open holds.
        let mut open: Vec<bool> = Vec::new();
        for line in self.files.iter().flat_map(|file| file.lines()) {
            match (line.strip_prefix("#if "), line) {
                (Some(flag), _) => open.push(self.flags.contains(&flag)),
                (_, "#else") => open.last_mut().into_iter().for_each(|holds| *holds = !*holds),
                (_, "#end") => _ = open.pop(),
                _ if open.contains(&false) || line.trim_start().starts_with("//") => {}
                _ if line.contains('$') => {
                    text.extend((0..self.unrolled).map(|turn| line.replace('$', &turn.to_string()) + "\n"));
                }
                _ => text.extend([line, "\n"]),
            }
        }
        text += &library::needed_by(&text);
        let fields = Fields::of(&text, self.tables);
        (fields.declaration() + &text, fields)
    }
}
