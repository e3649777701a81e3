//! Text generation, on toy models whose answers can be worked out by hand.
#![cfg(feature = "generate")]

mod chat;
mod completion;
mod damaged;
mod programs;
mod templates;
mod tokenizers;
mod toys;
