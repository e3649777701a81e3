//! Tells fast cores from slow ones on Linux and Android.

use std::fs;
use std::path::Path;

use pteron_parallel::fork::PerProcess;

/// A step down in capacity to this many percent divides two kinds of core. Little cores have half that of the
/// next kind or less, and big cores of one design at different clocks have three quarters or more.
const CAPACITY_STEP: u64 = 70;
/// The same for top frequencies, which understate the difference. A server's favoured cores gain only a few percent.
const FREQUENCY_STEP: u64 = 87;
/// More than Linux can be built for.
const MAX_CORES: usize = 1 << 14;

/// How many fast cores this thread may run on, unless it may run on none or there is only one kind.
pub(super) fn fast_cores() -> Option<usize> {
    static SLOW: PerProcess<Vec<usize>> = PerProcess::new();
    let slow = SLOW.get(|_| slow_cores(Path::new("/sys/devices/system/cpu")));
    if slow.is_empty() {
        return None;
    }
    count_allowed(&fs::read_to_string("/proc/thread-self/status").ok()?, slow)
}

/// The cores that the affinity mask in a thread's `status` allows, but for the `slow`.
fn count_allowed(status: &str, slow: &[usize]) -> Option<usize> {
    let allowed = parse_list(status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?)?;
    Some(allowed.iter().filter(|core| !slow.contains(core)).count()).filter(|&count| count > 0)
}

/// The slowest kind of core in sysfs, if there are several kinds.
fn slow_cores(folder: &Path) -> Vec<usize> {
    let read = |file: &str| fs::read_to_string(folder.join(file)).ok();
    let cores = read("present").and_then(|list| parse_list(&list)).unwrap_or_default();
    let speeds = |file: &str| {
        let speed =
            |&core: &usize| Some((read(&format!("cpu{core}/{file}"))?.trim().parse::<u32>().ok()?, core));
        let mut speeds: Vec<_> = cores.iter().filter_map(speed).filter(|&(speed, _)| speed > 0).collect();
        pteron_runtime::sort(&mut speeds, PartialOrd::lt);
        speeds
    };
    // A kernel that knows no capacities gives none, or gives all cores the same.
    let capacities = speeds("cpu_capacity");
    let (speeds, step) = match &capacities[..] {
        [(least, _), .., (most, _)] if least != most => (capacities, CAPACITY_STEP),
        _ => (speeds("cpufreq/cpuinfo_max_freq"), FREQUENCY_STEP),
    };
    let is_step = |&index: &usize| 100 * u64::from(speeds[index - 1].0) <= step * u64::from(speeds[index].0);
    // Fewer than a quarter of the cores would be slower than all of them together.
    let slow = (1..speeds.len()).find(is_step).filter(|slow| 4 * slow <= 3 * speeds.len());
    speeds[..slow.unwrap_or(0)].iter().map(|&(_, core)| core).collect()
}

