//! The timed loop of the bare loops.

use ipc_consumer::Fault;
use ipc_consumer::series::Series;
use ipc_consumer::timed::Task;
use ipc_core::{Error, Result};

use crate::rival::control::Loop;

/// Makes a loop of two steps, which are compiled into it.
pub(super) fn take_turns<S: 'static>(
    mut state: S,
    send: impl Fn(&mut S, &mut Series) -> Result<()> + 'static,
    receive: impl Fn(&mut S, &mut Series) -> Result<(), Fault> + 'static,
) -> Loop {
    Box::new(move |task, traffic| {
        let ((count, receives, sends), (outgoing, incoming)) = (turns(task)?, traffic.series());
        for _ in 0..count {
            if receives {
                receive(&mut state, incoming)?;
            }
            if sends {
                send(&mut state, outgoing)?;
            }
        }
        Ok(())
    })
}

/// Calls [`Task::turns`], and refuses a pipeline, which a bare loop cannot play.
pub(super) fn turns(task: Task<'_>) -> Result<(u64, bool, bool)> {
    task.turns().map_err(|_| Error::unsupported("a bare loop has no window"))
}

/// Checks every byte of `message`.
#[inline(always)]
pub(super) fn check(due: &mut Series, message: &[u8]) -> Result<(), Fault> {
    if due.matches(message) { Ok(()) } else { Err(due.complaint(message)) }
}
