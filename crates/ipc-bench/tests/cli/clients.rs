//! Several clients that share one server.

use ipc_bench::results::{Status, Workload};
use ipc_bench::subject::Subject;
use ipc_core::{AddressKind, Wait};

use crate::{assert_measured, assert_reason, measure};

#[test]
fn four_clients_with_json_of_their_own_sizes_on_a_schedule() {
    let (results, printed) = measure(
        "-m unix_stream,stdio,shaq --clients 4 --workload json -s 300 --reply-size 5KB --rate 200 \
         -n 8 --connections 2",
    );
    let [row, no_address, rival] = &results.results[..] else { panic!("{results:?}") };
    assert_measured(row);
    assert_eq!(
        (row.config.size, row.config.reply_size(), row.config.pattern.clients),
        (300, 5120, 4)
    );
    let figures = &row.figures;
    assert_eq!(figures.samples, figures.iterations.map(|each| 4 * each));
    assert_eq!(figures.client_per_second.len(), 4);
    assert!(figures.worst_client_ns >= figures.time_ns && figures.missed_rate.is_some());
    assert_reason(no_address, Status::Unsupported, "no address");
    assert_eq!(rival.status, Status::Unsupported);
    assert!(printed.err.contains("4 clients send 800 requests a second"), "{}", printed.err);
    for words in ["200 Hz for each client, evenly spaced, 4 clients", "worst client"] {
        assert!(printed.out.contains(words), "{}", printed.out);
    }
}

#[test]
fn clients_go_with_every_workload_and_pattern() {
    for form in ["--wait block", "--async --wait adaptive"] {
        let (results, _) = measure(&format!(
            "-m shm_ring,tcp --clients 3 -n 20 -s 300KB --workload ping-pong,stream --window 4 \
             --batch 4 --vary --think 1us --connections 1 {form}"
        ));
        assert_eq!(results.results.len(), 4);
        for row in &results.results {
            assert_measured(row);
            assert_eq!(row.figures.samples.is_none(), row.config.workload == Workload::Stream);
        }
    }
}

#[test]
fn a_server_waits_in_a_set_where_it_can_and_otherwise_only_polls() {
    let (results, _) = measure("-m all --clients 2 -n 1 --wait spin,block");
    for row in &results.results {
        let info = Subject::find(&row.config.transport).unwrap().info().unwrap();
        let spins = row.config.wait == "spin" && info.waits.contains(&Wait::Spin);
        match info.address != AddressKind::None && (info.pollable || spins) {
            true => assert_measured(row),
            false => assert_eq!(row.status, Status::Unsupported, "{row:?}"),
        }
    }
}

#[test]
fn several_numbers_of_clients_get_a_table() {
    let (results, printed) = measure("-m unix_stream --clients 1,2 -n 2 --wait spin");
    let clients = results.results.iter().map(|row| row.figures.client_per_second.len());
    assert_eq!(clients.collect::<Vec<_>>(), [0, 2]);
    assert!(printed.out.contains("against number of clients"), "{}", printed.out);
}

#[test]
fn idle_clients_stay_connected_beside_the_active_ones() {
    for form in ["--wait block", "--async"] {
        let (results, printed) = measure(&format!(
            "-m shm_ring,tcp --clients 1,2 --idle-clients 0,20 -n 4 --connections 1 {form}"
        ));
        results.results.iter().for_each(assert_measured);
        let idle = results.results.iter().map(|row| row.config.pattern.idle_clients.unwrap());
        assert_eq!(Vec::from_iter(idle), [0, 0, 20, 20, 0, 0, 20, 20]);
        assert!(printed.out.contains("server with 20 idle clients"), "{}", printed.out);
    }
}
