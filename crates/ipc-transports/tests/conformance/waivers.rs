//! The cases that a declared exception excuses a transport from.

use ipc_transport_conformance::Waiver;

/// Each gives the point of the contract, some words of the sentence in `Info::exceptions`, and the
/// cases that this exception makes impossible to pass.
pub const WAIVERS: &[Waiver] = &[Waiver::new(8, "thread", &["no_thread_is_started"])];
