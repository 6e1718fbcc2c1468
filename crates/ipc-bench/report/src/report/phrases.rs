//! Says in plain words what the values of the command line's options mean.

use crate::results::{Arrivals, Receive};

/// For one wait mode, or for several with ` / ` between them.
pub(super) fn waiting(waits: &str) -> String {
    let phrase = |wait| match wait {
        "spin" => "spinning".to_owned(),
        "block" => "blocking".to_owned(),
        other => format!("{other} wait"),
    };
    Vec::from_iter(waits.split(" / ").map(phrase)).join(" / ")
}

pub(super) fn touching(touch: &str) -> String {
    match touch {
        "full" => "all bytes checked".to_owned(),
        "write" => "bytes written but not read".to_owned(),
        "none" => "bytes neither written nor read".to_owned(),
        other => format!("--touch {other}"),
    }
}

/// The call that receives, unless it is the usual one.
pub(super) fn receiving_call(receive: Receive) -> Option<&'static str> {
    match receive {
        Receive::Lent => None,
        Receive::Copy => Some("recv_into"),
        Receive::Pieces => Some("recv_pieces"),
        Receive::Owned => Some("recv_owned"),
    }
}

/// How the sender keeps its rate. `Exact` has no phrase, since rows with no rate have it too.
pub(super) fn pacing(arrivals: Arrivals) -> Option<&'static str> {
    match arrivals {
        Arrivals::Exact => None,
        Arrivals::Sleep => Some("evenly spaced"),
        Arrivals::Poisson => Some("at random moments"),
    }
}
