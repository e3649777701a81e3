//! Hands parts of a program to a backend: tags what it supports, splits, and replaces each part by a delegate call.
//!
//! ```
//! use pteron_builder::{MethodBuilder, Spec, model::Program};
//! use pteron_tools::lower;
//!
//! let m = MethodBuilder::new("forward");
//! let x = m.input(Spec::f32([4]));
//! let program = Program::new([m.finish([(x + x).sin()])?]);
//! let lowered = lower::lower(&program, lower::built_in("backend_demo")?, &[])?;
//! assert_eq!((lowered.instructions, lowered.calls), (1, 1));
//! # Ok::<(), pteron::Error>(())
//! ```

mod backends;
mod regions;

use pteron::{Bytes, Result};

use crate::assemble::join_payloads;
use crate::model::{Instruction, Method, Pieces, Program};
pub use backends::built_in;

/// The ahead-of-time half of a [`Backend`](pteron::Backend).
pub trait Lowering {
    /// The id of the backend that will run the result.
    fn id(&self) -> &str;

    /// Whether the backend can do this instruction of `method`.
    ///
    /// It is asked only about calls that change nothing in place. Jumps, moves and updates of state stay outside.
    fn supports(&self, method: &Method, instruction: &Instruction) -> bool;

    /// How much one delegate call does.
    fn grouping(&self) -> Grouping {
        Grouping::Region
    }

    /// Turns a component into the bytes that the backend's `init` will get.
    ///
    /// The call's arguments will be the component's inputs, then its outputs.
    fn preprocess(&self, component: &Method, specs: &[(String, Bytes)]) -> Result<Vec<u8>>;

    /// The same bytes, for a backend that can leave the component's weights where they are.
    fn preprocess_in_place(&self, component: &Method, specs: &[(String, Bytes)]) -> Result<Pieces> {
        self.preprocess(component, specs).map(Pieces::from)
    }
}

/// How supported instructions are gathered into components.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Grouping {
    /// Each run of them is one component, which holds its constants. A computed scalar crosses as a 0-d tensor.
    Region,
    /// Each is a component of its own. Its inputs are its tensor arguments in order, constants and repeats included.
    Instruction,
}

/// The result of [`lower`] or [`lower_to_file`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lowered<P = Program> {
    /// The new program. A method in which the backend supports nothing is unchanged.
    pub program: P,
    /// How many instructions the backend took.
    pub instructions: usize,
    /// How many delegate calls replace them.
    pub calls: usize,
}

/// Lowers what the backend supports, in every method. Each new delegate stores `specs`.
pub fn lower(program: &Program, backend: &dyn Lowering, specs: &[(String, Bytes)]) -> Result<Lowered> {
    let mut lowered = replace_all(program, backend, specs)?;
    join_payloads(&mut lowered.program)?;
    Ok(lowered)
}

/// Like [`lower`], and lays out the new file without copying a weight.
pub fn lower_to_file(
    program: &Program,
    backend: &dyn Lowering,
    specs: &[(String, Bytes)],
) -> Result<Lowered<Pieces>> {
    let Lowered { program, instructions, calls } = replace_all(program, backend, specs)?;
    Ok(Lowered { program: program.to_pieces()?, instructions, calls })
}

fn replace_all(program: &Program, backend: &dyn Lowering, specs: &[(String, Bytes)]) -> Result<Lowered> {
    let mut lowered = Lowered { program: program.clone(), instructions: 0, calls: 0 };
    for method in &mut lowered.program.methods {
        crate::flow::plan_buffers(method);
        let sizes = regions::replace(method, backend, specs)?;
        lowered.instructions += sizes.iter().sum::<usize>();
        lowered.calls += sizes.len();
    }
    Ok(lowered)
}
