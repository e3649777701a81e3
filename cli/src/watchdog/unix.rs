//! Hands signals to the watchdog, and ends the process.
//!
//! The usual crates chain to the handler before theirs, and Rust's own for SIGBUS lets the process die.
#![allow(unsafe_code)]

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use libc::c_int;

const STOPS: [(&str, c_int); 5] = [
    ("Ctrl-C", libc::SIGINT),
    ("SIGTERM", libc::SIGTERM),
    ("SIGHUP", libc::SIGHUP),
    ("SIGQUIT", libc::SIGQUIT),
    ("the limit on CPU time", libc::SIGXCPU),
];

/// The end of the pipe that handlers write to. It is never closed.
static WRITER: AtomicI32 = AtomicI32::new(-1);

pub enum Signal {
    /// A page of a mapped file is gone.
    LostPage,
    Stop(&'static str, c_int),
}

pub struct Signals(PipeReader);

impl Signals {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        WRITER.store(writer.into_raw_fd(), Ordering::SeqCst);
        Ok(Self(reader))
    }

    /// It may return early.
    pub fn wait(&self, longest: Duration) -> Option<Signal> {
        let mut byte = [0];
        is_ready(self.0.as_raw_fd(), libc::POLLIN, longest).then(|| (&self.0).read_exact(&mut byte))?.ok()?;
        let stop = STOPS.into_iter().find(|(_, number)| *number == c_int::from(byte[0]));
        Some(stop.map_or(Signal::LostPage, |(name, number)| Signal::Stop(name, number)))
    }
}

extern "C" fn forward(signal: c_int) {
    // SAFETY: `write` may be called in a handler, and is given one byte that exists.
    unsafe { libc::write(WRITER.load(Ordering::SeqCst), [signal as u8].as_ptr().cast(), 1) };
    if signal == libc::SIGBUS {
        // Returning would only fault again.
        loop {
            // SAFETY: `pause` may be called in a handler.
            unsafe { libc::pause() };
        }
    }
}

pub fn catch_signals() {
    let handler = forward as extern "C" fn(c_int) as libc::sighandler_t;
    // SAFETY: the handler makes only calls that are allowed in one, and zeros are a valid `sigaction`.
    unsafe {
        libc::signal(libc::SIGBUS, handler);
        // A file that outgrows `ulimit -f` then gives an error from `write`.
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        for (_, signal) in STOPS {
            // What the caller ignores, as `nohup` does, stays ignored.
            let mut present: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut present);
            if present.sa_sigaction != libc::SIG_IGN {
                libc::signal(signal, handler);
            }
        }
    }
}

/// Ends with exit code 1, or by the signal, so that a shell's loop stops too.
pub fn exit(message: &str, signal: Option<c_int>) -> ! {
    // Another thread may hold the lock on stderr, and nobody may be reading it.
    if is_ready(libc::STDERR_FILENO, libc::POLLOUT, Duration::from_millis(100)) {
        // SAFETY: the pointer and the length are those of the message.
        unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
    }
    // SAFETY: these take plain numbers. `_exit` runs no destructors under the feet of the other threads.
    unsafe {
        if let Some(signal) = signal {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
        libc::_exit(1)
    }
}

fn is_ready(fd: RawFd, events: libc::c_short, longest: Duration) -> bool {
    let milliseconds = c_int::try_from(longest.as_micros().div_ceil(1000)).unwrap_or(c_int::MAX);
    // SAFETY: the pointer is to one `pollfd`.
    unsafe { libc::poll(&mut libc::pollfd { fd, events, revents: 0 }, 1, milliseconds) > 0 }
}
