//! The bare loops.

use ipc_bench::results::Status;

use crate::{assert_measured, assert_reason, measure};

#[test]
fn a_family_stands_for_all_its_styles_and_each_works() {
    let iceoryx2 = if cfg!(feature = "all") { ",bare_iceoryx2" } else { "" };
    let (results, _) = measure(&format!(
        "-m bare_pipe,bare_tcp,bare_udp,bare_unix_stream,bare_unix_datagram,bare_shared_memory\
         {iceoryx2} -s 4,200KB --wait spin,block -n 2 --connections 1"
    ));
    let names = Vec::from_iter(results.results.iter().map(|row| &*row.config.transport));
    assert!(names.contains(&"bare_pipe_plain") && names.contains(&"bare_pipe_pieces"));
    for (row, name) in results.results.iter().zip(names) {
        let only_spins = ["polled", "iceoryx2", "memory"].iter().any(|word| name.contains(word));
        if name.contains("udp") && row.config.size > 4 {
            assert_reason(row, Status::Unsupported, "65,507");
        } else if only_spins && row.config.wait == "block" {
            assert_reason(row, Status::Unsupported, "offers spin");
        } else {
            assert_measured(row);
        }
    }
}

#[test]
fn a_bare_loop_plays_only_plain_ping_pong_in_its_own_form() {
    for (arguments, reason) in [
        ("bare_tcp_plain --window 2", "only ping-pong"),
        ("bare_tcp_plain --workload stream", "only ping-pong"),
        ("bare_tcp_plain -s 0", "only ping-pong"),
        ("bare_tcp_plain --async", "no async form"),
        ("bare_tokio", "add --async"),
    ] {
        let rows = measure(&format!("--wait block -m {arguments}")).0.results;
        assert_reason(&rows[0], Status::Unsupported, reason);
    }
}
