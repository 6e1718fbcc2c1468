//! What a report concludes, and what it says of a run's limits.

use super::{assert_has, files, squeezed, sweep};
use crate::report::{Detail, text};
use crate::results::examples::{BROADCAST, CLIENTS, figures, row, run};
use crate::results::{Results, Row};

#[test]
fn each_size_has_its_fastest_and_its_cheapest() {
    let mut results = sweep();
    results.results[5].figures.cpu_ns = Some(150.0);
    let runs = [results];
    let expected = [
        "4 B shm_ring (spin) 100ns 2.00 tcp_nodelay (spin), 100× shm_ring (block) 150ns 20.0µs",
        "1 MB tcp_nodelay (spin) 150µs 2.00 shm_ring (spin), tie tcp_nodelay (spin) 300µs 150µs",
    ];
    assert_has(&squeezed(&runs), &expected);
    let files = files(&runs);
    for report in [&files["report.html"], &files["report.md"]] {
        assert_has(report, &["cheapest in CPU", "shm_ring (spin), tie"]);
    }
}

#[test]
fn the_default_sweep_fits_a_screen_with_every_usual_caveat_and_ends_with_the_answer() {
    let sizes = [4, 1 << 10, 4 << 10, 64 << 10, 1 << 20];
    let names = ipc_bench::subject::Subject::all().map(|subject| subject.name());
    let mut results = run(
        names.flat_map(|name| sizes.map(|size| row(name, "adaptive", size, 1e4 + size as f64)))
    );
    results.results.iter_mut().for_each(|row| row.other_placements.push(figures(1, 9e4)));
    results.results[0].unmatched = true;
    results.results[1].figures.time_high_ns = Some(1e5);
    results.machine.profile = Some("debug".to_owned());
    results.run.throttled_periods = Some(3);
    let runs = [results];
    let screen = text(&runs, Detail::OneScreen);
    assert!(screen.lines().count() <= 45, "{screen}");
    assert_has(screen.rsplit("\n\n").next().unwrap(), &["fastest", "\n4 B", "\n64 KB", "\n1 MB"]);
    assert_has(&text(&runs, Detail::Everything), &["p99", "cores 240 ns apart"]);
}

#[test]
fn one_load_in_every_wait_mode_fits_a_screen() {
    let names = ipc_bench::subject::Subject::all().map(|subject| subject.name());
    let waits = [("spin", 1e3), ("adaptive", 2e3), ("block", 3e4)];
    let mut results = run(names.flat_map(|name| waits.map(|(wait, ns)| row(name, wait, 300, ns))));
    let (lacking, failing) = (results.results[0].config.clone(), results.results[4].config.clone());
    let expected = [
        "transport spin p99 cores adaptive p99 cores block p99 cores".to_owned(),
        format!("{} – – – 2.00µs", lacking.transport),
        format!("Unsupported in some or all wait modes: {}.", lacking.transport),
        format!("{} failed: it hung", failing.transport),
    ];
    results.results[0] = Row::unsupported(lacking, "it cannot spin");
    results.results[4] = Row::failed(failing, "it hung");
    let screen = text(&[results], Detail::OneScreen);
    assert!(screen.lines().count() <= 45, "{screen}");
    let words = screen.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&words, &expected.each_ref().map(String::as_str));
}

/// Two pairs that were each to make 1,000 round trips a second, and together made `per_second`.
fn scheduled(transport: &str, time: f64, per_second: f64, cpu_ns: f64) -> Row {
    let mut row = row(transport, "adaptive", 4, time);
    (row.config.rate, row.config.pairs) = (Some(1000.0), 2);
    (row.figures.per_second, row.figures.cpu_ns) = (Some(per_second), Some(cpu_ns));
    row
}

#[test]
fn on_a_schedule_all_pairs_count_and_a_rate_that_was_not_held_is_not_ranked() {
    let runs = [run([
        scheduled("spinner", 1e3, 2000.0, 990e3),
        scheduled("behind", 2e3, 1200.0, 1e3),
        scheduled("sleeper", 3e4, 1990.0, 50e3),
    ])];
    let expected = [
        "1000 Hz for each pair, 2 pairs",
        "behind 2.00µs!",
        "! Could not hold the rate",
        "4 B spinner 1.00µs 1.98 sleeper, 30.0× sleeper 50.0µs",
        "less than half a core busy is sleeper: 30.0 µs, with 0.10 cores busy",
    ];
    assert_has(&squeezed(&runs), &expected);
    assert_has(&files(&runs)["ranking-ping-pong-adaptive-full-1000-hz-2-pairs.svg"], &["behind !"]);
    let nobody = [run(["a", "b"].map(|name| scheduled(name, 2e3, 1200.0, 1e3)))];
    assert_has(&squeezed(&nobody), &["none held the rate"]);
}

#[test]
fn labels_commands_clients_and_throttling_are_shown() {
    let mine: Results = serde_json::from_str(CLIENTS).unwrap();
    let mut yours = mine.clone();
    yours.run.label = Some("yours".to_owned());
    let runs = [mine, yours];
    let expected = [
        "worst client worst p99 CPU cores shm_ring 50.0µs 1,990 1.00× 100µs 55.0µs 120µs 40.0µs 0.08",
        "throttled: its CPU quota of 1.50 cores ran out in 12 periods",
        "transport mine yours yours ÷ mine",
    ];
    assert_has(&squeezed(&runs), &expected);
    assert_has(&files(&runs)["report.md"], &["## yours in brief", "ipc-bench --clients 2"]);
}

#[test]
fn a_broadcast_shows_its_subscribers_and_the_publishers_share() {
    let expected = ["8 subscribers", "publisher CPU CPU cores", "1.00× 50.0µs 300µs 1.20"];
    assert_has(&squeezed(&[serde_json::from_str(BROADCAST).unwrap()]), &expected);
}
