//! `--workload broadcast`.

use ipc_bench::results::{Status, Workload};

use crate::{Sandbox, assert_measured, assert_reason, measure, run};

#[test]
fn a_broadcast_is_measured_beside_its_rivals() {
    let arguments = "--workload broadcast -s 64,200KB --clients 3 -n 24 --connections 1 --verbose";
    for wait in ["spin", "block"] {
        let (results, printed) = measure(&format!("{arguments} --wait {wait}"));
        let has = |name| results.results.iter().any(|row| row.config.transport == name);
        assert!(has("shm_broadcast") && has("iceoryx2") == cfg!(feature = "all"));
        for row in &results.results {
            assert_measured(row);
            assert_eq!((row.config.workload, row.config.pattern.clients), (Workload::Broadcast, 3));
            assert!(row.figures.p50_ns.is_some() || row.figures.max_ns.is_some(), "{row:?}");
            assert!(row.figures.publisher_cpu_ns <= row.figures.cpu_ns, "{row:?}");
        }
        assert!(printed.out.contains("3 subscribers") && printed.out.contains("publisher CPU"));
    }
}

#[test]
fn what_cannot_broadcast_says_so() {
    let (results, _) = measure(
        "--workload broadcast,stream -m shm_broadcast,bare_ring -s 8 -n 16 --wait spin --connections 1",
    );
    for row in &results.results {
        match (&*row.config.transport, row.config.workload) {
            ("shm_broadcast", Workload::Stream) => {
                assert_reason(row, Status::Unsupported, "--workload broadcast");
            }
            ("bare_ring", Workload::Broadcast) => {
                assert_reason(row, Status::Unsupported, "broadcast")
            }
            _ => assert_measured(row),
        }
    }
    assert_eq!(results.results.len(), 4);
}

#[test]
fn flags_that_mean_nothing_for_a_broadcast_are_refused() {
    let printed = run(2, &mut Sandbox::new().measuring("--workload broadcast --async --vary"));
    assert!(printed.err.contains("leave out --async and --vary"), "{}", printed.err);
}

#[test]
fn on_a_schedule_every_message_is_timed_and_none_is_early() {
    let (results, _) = measure(
        "--workload broadcast -s 64 --clients 2 --rate 200 -n 8 --wait block --connections 1",
    );
    for row in &results.results {
        assert_measured(row);
        assert_eq!(row.figures.samples, row.figures.iterations);
        assert!(row.figures.per_second.unwrap() < 201.0, "{row:?}");
    }
}

#[test]
fn a_topic_has_several_publishers() {
    for pace in ["--wait spin,block", "--rate 500"] {
        let (results, printed) = measure(&format!(
            "--workload broadcast -s 64 --publishers 1,3 --clients 2 -n 20 --connections 1 {pace}"
        ));
        for row in &results.results {
            assert_measured(row);
            assert!(["shm_broadcast", "iceoryx2"].contains(&&*row.config.transport));
            assert_eq!(
                row.figures.publisher_cpu_ns.is_some(),
                row.config.pattern.publishers == Some(1)
            );
        }
        assert!(printed.out.contains("topic with 3 publishers"), "{}", printed.out);
    }
    let printed = run(2, &mut Sandbox::new().measuring("--publishers 2"));
    assert!(printed.err.contains("add --workload broadcast"), "{}", printed.err);
}
