//! Counts the fast cores of a Mac or an iPhone.

/// The cores of all levels that are not named "Efficiency", since a chip may have two fast kinds. `read` gives a
/// setting's bytes. `None` before macOS 12 and iOS 15.
fn count(read: impl Fn(&str) -> Option<Vec<u8>>) -> Option<usize> {
    let number = |name: &str| usize::try_from(i32::from_ne_bytes(read(name)?.try_into().ok()?)).ok();
    // A level without a name is fast only if it is the first.
    let is_fast = |level: &usize| {
        read(&format!("hw.perflevel{level}.name"))
            .map_or(*level == 0, |name| !name.starts_with(b"Efficiency"))
    };
    let cores = (0..number("hw.nperflevels")?)
        .filter(is_fast)
        .map(|level| number(&format!("hw.perflevel{level}.logicalcpu")));
    cores.sum::<Option<usize>>().filter(|&count| count > 0)
}

#[cfg(target_vendor = "apple")]
#[allow(unsafe_code)]
pub(super) fn fast_cores() -> Option<usize> {
    count(|name| {
        let (name, mut bytes) = (std::ffi::CString::new(name).ok()?, [0u8; 64]);
        let mut len = bytes.len();
        // SAFETY: the name ends in a zero, `bytes` has room for `len`, and no new value is set.
        let status = unsafe {
            libc::sysctlbyname(name.as_ptr(), bytes.as_mut_ptr().cast(), &mut len, std::ptr::null_mut(), 0)
        };
        bytes.get(..len).filter(|_| status == 0).map(Vec::from)
    })
}

#[test]
fn every_level_counts_but_the_efficient_one() {
    let chip = |levels: &[(Option<&str>, i32)]| {
        count(|setting| {
            let Some((level, key)) =
                setting.strip_prefix("hw.perflevel").and_then(|rest| rest.split_once('.'))
            else {
                return Some((levels.len() as i32).to_ne_bytes().into());
            };
            let (name, cores) = levels[level.parse::<usize>().unwrap()];
            if key == "name" { Some(format!("{}\0", name?).into()) } else { Some(cores.to_ne_bytes().into()) }
        })
    };
    assert_eq!(chip(&[(Some("Performance"), 8), (Some("Efficiency"), 4)]), Some(8));
    assert_eq!(chip(&[(Some("Super"), 6), (Some("Performance"), 12)]), Some(18));
    assert_eq!(chip(&[(None, 2), (None, 4)]), Some(2));
    assert_eq!([chip(&[]), count(|_| None)], [None; 2]);
}
