//! `--max-memory` and `--timeout`.

use std::sync::OnceLock;
use std::time::Duration;

use pteron::Limits;

use crate::{memory, watchdog};

/// The timeout, if there is no watchdog to keep it.
static UNWATCHED: OnceLock<Duration> = OnceLock::new();

// Caps on what any command may use.
#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitArgs {
    /// The most memory for the whole command, mapped files aside, such as 512M or 2G [default: 16G]
    #[arg(long, global = true, value_name = "SIZE", value_parser = size)]
    max_memory: Option<u64>,
    /// Fail if the whole command takes longer than this, such as 10, 1.5s, 200ms or 2m
    #[arg(long, global = true, value_name = "SECONDS", value_parser = duration)]
    timeout: Option<Duration>,
}

impl LimitArgs {
    /// Starts the clock. Called once, before any work.
    pub fn enforce(&self) {
        self.max_memory.into_iter().for_each(memory::set_limit);
        if let Err(cause) = watchdog::start(self.timeout)
            && let Some(timeout) = self.timeout
        {
            log::warn!("--timeout is checked only between steps, since no thread could be started: {cause}");
            _ = UNWATCHED.set(timeout);
        }
    }
}

/// The limits for the library.
pub fn current() -> Limits {
    let mut limits = Limits::default();
    (limits.max_memory, limits.timeout) = (memory::limit(), UNWATCHED.get().copied());
    limits
}

/// A number that is not negative, times the factor of its unit.
fn quantity(text: &str, factor: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len());
    Some(number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0)? * factor(unit)?)
}

fn size(text: &str) -> Result<u64, &'static str> {
    let factor = |unit: &str| {
        let prefix =
            unit.strip_suffix("ib").filter(|p| !p.is_empty()).or(unit.strip_suffix('b')).unwrap_or(unit);
        ["", "k", "m", "g", "t"]
            .iter()
            .position(|known| *known == prefix)
            .map(|power| 1024f64.powi(power as i32))
    };
    quantity(text, factor).map(|bytes| bytes as u64).ok_or("give bytes, or a size such as 512M or 1.5G")
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let factor = |unit: &str| match unit {
        "ms" => Some(1e-3),
        "" | "s" => Some(1.0),
        "m" | "min" => Some(60.0),
        "h" => Some(3600.0),
        _ => None,
    };
    let duration = quantity(text, factor).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration
        .filter(|duration| !duration.is_zero())
        .ok_or("give seconds above 0, or a time such as 200ms or 2m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_and_times_are_read_as_people_type_them() {
        let sizes = ["4096", "4k", "4 KB", "4KiB", " 0.00390625M "].map(size);
        assert_eq!(sizes, [Ok(4096); 5]);
        assert_eq!(["90", "90s", "1.5m", "90000 ms"].map(duration), [Ok(Duration::from_secs(90)); 4]);
        assert!(["", "G", "-1", "2x", "1,5G", "nan", "2ib"].into_iter().all(|text| size(text).is_err()));
        assert!(["", "0", "-1", "inf", "1e99", "3 days"].into_iter().all(|text| duration(text).is_err()));
    }
}
