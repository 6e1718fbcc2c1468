//! The clock that times a run.

use std::time::Instant;

use crate::results::Clock;

/// Names the clock behind [`Instant`], and measures it.
pub(super) fn describe() -> Clock {
    const READINGS: usize = 10_000;
    let mut readings = vec![Instant::now(); READINGS];
    readings.fill_with(Instant::now);
    let steps = readings.windows(2).map(|pair| (pair[1] - pair[0]).as_nanos());
    let batches = readings.chunks_exact(100).map(|batch| (batch[99] - batch[0]).as_nanos() as f64);
    Clock {
        source: source(),
        resolution_ns: steps.filter(|&step| step > 0).min().map(|step| step as f64),
        cost_ns: super::statistics::median(batches).map(|batch| batch / 99.0),
    }
}

fn source() -> String {
    const DEVICE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
    match (std::env::consts::OS, std::fs::read_to_string(DEVICE)) {
        ("windows", _) => "QueryPerformanceCounter".to_owned(),
        ("macos", _) => "CLOCK_UPTIME_RAW".to_owned(),
        (_, Ok(device)) => format!("CLOCK_MONOTONIC ({})", device.trim()),
        (_, Err(_)) => "CLOCK_MONOTONIC".to_owned(),
    }
}
