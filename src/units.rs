//! Numbers as the drawing and the command print them. Not part of the stable API.

/// A size in the unit that suits it. Units are powers of 1024.
pub fn size(bytes: u64) -> String {
    let unit = (bytes.max(1).ilog(1024) as usize).min(4);
    match unit {
        0 => format!("{bytes} B"),
        _ => {
            format!("{:.1} {}", bytes as f64 / 1024f64.powi(unit as i32), ["KB", "MB", "GB", "TB"][unit - 1])
        }
    }
}
