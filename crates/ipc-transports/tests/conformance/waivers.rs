//! The cases that a declared exception excuses a transport from.

use ipc_transport_conformance::Waiver;

/// Each gives the point of the contract, some words of the sentence in `Info::exceptions`, and the
/// cases that this exception makes impossible to pass.
pub const WAIVERS: &[Waiver] = &[
    Waiver::new(3, "to a reset", &["sending_to_a_closed_peer_spares_a_full_channel"]),
    Waiver::new(8, "thread", &["no_thread_is_started"]),
    Waiver::new(
        2,
        "cannot be split",
        &[
            "halves_stream_a_hundred_megabytes_each_way",
            "halves_work_on_two_threads",
            "halves_keep_what_came_before_the_split",
            "halves_do_not_reuse_lent_bytes",
            "halves_dropping_the_sender_ends_one_direction",
            "halves_dropping_the_receiver_leaves_the_sender",
            "halves_both_notice_a_death",
        ],
    ),
];
