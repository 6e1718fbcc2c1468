//! From rounds to a row of figures.

use hdrhistogram::Histogram;
use ipc_consumer::cpu::Usage;

use super::placement::Placements;
use super::round::{Job, Outcome};
use crate::results::{Config, Figures, Row};

/// A percentile is given only if this many samples lie beyond it.
const FEWEST_BEYOND: f64 = 5.0;

/// What is kept of a round. Times and counts are per round trip, or per message of a stream.
#[derive(Clone, Debug, Default)]
pub(super) struct Round {
    /// The floor, if it was measured and did not move.
    pub(super) floor: Option<f64>,
    count: u64,
    time_ns: f64,
    /// From the first pair's start to the last pair's end. It differs from `time_ns` on a schedule.
    pub(super) span_ns: f64,
    pair_per_second: Vec<f64>,
    cpu_ns: f64,
    switches: Option<f64>,
    /// Latencies to three digits, and how often each came. A whole histogram is far larger.
    latencies: Vec<(u64, u64)>,
}

impl Round {
    /// The round in which each pair ran `job` with one of the `outcomes`.
    pub(super) fn new(job: Job, outcomes: &[Outcome], floor: Option<f64>) -> Self {
        let (count, total) = (job.timed as f64, job.timed as f64 * outcomes.len() as f64);
        let start = outcomes.iter().map(|pair| pair.start).min();
        let end = outcomes.iter().map(|pair| pair.start + pair.elapsed).max();
        let span = end.zip(start).map(|(end, start)| end - start).unwrap_or_default();
        let span_ns = span.as_nanos().max(1) as f64 / count;
        let singles = || outcomes.iter().flat_map(|pair| pair.latencies.iter().copied());
        let histogram = histogram(singles().map(|latency| (latency, 1)));
        // The producers share a process, so each has seen the cost of all, and the pacing of all.
        let pacing: u64 = outcomes.iter().map(|pair| pair.pacing.as_nanos() as u64).sum();
        let producers = outcomes.iter().map(|pair| pair.producer).max_by_key(|usage| usage.cpu_ns);
        let producers =
            producers.map(|usage| Usage { cpu_ns: usage.cpu_ns.saturating_sub(pacing), ..usage });
        let usages = || outcomes.iter().map(|pair| pair.consumer).chain(producers);
        let per_second = |pair: &Outcome| count * 1e9 / pair.elapsed.as_nanos().max(1) as f64;
        Self {
            floor,
            count: job.timed,
            time_ns: job.rate.map_or(span_ns, |_| singles().sum::<u64>() as f64 / total),
            span_ns,
            pair_per_second: outcomes.iter().map(per_second).collect(),
            cpu_ns: usages().map(|usage| usage.cpu_ns_within(span)).sum::<f64>() / total,
            switches: usages().map(|u| u.switches).sum::<Option<u64>>().map(|n| n as f64 / total),
            latencies: histogram
                .iter_recorded()
                .map(|bin| (bin.value_iterated_to(), bin.count_at_value()))
                .collect(),
        }
    }
}

/// The row for `rounds`, of which there must be at least one.
pub(super) fn row(config: Config, rounds: &[Round], placements: &Placements) -> Row {
    let in_placement = |index| {
        let is_in = |round: &&Round| round.floor.and_then(|f| placements.of(f)) == Some(index);
        let rounds: Vec<_> = rounds.iter().filter(is_in).collect();
        (!rounds.is_empty()).then(|| Figures { placement: Some(index), ..figures(&rounds) })
    };
    let mut placed = (0..placements.0.len()).filter_map(in_placement);
    let first = placed.next().unwrap_or_else(|| figures(&Vec::from_iter(rounds)));
    let unmatched = !placements.0.is_empty() && first.placement != Some(0);
    Row { unmatched, other_placements: placed.collect(), ..Row::ok(config, first) }
}

fn figures(rounds: &[&Round]) -> Figures {
    let typical = |figure: &dyn Fn(&Round) -> Option<f64>| {
        median(rounds.iter().filter_map(|round| figure(round)))
    };
    let pairs = rounds.first().map_or(0, |round| round.pair_per_second.len());
    let of_pair = |pair| typical(&|round| round.pair_per_second.get(pair).copied());
    let interval = interval_of_median(rounds.iter().map(|round| round.time_ns));
    let latencies = histogram(rounds.iter().flat_map(|round| round.latencies.iter().copied()));
    let percentile = |beyond: f64| {
        let enough = latencies.len() as f64 * beyond >= FEWEST_BEYOND;
        enough.then(|| latencies.value_at_quantile(1.0 - beyond) as f64)
    };
    Figures {
        floor_ns: typical(&|round| round.floor),
        rounds: Some(rounds.len() as u64),
        iterations: Some(rounds.iter().map(|round| round.count).sum()),
        time_ns: typical(&|round| Some(round.time_ns)),
        time_low_ns: interval.map(|(low, _)| low),
        time_high_ns: interval.map(|(_, high)| high),
        per_second: typical(&|round| Some(round.span_ns)).map(|span| pairs as f64 * 1e9 / span),
        pair_per_second: (0..pairs).filter(|_| pairs > 1).filter_map(of_pair).collect(),
        samples: (!latencies.is_empty()).then(|| latencies.len()),
        p50_ns: percentile(0.5),
        p90_ns: percentile(0.1),
        p99_ns: percentile(0.01),
        p999_ns: percentile(0.001),
        max_ns: (!latencies.is_empty()).then(|| latencies.max() as f64),
        cpu_ns: typical(&|round| crate::sys::EXACT_CPU_TIME.then_some(round.cpu_ns)),
        context_switches: typical(&|round| round.switches),
        ..Figures::default()
    }
}

