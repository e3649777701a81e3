//! Draws a method: as one self-contained web page, or for Graphviz.
//!
//! ```
//! use pteron_builder::{MethodBuilder, Spec, model::Program};
//!
//! let m = MethodBuilder::new("forward");
//! let program = Program::new([m.finish([m.input(Spec::f32([4])).sin()])?]);
//! let page = pteron_tools::draw::Drawing::new(&program, "forward")?.to_html();
//! assert!(page.contains("aten::sin.out"));
//! # Ok::<(), pteron::Error>(())
//! ```

mod dot;
mod html;
mod memory;
mod payloads;
mod rows;
mod steps;
mod weights;

use std::collections::HashMap;
use std::fmt::Display;

use pteron::Result;

use crate::model::Program;

/// A method's graph, with its delegates opened up, and its memory plan.
pub struct Drawing {
    title: String,
    instruction_count: usize,
    rows: Vec<Row>,
    /// The row of each instruction and payload node, by its number.
    numbered: HashMap<Vec<usize>, usize>,
    arenas: Vec<memory::Arena>,
    weights: weights::Total,
    /// What a run showed, if there was one.
    run: Option<steps::Run>,
}

/// An input, an output, an instruction, or a node inside a delegate.
#[derive(Default)]
struct Row {
    /// Such as `12`, or `12/3` inside a delegate. Inputs and outputs have none.
    number: String,
    name: String,
    /// The types and shapes of the results.
    results: String,
    /// The types and shapes of the constants and the state that it uses.
    weights: String,
    largest: Option<weights::Weight>,
    /// The earlier rows that it reads from.
    sources: Vec<usize>,
    /// The outermost delegate call that it is in, and that one's backend.
    delegate: Option<(usize, String)>,
    /// Whether it is the call of a delegate whose contents follow. It then has no edges.
    is_heading: bool,
    /// Why a delegate's contents are not shown.
    closed: Option<String>,
    /// Whether a jump could pass it by.
    may_be_skipped: bool,
    milliseconds: Option<f64>,
}

impl Drawing {
    /// Draws what the file says.
    pub fn new(program: &Program, method: &str) -> Result<Self> {
        let method = program.method(method)?;
        let (rows, numbered, arenas, weights) = Default::default();
        let (title, instruction_count) = (method.name.clone(), method.instructions.len());
        let mut drawing = Self { title, instruction_count, rows, numbered, arenas, weights, run: None };
        drawing.add_top_level(program, method)?;
        Ok(drawing)
    }

    /// Replaces the title, which is the method's name.
    pub fn set_title(&mut self, title: &str) {
        self.title = title.into();
    }
}

/// Text from a file, cut short, and with nothing that would act on a terminal or reorder the text around it.
fn tidy(text: &str) -> String {
    let acts = |c: char| c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    let mut chars = text.chars().map(|c| if acts(c) { char::REPLACEMENT_CHARACTER } else { c });
    let start: String = chars.by_ref().take(300).collect();
    if chars.next().is_some() { start + "…" } else { start }
}

/// Such as `float32[1,3]`, or `float32≤[1,3]` if those are bounds.
fn typed(dtype: impl Display, shape: &[usize], is_dynamic: bool) -> String {
    format!("{dtype}{}{shape:?}", if is_dynamic { "≤" } else { "" }).replace(' ', "")
}

/// A row's results or weights. Only a list that no one could read is cut short.
fn list(items: impl Iterator<Item = String>) -> String {
    const MAX_LISTED: usize = 32;
    let mut items = Vec::from_iter(items.take(MAX_LISTED + 1));
    items.iter_mut().skip(MAX_LISTED).for_each(|item| *item = "…".into());
    items.join(" ")
}
