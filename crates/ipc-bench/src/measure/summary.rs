//! From rounds to a row of figures.

use super::job::{Job, Measurement, Timing};
use super::placement::Placements;
use super::statistics::{histogram, interval_of_median, median, percentile};
use crate::results::{Config, Figures, Row, Workload};

/// Two times that are each known to within this fraction seldom differ by twice as much.
const STEADY: f64 = 0.05;

/// What is kept of a round. Times and counts are per round trip, or per message of a stream.
#[derive(Clone, Debug, Default)]
pub(super) struct Round {
    /// The floor, if it was measured and did not move.
    pub(super) floor: Option<f64>,
    /// The number of the connection that it ran on.
    pub(super) connection: u64,
    count: u64,
    time_ns: f64,
    /// From the first sender's start to the last one's end. It differs from `time_ns` on a schedule.
    pub(super) span_ns: f64,
    cpu_ns: f64,
    /// The part of the first process, which in a broadcast is the publisher.
    first_cpu_ns: Option<f64>,
    switches: Option<f64>,
    timer_late_ns: Option<f64>,
    senders: Vec<Sender>,
}

/// What is kept of one producer's or client's part in a round.
#[derive(Clone, Debug)]
struct Sender {
    time_ns: f64,
    per_second: f64,
    /// Latencies to three digits, and how often each came. A whole histogram is far larger.
    latencies: Vec<(u64, u64)>,
}

impl Round {
    pub(super) fn new(job: Job, Measurement { timings, usages }: &Measurement) -> Self {
        let (count, total) = (job.timed as f64, job.timed as f64 * timings.len() as f64);
        let start = timings.iter().map(|timing| timing.start).min();
        let end = timings.iter().map(|timing| timing.start + timing.elapsed).max();
        let span = end.zip(start).map(|(end, start)| end - start).unwrap_or_default();
        let span_ns = span.as_nanos().max(1) as f64 / count;
        let senders: Vec<_> = timings.iter().map(|timing| Sender::new(job, timing)).collect();
        let mean_ns =
            senders.iter().map(|sender| sender.time_ns).sum::<f64>() / senders.len() as f64;
        let switches: Option<u64> = usages.iter().map(|usage| usage.switches).sum();
        let lateness = timings.iter().filter_map(|timing| timing.timer_lateness).max();
        Self {
            count: job.counted(),
            time_ns: if job.schedule.is_some() { mean_ns } else { span_ns },
            span_ns,
            cpu_ns: usages.iter().map(|usage| usage.cpu_ns_within(span)).sum::<f64>() / total,
            first_cpu_ns: usages.first().map(|usage| usage.cpu_ns_within(span) / total),
            switches: switches.map(|switches| switches as f64 / total),
            timer_late_ns: lateness.map(|lateness| lateness.as_nanos() as f64),
            senders,
            ..Self::default()
        }
    }

    fn latencies(&self) -> impl Iterator<Item = (u64, u64)> {
        self.senders.iter().flat_map(|sender| sender.latencies.iter().copied())
    }
}

impl Sender {
    fn new(job: Job, Timing { elapsed, latencies, .. }: &Timing) -> Self {
        let (count, elapsed_ns) = (job.timed as f64, elapsed.as_nanos().max(1) as f64);
        let latencies = &latencies[(job.timed - job.counted()) as usize..];
        let total_ns =
            job.schedule.map_or(elapsed_ns, |_| latencies.iter().map(|&ns| ns as f64).sum());
        let histogram = histogram(latencies.iter().map(|&latency| (latency, 1)));
        let bins =
            histogram.iter_recorded().map(|bin| (bin.value_iterated_to(), bin.count_at_value()));
        Self {
            time_ns: total_ns / job.counted() as f64,
            per_second: count * 1e9 / elapsed_ns,
            latencies: bins.collect(),
        }
    }
}

/// Whether the confidence interval of these rounds' time is wide enough to be worth more rounds.
pub(super) fn is_loose<'a>(rounds: impl Iterator<Item = &'a Round>) -> bool {
    let interval = interval_of_median(rounds.map(|round| round.time_ns));
    interval.is_some_and(|(low, high)| high - low > STEADY * (high + low))
}

/// The row for `rounds`, of which there must be at least one.
pub(super) fn row(config: Config, rounds: &[Round], placements: &Placements) -> Row {
    let in_placement = |index| {
        let is_in = |round: &&Round| round.floor.and_then(|f| placements.of(f)) == Some(index);
        let rounds: Vec<_> = rounds.iter().filter(is_in).collect();
        (!rounds.is_empty())
            .then(|| Figures { placement: Some(index), ..figures(&config, &rounds) })
    };
    let mut placed = (0..placements.0.len()).filter_map(in_placement);
    let first = placed.next().unwrap_or_else(|| figures(&config, &Vec::from_iter(rounds)));
    let other_placements = placed.collect();
    let unmatched = !placements.0.is_empty() && first.placement != Some(0);
    Row { unmatched, other_placements, ..Row::ok(config, first) }
}