fn histogram(values: impl Iterator<Item = (u64, u64)>) -> Histogram<u64> {
    let mut histogram = Histogram::new(3).expect("three digits are within what it supports");
    for (value, times) in values {
        // It grows as needed, up to centuries.
        let _ = histogram.record_n(value, times);
    }
    histogram
}

fn sorted(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values
}

pub(super) fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let values = sorted(values);
    let upper = values.get(values.len() / 2)?;
    Some((values[(values.len() - 1) / 2] + upper) / 2.0)
}

/// The 95% confidence interval of the median, from ranks alone, so that it assumes no distribution.
/// Below six values no ranks give 95%, and this is their whole range.
fn interval_of_median(values: impl Iterator<Item = f64>) -> Option<(f64, f64)> {
    let values = sorted(values);
    let n = values.len() as f64;
    // The normal approximation to the binomial, with the continuity correction.
    let rank = ((n + 1.0 - 1.96 * n.sqrt()) / 2.0).max(1.0) as usize;
    (values.len() > 1).then(|| (values[rank - 1], values[values.len() - rank]))
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use ipc_consumer::traffic::{self, Shape, Touch};

    use super::*;
    use crate::results::Workload;

    fn round(floor: Option<f64>, time_ns: f64) -> Round {
        let (pair_per_second, latencies) = (vec![1e9 / time_ns], vec![(time_ns as u64, 100)]);
        let span_ns = time_ns;
        Round { floor, count: 10, time_ns, span_ns, pair_per_second, latencies, ..Round::default() }
    }

    fn row_of(rounds: &[Round]) -> Row {
        let config = Config {
            transport: "any".into(),
            workload: Workload::PingPong,
            wait: "spin".into(),
            touch: "full".into(),
            size: 4,
            asynchronous: false,
            rate: None,
            pairs: 1,
            external: false,
        };
        row(
            config,
            rounds,
            &Placements::find([[60.0; 5], [60.0; 5], [250.0; 5]].concat().into_iter()),
        )
    }

    #[test]
    fn no_pairs_pacing_counts_as_cpu_time() {
        let (start, elapsed) = (Instant::now(), Duration::from_millis(10));
        let usage = |cpu_ns| Usage { cpu_ns, switches: None, window: elapsed };
        // Each producer spins for 3 ms and works for 0.1 ms, and their process pays for both.
        let pair = || Outcome {
            start,
            elapsed,
            producer: usage(6_200_000),
            pacing: Duration::from_millis(3),
            consumer: usage(100_000),
            latencies: vec![1; 10],
        };
        let shape = Shape { workload: traffic::Workload::PingPong, touch: Touch::Full, size: 4 };
        let job = Job { rate: Some(1000.0), ..Job::new(shape, 1, 10) };
        assert_eq!(Round::new(job, &[pair(), pair()], None).cpu_ns, 20_000.0);
    }

    #[test]
    fn placements_are_never_mixed() {
        let (near, far) = (round(Some(61.0), 100.0), round(Some(248.0), 400.0));
        let row = row_of(&[far.clone(), near, far, round(None, 250.0)]);
        assert!(!row.unmatched);
        assert_eq!((row.figures.time_ns, row.figures.max_ns), (Some(100.0), Some(100.0)));
        assert_eq!((row.figures.floor_ns, row.figures.rounds), (Some(61.0), Some(1)));
        let [other] = &row.other_placements[..] else { panic!("{row:?}") };
        assert_eq!((other.placement, other.time_ns), (Some(1), Some(400.0)));
    }

    #[test]
    fn a_row_without_the_main_placement_is_marked() {
        let far = row_of(&[round(Some(248.0), 400.0)]);
        assert!(far.unmatched && far.figures.placement == Some(1));
        let moving = row_of(&[round(None, 250.0)]);
        assert!(moving.unmatched && moving.figures.floor_ns.is_none());
    }

    #[test]
    fn a_percentile_needs_samples_beyond_it() {
        let figures = |rounds| row_of(&vec![round(Some(60.0), 100.0); rounds]).figures;
        assert_eq!((figures(4).p90_ns, figures(4).p99_ns), (Some(100.0), None));
        assert_eq!((figures(5).p99_ns, figures(5).p999_ns), (Some(100.0), None));
    }

    #[test]
    fn the_interval_has_the_ranks_of_the_sign_test() {
        let ranks = |n: u8| interval_of_median((1..=n).map(f64::from));
        assert_eq!(ranks(1), None);
        assert_eq!([8, 10, 20, 100].map(|n| ranks(n).unwrap().0), [1.0, 2.0, 6.0, 40.0]);
        assert_eq!(ranks(20).unwrap().1, 15.0);
    }
}
