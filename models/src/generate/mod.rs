//! Text generation with language models from ExecuTorch's `export_llm` or from optimum-executorch.
//!
//! ```no_run
//! use std::ops::ControlFlow;
//!
//! use pteron::{Options, Program};
//! use pteron_models::generate::{Generator, LanguageModel, Message, Settings, Tokenizer};
//!
//! # fn main() -> pteron::Result<()> {
//! let model = LanguageModel::load(&Program::open("smollm2/model.pte")?, "forward", &Options::new())?;
//! let mut generator = Generator::new(model, Tokenizer::open("smollm2")?, 0)?;
//! let question = Message::user("What is the capital of France?");
//! generator.chat(&[question], &Settings::default(), |text| {
//!     print!("{text}");
//!     ControlFlow::Continue(())
//! })?;
//! # Ok(())
//! # }
//! ```

mod chat;
mod constraint;
mod convention;
mod generation;
mod generator;
mod loops;
mod media;
mod model;
mod prompt;
mod sampler;
mod sequence;
mod settings;
mod template;
mod text;
mod tokenizer;

pub use chat::Message;
pub(crate) use generation::Generation;
pub use generation::{Piece, Reply, Stop};
pub use generator::Generator;
pub(crate) use model::Encoder;
pub use model::LanguageModel;
pub use prompt::Prompt;
pub(crate) use sampler::Sampler;
pub(crate) use sequence::Sequence;
pub use settings::Settings;
pub use tokenizer::Tokenizer;