fn figures(config: &Config, rounds: &[&Round]) -> Figures {
    // The rounds of one connection share where its memory lies, so together they are one sample.
    let mut samples: Vec<_> = rounds.chunk_by(|a, b| a.connection == b.connection).collect();
    let connections = samples.len() as u64;
    if connections == 1 {
        samples = rounds.chunks(1).collect();
    }
    let each = |figure: &dyn Fn(&Round) -> Option<f64>| {
        let of_sample =
            |rounds: &&[&Round]| median(rounds.iter().filter_map(|round| figure(round)));
        samples.iter().filter_map(of_sample).collect::<Vec<_>>().into_iter()
    };
    let typical = |figure: &dyn Fn(&Round) -> Option<f64>| median(each(figure));
    let times = each(&|round| Some(round.time_ns));
    let cpu_times = each(&|round| crate::sys::EXACT_CPU_TIME.then_some(round.cpu_ns));
    let (time_low_ns, time_high_ns) = interval_of_median(times.clone()).unzip();
    let (cpu_low_ns, cpu_high_ns) = interval_of_median(cpu_times.clone()).unzip();

    let pooled = |rounds: &[&Round]| histogram(rounds.iter().flat_map(|round| round.latencies()));
    let latencies = pooled(rounds);
    let p99_ns = percentile(&latencies, 0.01);
    let (p99_low_ns, p99_high_ns) = p99_ns
        .and_then(|p99| {
            let each = samples.iter().map(|rounds| pooled(rounds).value_at_quantile(0.99) as f64);
            interval_of_median(each).map(|(low, high)| (low.min(p99), high.max(p99)))
        })
        .unzip();

    let senders = rounds.first().map_or(0, |round| round.senders.len());
    let rate_of = |sender: usize| typical(&|round| Some(round.senders[sender].per_second));
    let rates_if = |wanted: bool| (0..senders).filter(|_| wanted).filter_map(rate_of).collect();
    let p99_of = |sender: usize| {
        let bins = rounds.iter().flat_map(|round| round.senders[sender].latencies.iter().copied());
        percentile(&histogram(bins), 0.01)
    };
    let slowest = |round: &Round| round.senders.iter().map(|one| one.time_ns).reduce(f64::max);
    let is_broadcast = config.workload == Workload::Broadcast;
    let has_clients = config.pattern.clients > 1 && !is_broadcast;
    Figures {
        floor_ns: typical(&|round| round.floor),
        rounds: Some(rounds.len() as u64),
        connections: Some(connections),
        iterations: Some(rounds.iter().map(|round| round.count).sum()),
        time_ns: median(times),
        time_low_ns,
        time_high_ns,
        per_second: typical(&|round| Some(round.span_ns)).map(|span| senders as f64 * 1e9 / span),
        pair_per_second: rates_if(config.pairs > 1),
        client_per_second: rates_if(has_clients),
        worst_client_ns: typical(&slowest).filter(|_| has_clients),
        worst_client_p99_ns: (0..senders)
            .filter(|_| has_clients)
            .filter_map(p99_of)
            .reduce(f64::max),
        samples: (!latencies.is_empty()).then(|| latencies.len()),
        p50_ns: percentile(&latencies, 0.5),
        p90_ns: percentile(&latencies, 0.1),
        p99_ns,
        p99_low_ns,
        p99_high_ns,
        p999_ns: percentile(&latencies, 0.001),
        max_ns: (!latencies.is_empty()).then(|| latencies.max() as f64),
        cpu_ns: median(cpu_times),
        cpu_low_ns,
        cpu_high_ns,
        publisher_cpu_ns: typical(&|round| round.first_cpu_ns)
            .filter(|_| is_broadcast && config.pattern.publishers <= Some(1)),
        timer_late_ns: rounds.iter().filter_map(|round| round.timer_late_ns).reduce(f64::max),
        context_switches: typical(&|round| round.switches),
        ..Figures::default()
    }
    .with_rate_checked(config)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sender(time_ns: f64) -> Sender {
        Sender { time_ns, per_second: 1e9 / time_ns, latencies: vec![(time_ns as u64, 100)] }
    }

    fn round(floor: Option<f64>, time_ns: f64) -> Round {
        let (span_ns, senders) = (time_ns, vec![sender(time_ns)]);
        Round { floor, count: 10, time_ns, span_ns, senders, ..Round::default() }
    }

    fn config() -> Config {
        let keys = r#"{"transport": "any", "workload": "ping-pong", "wait": "spin",
            "touch": "full", "size": 4}"#;
        serde_json::from_str(keys).unwrap()
    }

    fn row_of(rounds: &[Round]) -> Row {
        let floors = [[60.0; 5], [60.0; 5], [250.0; 5]].concat();
        row(config(), rounds, &Placements::find(floors.into_iter()))
    }

    #[test]
    fn the_interval_spans_the_luck_of_the_connections_however_steady_each_is() {
        let times = [100.0, 100.0, 100.0, 100.0, 100.0, 150.0];
        let on = |(connection, time)| vec![Round { connection, ..round(Some(60.0), time) }; 20];
        let figures = row_of(&(0..).zip(times).flat_map(on).collect::<Vec<_>>()).figures;
        assert_eq!((figures.rounds, figures.connections), (Some(120), Some(6)));
        assert_eq!((figures.time_ns, figures.time_high_ns), (Some(100.0), Some(150.0)));
        assert_eq!((figures.p99_low_ns, figures.p99_high_ns), (Some(100.0), Some(150.0)));
    }

    #[test]
    fn scattered_rounds_want_more_and_a_few_stray_ones_do_not() {
        let with_slow =
            |slow| [vec![round(None, 100.0); 20], vec![round(None, 200.0); slow]].concat();
        assert!(is_loose(with_slow(20).iter()));
        assert!(!is_loose(with_slow(4).iter()) && !is_loose([].iter()));
    }

    #[test]
    fn the_worst_client_is_told_apart_from_the_totals() {
        let mut config = config();
        config.pattern.clients = 2;
        let round = Round { senders: vec![sender(100.0), sender(500.0)], ..round(None, 500.0) };
        let figures = figures(&config, &[&round; 5]);
        assert_eq!((figures.per_second, figures.p50_ns), (Some(4e6), Some(100.0)));
        assert_eq!(
            (figures.worst_client_ns, figures.worst_client_p99_ns),
            (Some(500.0), Some(500.0))
        );
        assert_eq!(figures.client_per_second, [1e7, 2e6]);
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
}
