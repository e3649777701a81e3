//! Where there are no signals to catch.

use std::io::{self, Write};
use std::time::Duration;

#[expect(dead_code)]
pub enum Signal {
    LostPage,
    Stop(&'static str, i32),
}

pub struct Signals;

impl Signals {
    pub fn new() -> io::Result<Self> {
        Ok(Self)
    }

    pub fn wait(&self, longest: Duration) -> Option<Signal> {
        std::thread::sleep(longest);
        None
    }
}

pub fn catch_signals() {}

pub fn exit(message: &str, _signal: Option<i32>) -> ! {
    _ = io::stderr().write_all(message.as_bytes());
    std::process::exit(1)
}
