//! A thread that ends the command, with a message and no partial file, whatever the other threads are doing:
//! at a signal, when time is up, or when memory passes its limit.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "portable.rs")]
mod system;

use std::time::{Duration, Instant};

use pteron::units::size;

use crate::text::printable;
use crate::{claims, memory, saving};
use system::{Signal, Signals};

/// Bytes a second. Memory is looked at before it could have filled at this rate, so seldom while there is room.
const FASTEST_GROWTH: f64 = 16e9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);

pub fn start(timeout: Option<Duration>) -> std::io::Result<()> {
    let start = Instant::now();
    pteron::replace::track_all();
    let signals = Signals::new()?;
    std::thread::Builder::new().stack_size(256 << 10).spawn(move || watch(&signals, start, timeout))?;
    system::catch_signals();
    Ok(())
}

fn watch(signals: &Signals, start: Instant, timeout: Option<Duration>) {
    let mut room = memory::ceiling();
    loop {
        let pause = Duration::from_secs_f64(room as f64 / FASTEST_GROWTH).max(SHORTEST_PAUSE);
        let left = timeout.map_or(pause, |timeout| timeout.saturating_sub(start.elapsed()));
        match signals.wait(pause.min(left)) {
            Some(Signal::LostPage) => end(&lost_page(), None),
            Some(Signal::Stop(name, number)) => end(&format!("stopped by {name}"), Some(number)),
            None => {}
        }
        if let Some(timeout) = timeout.filter(|timeout| start.elapsed() >= *timeout) {
            end(&format!("the command took more than {timeout:?}; raise --timeout"), None);
        }
        // Mapped files are left out, since the system can take their pages back.
        room = memory::ceiling().saturating_sub(memory::in_use("RssAnon:").unwrap_or(0));
        if room == 0 {
            let limit = size(memory::limit());
            end(&format!("the command needs more than {limit} of memory; raise --max-memory"), None);
        }
    }
}

fn lost_page() -> String {
    match claims::ensure_unchanged() {
        Err(error) => error.to_string(),
        Ok(()) => format!(
            "the weight cache or another mapped file was cut short while it was in use, or its disk failed; {}",
            claims::CURE
        ),
    }
}

fn end(message: &str, signal: Option<i32>) -> ! {
    saving::close();
    system::exit(&format!("error: {}\n", printable(message)), signal)
}
