//! The roles that this program plays when it starts itself.

use std::process::ExitCode;

use crate::measure::broadcast::Participant;
use crate::measure::clients::{Client, Server};
use crate::measure::link::Consumer;
use crate::measure::relaunch::{FLAG, Role};
use crate::measure::syscalls::Traced;

/// If this process was started to play a role, plays it and returns its exit status.
/// Every binary that measures calls this first.
pub fn play() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1).map_while(|text| text.into_string().ok());
    arguments.next().filter(|first| first == FLAG)?;
    let play_role = match &*arguments.next()? {
        Consumer::NAME => play_as::<Consumer>,
        Client::NAME => play_as::<Client>,
        Server::NAME => play_as::<Server>,
        Participant::NAME => play_as::<Participant>,
        Traced::NAME => play_as::<Traced>,
        _ => return None,
    };
    play_role(&arguments.next()?)
}

fn play_as<R: Role>(json: &str) -> Option<ExitCode> {
    let outcome = serde_json::from_str::<R>(json).ok()?.play();
    Some(match outcome.inspect_err(|reason| eprintln!("{reason}")) {
        Ok(()) => ExitCode::SUCCESS,
        Err(_) => ExitCode::FAILURE,
    })
}
