//! Made-up results for tests.

use super::run::FORMAT;
use super::{Config, Figures, Placement, Results, Row, Run, Workload};

/// Every key of format 1. It is never edited: each later version must read it as it is.
pub(crate) const FORMAT_1: &str = include_str!("../../tests/fixtures/format-1.json");

/// The keys of patterns, which format 1 gained later. It is never edited either.
pub(crate) const PATTERNS: &str = include_str!("../../tests/fixtures/patterns.json");

/// The keys of clients, labels, quotas and further intervals. It is never edited either.
pub(crate) const CLIENTS: &str = include_str!("../../tests/fixtures/clients.json");

/// The keys of a broadcast. It is never edited either.
pub(crate) const BROADCAST: &str = include_str!("../../tests/fixtures/broadcast.json");

/// The keys of idle clients, tokio's options and memory. It is never edited either.
pub(crate) const RESOURCES: &str = include_str!("../../tests/fixtures/resources.json");

/// The key of a topic. It is never edited either.
pub(crate) const TOPIC: &str = include_str!("../../tests/fixtures/topic.json");

pub(crate) fn format_1() -> Results {
    serde_json::from_str(FORMAT_1).unwrap()
}

const FLOORS: [f64; 2] = [60.0, 240.0];

/// A time with an interval of ±1%.
pub(crate) fn figures(placement: usize, time: f64) -> Figures {
    Figures {
        placement: Some(placement),
        floor_ns: Some(FLOORS[placement]),
        time_ns: Some(time),
        time_low_ns: Some(time * 0.99),
        time_high_ns: Some(time * 1.01),
        p50_ns: Some(time),
        p99_ns: Some(time * 2.0),
        cpu_ns: Some(time * 2.0),
        ..Figures::default()
    }
}

/// Ping-pong in the main placement.
pub(crate) fn row(transport: &str, wait: &str, size: u64, time: f64) -> Row {
    let config = Config {
        transport: transport.to_owned(),
        workload: Workload::PingPong,
        wait: wait.to_owned(),
        touch: "full".to_owned(),
        size,
        asynchronous: false,
        rate: None,
        arrivals: Default::default(),
        pairs: 1,
        external: false,
        pattern: Default::default(),
    };
    Row::ok(config, figures(0, time))
}

pub(crate) fn run(rows: impl IntoIterator<Item = Row>) -> Results {
    let placements = FLOORS.map(|floor_ns| Placement { floor_ns, rounds: 10 }).into();
    Results {
        format: FORMAT,
        machine: Default::default(),
        run: Run { placements, ..Run::default() },
        results: rows.into_iter().collect(),
    }
}
