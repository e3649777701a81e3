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
mod rows;
mod steps;

use std::collections::HashMap;

use pteron::Result;

use crate::model::Program;

/// A method's graph, with its delegates opened up, and its memory plan.
pub struct Drawing {
    title: String,
    instruction_count: usize,
    rows: Vec<Row>,
    /// The row that makes each value: by the instructions of the delegates around it, and its index or id.
    makers: HashMap<(Vec<usize>, usize), usize>,
    /// The first row of each instruction, by its path.
    starts: HashMap<Vec<usize>, usize>,
    arenas: Vec<memory::Arena>,
    steps: Vec<steps::Step>,
}

/// An input, an output, an instruction, or a node inside a delegate.
#[derive(Default)]
struct Row {
    /// Such as `12`, or `12/3` inside a delegate. Inputs and outputs have none.
    number: String,
    name: String,
    /// The types and shapes of the results.
    results: String,
    /// The shapes of the constants and the state that it uses.
    weights: String,
    /// The earlier rows that it reads from.
    sources: Vec<usize>,
    /// The outermost delegate call that it is in, and that one's backend.
    delegate: Option<(usize, String)>,
    /// The step of the optimised method that it is part of.
    step: Option<usize>,
    milliseconds: Option<f64>,
}

impl Drawing {
    /// Draws what the file says.
    pub fn new(program: &Program, method: &str) -> Result<Self> {
        let method = program.method(method)?;
        let (rows, makers, starts, arenas, steps) = Default::default();
        let (title, instruction_count) = (method.name.clone(), method.instructions.len());
        let mut drawing = Self { title, instruction_count, rows, makers, starts, arenas, steps };
        drawing.add_top_level(method)?;
        Ok(drawing)
    }

    /// Replaces the title, which is the method's name.
    pub fn set_title(&mut self, title: &str) {
        self.title = title.into();
    }

    /// The rank and name of the step that does this row together with others, if one does.
    fn fused(&self, row: &Row) -> Option<(usize, &str)> {
        row.step
            .filter(|&step| self.steps[step].rows > 1)
            .map(|step| (self.steps[step].rank, &*self.steps[step].name))
    }
}

/// Text from a file, cut short, and with nothing that would act on a terminal or reorder the text around it.
fn tidy(text: &str) -> String {
    let acts = |c: char| c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    text.chars().take(200).map(|c| if acts(c) { char::REPLACEMENT_CHARACTER } else { c }).collect()
}
