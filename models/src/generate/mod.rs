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
mod convention;
mod generator;
mod guard;
mod model;
mod sampler;
mod template;
mod tokenizer;

pub use chat::Message;
pub use generator::{Generator, Reply, Stop};
pub use model::LanguageModel;
pub use sampler::Settings;
pub use tokenizer::Tokenizer;
