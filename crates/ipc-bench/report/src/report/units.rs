//! Figures as people read them: three significant digits and a unit.

/// What stands for a figure that was not measured.
pub(crate) const MISSING: &str = "–";

/// A time or a rate that a machine could have measured. Any other counts as not measured, which
/// keeps every logarithm finite and every axis short.
pub(crate) fn plausible(value: Option<f64>) -> Option<f64> {
    value.filter(|value| (1e-3..1e15).contains(value))
}

/// Like [`plausible`], for a figure that may be zero.
pub(crate) fn countable(value: Option<f64>) -> Option<f64> {
    value.filter(|value| (0.0..1e15).contains(value))
}

/// Two decimals below 10, one below 100, then none.
pub fn number(value: f64) -> String {
    match value {
        ..9.995 => format!("{value:.2}"),
        ..99.95 => format!("{value:.1}"),
        _ => whole(value.round() as u64),
    }
}

/// A rate that was asked for, without the tail that multiplying fractions leaves.
pub fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

/// With commas between the thousands.
pub(crate) fn whole(value: u64) -> String {
    match value {
        ..1000 => value.to_string(),
        _ => format!("{},{:03}", whole(value / 1000), value % 1000),
    }
}

fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    format!("{} {}", number(value), units[unit]).trim_end().to_owned()
}

pub(crate) fn time(ns: f64) -> String {
    scaled(ns, 1000.0, &["ns", "µs", "ms", "s"])
}

/// Such as `1.20 M`.
pub(crate) fn short(count: f64) -> String {
    scaled(count, 1000.0, &["", "k", "M", "G"])
}

pub(crate) fn bandwidth(bytes_per_second: f64) -> String {
    scaled(bytes_per_second, 1024.0, &["B/s", "KB/s", "MB/s", "GB/s", "TB/s"])
}

/// Exact, so that two sizes never look alike.
pub fn size(bytes: u64) -> String {
    let units = [(30, "GB"), (20, "MB"), (10, "KB")];
    let fits = units.into_iter().find(|(shift, _)| bytes > 0 && bytes.trailing_zeros() >= *shift);
    let (shift, unit) = fits.unwrap_or((0, "B"));
    format!("{} {unit}", whole(bytes >> shift))
}

/// Exact, so that two times that were asked for never look alike.
pub(crate) fn exact_time(ns: u64) -> String {
    let units = [(1_000_000_000, "s"), (1_000_000, "ms"), (1000, "µs")];
    let fits = units.into_iter().find(|(step, _)| ns > 0 && ns.is_multiple_of(*step));
    let (step, unit) = fits.unwrap_or((1, "ns"));
    format!("{} {unit}", whole(ns / step))
}

pub(crate) fn ratio(ratio: f64) -> String {
    format!("{}×", number(ratio))
}

/// From a fraction.
pub(crate) fn percent(fraction: f64) -> String {
    match fraction * 100.0 {
        small @ ..9.95 => format!("{small:.1}%"),
        large => format!("{}%", whole(large.round() as u64)),
    }
}

/// Events per round trip, where "almost never" differs from "never".
pub(crate) fn events(count: f64) -> String {
    if count > 0.0 && count < 0.01 { "<0.01".to_owned() } else { number(count) }
}

/// Cores busy, down to the share of an idle process.
pub(crate) fn cores(count: f64) -> String {
    if count > 0.0 && count < 0.01 { format!("{count:.5}") } else { number(count) }
}

/// `1 round`, `2 rounds`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", whole(count), if count == 1 { "" } else { "s" })
}
