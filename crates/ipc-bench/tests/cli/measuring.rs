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
fn a_temporary_folder_that_is_empty_text_or_relative_works() {
    for folder in ["", "near"] {
        let sandbox = Sandbox::new();
        fs::create_dir(sandbox.path("near")).unwrap();
        for form in ["-m shm_ring,quic,mmap,fifo", "-m unix_stream --async"] {
            run(0, sandbox.measuring(&format!("{form} -n 1 --force")).env("TMPDIR", folder));
            sandbox.results().results.iter().for_each(assert_measured);
        }
        let left = ["", "near"].map(|name| fs::read_dir(sandbox.path(name)).unwrap().count());
        assert_eq!(left, [2, 0]);
    }
}

#[test]
fn every_workload_and_touch_works_copied_and_in_place() {
    let (results, _) = measure(
        "-m unix_stream,shm_ring -n 2 -s 3,65KB --workload ping-pong,stream,json \
         --touch full,write,none",
    );
    assert_eq!(results.results.len(), 2 * (2 * 2 * 3 + 2));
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
fn async_measures_every_transport_that_has_it_in_every_wait_mode() {
    let (results, _) = measure("-m all -n 1 --async --wait spin,block,adaptive");
    for row in &results.results {
        assert!(row.config.asynchronous);
        match Subject::find(&row.config.transport).unwrap().info().unwrap().pollable {
            true => assert_measured(row),
            false => assert_reason(row, Status::Unsupported, "no async form"),
        }
    }
    assert_eq!(measure("-m tcp -n 1 --async").0.results[0].config.wait, "adaptive");
}

#[test]
fn a_rate_is_not_exceeded() {
    let (results, _) = measure("-m unix_stream -n 16 --rate 500");
    let row = &results.results[0];
    assert_measured(row);
    assert_eq!((row.config.rate, row.config.arrivals.name()), (Some(500.0), "sleep"));
    assert!(row.figures.per_second.unwrap() <= 500.0, "{row:?}");
}

#[test]
fn a_stream_at_a_rate_is_timed_one_way_in_every_form() {
    for form in [
        "--wait block",
        "--async",
        "--split",
        "--pairs 2",
        "--clients 3 --idle-clients 2",
        "--clients 2 --async",
    ] {
        let (results, printed) = measure(&format!(
            "-m shm_ring,unix_stream --workload stream -s 64,1KB -n 300 --rate 20000 --connections 1 \
             --arrivals exact,sleep,poisson {form}"
        ));
        assert_eq!(results.results.len(), 12, "{form}");
        for row in &results.results {
            assert_measured(row);
            // A stamp that was not subtracted, or was another message's, would be ages or nothing.
            assert!((50.0..1e10).contains(&row.figures.p50_ns.unwrap()), "{form}: {row:?}");
        }
        assert!(printed.out.contains("time / CPU time per message"), "{}", printed.out);
        assert!(printed.out.contains("at random moments"), "{}", printed.out);
    }
}

#[test]
fn a_stall_counts_against_every_message_of_a_stream_that_it_delays() {
    // The consumer takes 1 ms for each, on average, so most messages wait behind many others.
    let (results, _) =
        measure("-m shm_ring --workload stream -n 400 --rate 1e5 --think 1ms --connections 1");
    assert!(results.results[0].figures.p50_ns.unwrap() > 20e6, "{results:?}");
}

#[test]
fn a_rate_that_cannot_be_held_is_marked_with_or_without_a_window() {
    let (results, printed) = measure("-m unix_stream -n 64 --rate 1e6 --think 100us --window 1,4");
    assert!(results.results.iter().all(|row| row.figures.missed_rate == Some(true)), "{results:?}");
    assert!(printed.out.contains("Could not hold the rate"), "{}", printed.out);
}

#[test]
fn a_result_is_spread_over_connections() {
    // On one CPU there are no placements, so every round counts.
    let core = ipc_consumer::cpu::allowed()[0];
    for (option, connections) in [("", 8), (" --connections 4", 4), (" --connections 1", 1)] {
        let (results, _) = measure(&format!("-m unix_stream -n 8 -s 4,8 --cores {core}{option}"));
        for figures in results.results.iter().map(|row| &row.figures) {
            assert_eq!((figures.rounds, figures.connections), (Some(8), Some(connections)));
        }
    }
}

#[test]
fn json_takes_its_sizes_in_every_form() {
    for form in ["", " --split", " --async", " --async --split"] {
        let (results, _) = measure(&format!(
            "-m shm_ring -n 6 --workload json --reply-size 20KB --window 1,4{form}"
        ));
        for row in &results.results {
            assert_measured(row);
            let sizes = (row.config.size as usize, row.config.reply_size());
            assert_eq!(sizes, (ipc_consumer::record::default_size(), 20 << 10));
        }
    }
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

#[cfg(target_os = "linux")]
#[test]
fn shared_memory_is_counted_when_new_used_and_rested() {
    let (results, _) = measure("-m shm_ring,unix_stream -s 2MB -n 2 --wait block --memory");
    let [ring, socket] = [0, 1].map(|index| {
        let figures = &results.results[index].figures;
        [figures.shared_new_bytes, figures.shared_used_bytes, figures.shared_rested_bytes]
            .map(Option::unwrap)
    });
    assert!(0 < ring[0] && ring[0] < 1 << 20 && ring[1] >= 2 << 20, "{ring:?}");
    assert!(ring[2] > 0 && socket == [0; 3], "{ring:?} {socket:?}");
}
