//! The cases that a declared exception excuses a transport from.

use ipc_transport_conformance::Waiver;

/// Each gives the point of the contract, some words of the sentence in `Info::exceptions`, and the
/// cases that this exception makes impossible to pass.
pub const WAIVERS: &[Waiver] = &[
    Waiver::new(8, "thread", &["no_thread_is_started"]),
    #[cfg(windows)]
    Waiver::new(
        3,
        "is sent more after it has left",
        &[
            "all_arrives_at_a_late_reader_that_answers",
            "sending_to_a_closed_peer_spares_a_full_channel",
        ],
    ),
];
