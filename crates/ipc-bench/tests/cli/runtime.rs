//! The options of tokio's runtime.

use crate::{Sandbox, assert_measured, measure, run};

const METHODS: &str =
    if cfg!(target_os = "linux") { "shm_ring,tcp,bare_tokio" } else { "shm_ring,tcp" };

#[test]
fn the_multi_thread_runtime_gives_times_and_no_percentiles() {
    let (results, printed) =
        measure(&format!("-m {METHODS} --async --multi-thread -n 8 --connections 2"));
    for row in &results.results {
        assert_measured(row);
        assert!(row.config.pattern.multi_thread && row.figures.samples.is_none(), "{row:?}");
    }
    assert!(printed.out.contains("multi-thread"), "{}", printed.out);
}

#[test]
fn a_timer_is_reported_only_if_it_was_asked_for() {
    for timer in [" --timer", ""] {
        let (results, printed) =
            measure(&format!("-m {METHODS} --async -n 2 --connections 1{timer}"));
        for row in &results.results {
            assert_measured(row);
            assert_eq!(row.figures.timer_late_ns.is_some(), !timer.is_empty(), "{row:?}");
        }
        assert_eq!(printed.out.contains("timer late"), !timer.is_empty(), "{}", printed.out);
    }
}

#[test]
fn they_need_an_async_pair() {
    for (arguments, words) in [
        ("--timer", "--async"),
        ("--multi-thread", "--async"),
        ("--async --multi-thread --rate 5", "--rate"),
        ("--async --timer --clients 2", "for pairs"),
    ] {
        assert!(
            run(2, &mut Sandbox::new().measuring(arguments)).err.contains(words),
            "{arguments}"
        );
    }
}
