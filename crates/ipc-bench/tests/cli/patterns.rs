//! Traffic other than the plain kind.

use ipc_bench::results::{Pattern, Receive, Row, Status, Workload};
use ipc_bench::subject::Subject;

use crate::{assert_measured, assert_reason, measure};

/// The rows of a run in which all were measured. It has `per_method` for each of its methods.
#[track_caller]
fn measured(methods: &str, arguments: &str, per_method: usize) -> Vec<Row> {
    let rows = measure(&format!("-m {methods} --connections 2 {arguments}")).0.results;
    assert_eq!(rows.len(), methods.split(',').count() * per_method);
    rows.iter().for_each(assert_measured);
    rows
}

#[test]
fn every_method_does_all_the_patterns_at_once() {
    let (results, printed) = measure(
        "-m all -n 20 -s 1KB --reply-size 300 --window 8 --think 0.2us --vary --split \
         --receive pieces --connections 2",
    );
    assert_eq!(results.results.len(), Subject::available().count());
    for row in &results.results {
        assert_measured(row);
        let expected = Pattern {
            reply_size: Some(300),
            window: 8,
            think_ns: 200,
            vary: true,
            split: true,
            receive: Receive::Pieces,
            ..Pattern::default()
        };
        assert_eq!((row.config.size, row.config.pattern), (1024, expected));
    }
    assert!(printed.out.contains("reply 300 B, 8 in flight, 200 ns"), "{}", printed.out);
}

#[test]
fn a_window_that_the_buffers_cannot_hold_gives_a_result() {
    measured("shm_ring,bare_ring,iceoryx2,unix_stream", "-n 20 -s 1MB --window 64", 1);
    measured("shm_ring", "-n 70 -s 4KB,1MB --window 64 --split --receive copy", 2);
    measured("shm_ring,shaq", "-n 300 -s 4KB,64KB --window 256", 2);
    measured("shm_ring,unix_stream", "-n 20 -s 256KB --window 16 --async", 1);
}

#[cfg(unix)]
#[test]
fn a_size_that_a_wrapper_copies_is_pointed_out() {
    for (sizes, expected) in [("-s 1MB", 0), ("-s 64 --reply-size 2MB,3MB", 1)] {
        let (results, _) =
            measure(&format!("-m shm_ring,iceoryx2,shared_memory -n 2 --connections 1 {sizes}"));
        results.results.iter().for_each(assert_measured);
        let is_it = |text: &&String| text.contains("transport copies");
        assert_eq!(results.run.warnings.iter().filter(is_it).count(), expected);
        assert!(results.run.warnings.iter().filter(is_it).all(|it| it.contains("shared_memory")));
    }
}

#[test]
fn every_way_to_receive_works_with_varied_lengths_and_every_touch() {
    let rows = measured(
        "shm_ring,stdio",
        "-n 70 -s 40KB --vary --workload ping-pong,stream --receive lent,copy,pieces,owned \
         --touch full,none",
        2 * 5,
    );
    let mut untouched = rows.iter().filter(|row| row.config.touch == "none");
    assert!(untouched.all(|row| row.config.pattern.receive == Receive::Lent));
}

#[test]
fn each_option_goes_to_the_workloads_that_it_means_something_for() {
    for form in [
        "",
        " --split --vary",
        " --async --receive copy",
        " --async --receive owned",
        " --async --split --receive pieces",
    ] {
        let arguments = "-n 20 -s 100 --workload ping-pong,stream,json --window 4 --batch 8";
        for row in measured("shm_ring,tcp", &format!("{arguments}{form}"), 3) {
            let Pattern { window, batch, .. } = row.config.pattern;
            let is_stream = row.config.workload == Workload::Stream;
            assert_eq!((window, batch), if is_stream { (1, 8) } else { (4, 1) });
        }
    }
}

#[test]
fn the_rivals_stream_more_than_their_queues_hold_in_batches() {
    measured("shaq,bare_ring", "-n 200 -s 64KB --workload stream --batch 1,100 --wait spin", 2);
    let rows = measure("-m shaq,bare-ring -n 3 --reply-size 300KB").0.results;
    assert_reason(&rows[0], Status::Unsupported, "64 KB");
    assert_measured(&rows[1]);
}

#[test]
fn a_request_waits_for_the_consumers_work_on_all_before_it() {
    // Work takes at least its time on any machine, so these bounds need no quiet one.
    let rows = measured("unix_stream", "-n 64 --think 500us --window 1,8", 2);
    assert!(rows.iter().all(|row| row.figures.time_ns.unwrap() > 400e3), "{rows:?}");
    assert!(rows[1].figures.p50_ns.unwrap() > 4.0 * 500e3, "{rows:?}");
}

#[test]
fn patterns_go_with_pairs_and_a_rate() {
    measured("unix_stream", "-n 8 -s 64 --pairs 2 --window 4 --vary --wait block", 1);
    measured("unix_stream", "-n 8 -s 64 --rate 5000 --think 1us --split --reply-size 1KB", 1);
}
