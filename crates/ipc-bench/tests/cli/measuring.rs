//! Runs that go well.

use std::fs;

use ipc_bench::results::{Status, Workload};
use ipc_bench::subject::Subject;

use crate::{Sandbox, assert_measured, assert_reason, measure, run};

#[test]
fn one_method_gives_a_table_and_every_file() {
    let sandbox = Sandbox::new();
    let printed = run(0, &mut sandbox.measuring("-n 1000 --method TCP"));
    assert!(printed.out.contains("tcp_nodelay"));
    assert_eq!(printed.err.contains("debug build"), cfg!(debug_assertions));
    for name in ["report.html", "report.md", "results.csv"] {
        assert!(sandbox.path("out").join(name).exists(), "{name}");
    }

    let results = sandbox.results();
    assert_eq!(results.machine.is_debug(), cfg!(debug_assertions));
    assert!(!results.run.interrupted && results.run.clock.is_some());
    let [row] = &results.results[..] else { panic!("{results:?}") };
    assert_measured(row);
    assert_eq!((row.config.size, &*row.config.wait, &*row.config.touch), (4, "adaptive", "full"));
    assert!(row.figures.p50_ns <= row.figures.max_ns && row.figures.p50_ns.is_some());
    assert!(row.figures.cpu_ns.is_some());
    assert_eq!(row.figures.p999_ns, None);
}

#[test]
fn every_method_works_in_a_long_odd_temporary_folder_and_leaves_it_empty() {
    let sandbox = Sandbox::new();
    let temporary = sandbox.path(&"dossier très long ".repeat(9));
    fs::create_dir(&temporary).unwrap();
    let mut command = sandbox.measuring("-m all -n 1 -s 0,1KB");
    run(0, command.env("TMPDIR", &temporary));
    let rows = sandbox.results().results;
    assert_eq!(rows.len(), 2 * Subject::available().count());
    rows.iter().for_each(assert_measured);
    run(0, sandbox.measuring("-m unix_stream -n 1 --async --force").env("TMPDIR", &temporary));
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}

#[test]
fn every_workload_and_touch_works_copied_and_in_place() {
    let (results, _) = measure(
        "-m unix_stream,shm_ring -n 2 -s 3,65KB --workload ping-pong,stream,json \
         --touch full,write,none",
    );
    assert_eq!(results.results.len(), 2 * (2 * 2 * 3 + 1));
    for row in &results.results {
        assert_measured(row);
        assert_eq!(row.figures.samples.is_none(), row.config.workload == Workload::Stream);
    }
}

#[test]
fn the_rival_is_measured_where_it_can_be() {
    let (results, _) = measure("-m shaq -n 2 -s 64KB,65KB --wait spin,block");
    let [spin, block, too_large, _] = &results.results[..] else { panic!("{results:?}") };
    assert_measured(spin);
    assert_reason(block, Status::Unsupported, "no wait mode block");
    assert_reason(too_large, Status::Unsupported, "64 KB");
}

#[test]
fn async_measures_the_transports_that_have_it() {
    let (results, _) = measure("-m shm_ring,tcp,stdio -n 2 --async --workload ping-pong,json");
    for rows in results.results.chunks(3) {
        rows[..2].iter().for_each(assert_measured);
        assert_reason(&rows[2], Status::Unsupported, "no async form");
        assert!(rows.iter().all(|row| row.config.asynchronous));
    }
}

#[test]
fn a_rate_is_not_exceeded() {
    let (results, _) = measure("-m unix_stream -n 16 --rate 500");
    let row = &results.results[0];
    assert_measured(row);
    assert_eq!(row.config.rate, Some(500.0));
    assert!(row.figures.per_second.unwrap() <= 500.0, "{row:?}");
}

#[test]
fn pairs_finish_on_too_few_cores() {
    let core = ipc_consumer::cpu::allowed()[0];
    let (results, printed) = measure(&format!(
        "-m unix_stream -n 8 --pairs 3 --cores {core} --workload ping-pong,stream,json"
    ));
    assert!(printed.err.contains("too few cores"), "{}", printed.err);
    assert_eq!(results.results.len(), 3);
    for row in &results.results {
        assert_measured(row);
        assert_eq!(row.figures.pair_per_second.len(), 3);
    }
}