/// Reads a list such as `0-3,6`.
fn parse_list(list: &str) -> Option<Vec<usize>> {
    let mut cores = Vec::new();
    for range in list.trim().split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        cores.extend(first.parse().ok()?..=last.parse::<usize>().ok()?.min(MAX_CORES));
    }
    Some(cores)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Clusters in the order of their cores' numbers: a count, a capacity, and a top frequency in MHz. A figure of
    /// 0 has no file.
    type Clusters<'a> = &'a [(usize, u32, u32)];

    /// The frequencies are the chips'. Capacities vary with the vendor's kernel, so these are typical ones.
    const SNAPDRAGON_888: Clusters = &[(4, 325, 1804), (3, 869, 2419), (1, 1024, 2841)];
    const SNAPDRAGON_730: Clusters = &[(6, 490, 1804), (2, 1024, 2208)];
    const SNAPDRAGON_8_GEN_3: Clusters = &[(2, 379, 2265), (3, 923, 3148), (2, 867, 2956), (1, 1024, 3302)];
    const TENSOR: Clusters = &[(4, 160, 1803), (2, 498, 2253), (2, 1024, 2802)];

    fn slow(clusters: Clusters) -> Vec<usize> {
        let folder = tempfile::tempdir().unwrap();
        let cores = clusters.iter().flat_map(|&(count, capacity, mhz)| vec![(capacity, mhz); count]);
        for (core, (capacity, mhz)) in cores.enumerate() {
            let path = folder.path().join(format!("cpu{core}"));
            fs::create_dir_all(path.join("cpufreq")).unwrap();
            for (file, value) in [("cpu_capacity", capacity), ("cpufreq/cpuinfo_max_freq", 1000 * mhz)] {
                if value > 0 {
                    fs::write(path.join(file), format!("{value}\n")).unwrap();
                }
            }
            fs::write(folder.path().join("present"), format!("0-{core}\n")).unwrap();
        }
        slow_cores(folder.path())
    }

    fn fast(clusters: Clusters, mask: &str) -> Option<usize> {
        count_allowed(
            &format!("Cpus_allowed:\tff\nCpus_allowed_list:\t{mask}\nMems_allowed:\t1\n"),
            &slow(clusters),
        )
    }

    #[test]
    fn phones_lose_only_their_little_cores() {
        for (phone, count) in [(SNAPDRAGON_888, 4), (SNAPDRAGON_730, 2), (SNAPDRAGON_8_GEN_3, 6), (TENSOR, 4)]
        {
            assert_eq!(fast(phone, "0-7"), Some(count), "{phone:?}");
            for capacity in [0, 1024] {
                let by_frequency: Vec<_> =
                    phone.iter().map(|&(count, _, mhz)| (count, capacity, mhz)).collect();
                assert_eq!(fast(&by_frequency, "0-7"), Some(count), "{by_frequency:?}");
            }
        }
        assert_eq!(slow(&[(4, 1024, 2400), (4, 414, 1800)]), [4, 5, 6, 7]);
        // Only the capacities show that these differ.
        assert_eq!(fast(&[(6, 465, 1800), (2, 1024, 2000)], "0-7"), Some(2));
    }

    #[test]
    fn cores_that_are_alike_are_all_used() {
        let machines: [Clusters; 7] = [
            &[(4, 1024, 2400)],
            &[(64, 0, 0)],
            // A phone without little cores, and one with nothing else.
            &[(6, 765, 3532), (2, 1024, 4320)],
            &[(4, 1024, 2301), (4, 801, 1800)],
            // Servers and desktops whose cores differ slightly, or by many small steps.
            &[(28, 1024, 4600), (4, 1024, 4700), (4, 1024, 4800)],
            &[(2, 0, 4450), (2, 0, 4700), (2, 0, 4950), (2, 0, 5200), (2, 0, 5450)],
            &[(31, 0, 3000), (1, 0, 4000)],
        ];
        for machine in machines {
            assert_eq!(slow(machine), [], "{machine:?}");
        }
    }

    #[test]
    fn the_affinity_mask_counts() {
        assert_eq!(fast(SNAPDRAGON_888, "0-2,5,7"), Some(2));
        // A background app on Android, which has to make do with the little cores.
        assert_eq!(fast(SNAPDRAGON_888, "0-3"), None);
        // The middle cores do not turn slow for being the slowest that are allowed.
        assert_eq!(fast(TENSOR, "4-7"), Some(4));
    }

    #[test]
    fn what_cannot_be_read_rules_nothing_out() {
        assert_eq!(slow_cores(&tempfile::tempdir().unwrap().path().join("missing")), []);
        assert_eq!(slow(&[(4, 0, 1800), (2, 0, 0), (2, 0, 2400)]), [0, 1, 2, 3]);
        for mask in ["", "0-", "ff", "7-4"] {
            assert_eq!(fast(SNAPDRAGON_888, mask), None, "{mask}");
        }
    }
}
