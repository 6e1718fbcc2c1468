//! What `--workload broadcast` asks of the other arguments, and what it compares by default.

use anyhow::{Result, ensure};
use ipc_consumer::shape::Touch;

use super::arguments::Measuring;
use crate::subject::Subject;

/// The sizes of a run that names none: a tick, and two frames.
pub(super) const SIZES: [usize; 3] = [64, 1 << 20, 6 << 20];
const RIVALS: [&str; 3] = ["iceoryx2", "shm_ring", "unix_stream"];

/// Refuses the flags that mean nothing for a broadcast.
pub(super) fn check(arguments: &Measuring) -> Result<()> {
    let patterns = &arguments.patterns;
    let given = [
        ("--pairs", arguments.pairs != 1),
        ("--connect", arguments.connect.is_some()),
        ("--syscalls", arguments.syscalls),
        ("--memory", arguments.memory),
        ("--idle-clients", !arguments.idle_clients.is_empty()),
        ("--async", arguments.asynchronous),
        ("--touch", arguments.touch != [Touch::Full]),
        ("--reply-size", !patterns.reply_size.is_empty()),
        ("--window", !patterns.window.is_empty()),
        ("--think", !patterns.think.is_empty()),
        ("--vary", patterns.vary),
        ("--split", patterns.split),
        ("--receive", !patterns.receive.is_empty()),
        ("--batch", !patterns.batch.is_empty()),
    ];
    let flags = Vec::from_iter(given.iter().filter(|(_, given)| *given).map(|(flag, _)| *flag));
    ensure!(
        flags.is_empty(),
        "--workload broadcast sends whole messages of one size; leave out {}",
        flags.join(" and ")
    );
    Ok(())
}

/// The subjects of a broadcast, when `--method` has `named` these.
pub(super) fn subjects(named: &[Subject]) -> Vec<Subject> {
    let others = match named {
        [] => Subject::available().filter(|subject| RIVALS.contains(&subject.name())).collect(),
        _ if Subject::available().all(|subject| named.contains(&subject)) => named.to_vec(),
        _ => return named.to_vec(),
    };
    let others = others.into_iter().filter(|&subject| subject != Subject::Broadcast);
    [Subject::Broadcast].into_iter().chain(others).collect()
}
