//! Delivering the message that a sink still holds when it is dropped.

use std::thread;
use std::time::{Duration, Instant};

use ipc_core::readiness::SendStep;
use ipc_core::{Receiver, Result, Sender};
use ipc_sys::linger;
use ipc_sys::unfinished::{abort_if, is_unfinished};

/// How long to wait between checks for room.
const PAUSE: Duration = Duration::from_millis(5);
/// The most messages that are discarded between two checks for room.
const DISCARDS: usize = 1024;

/// Goes on sending `message` from `step`. If it cannot go at once, a thread takes over.
pub(crate) fn deliver(
    mut sender: Sender,
    mut receiver: Option<Receiver>,
    message: Vec<u8>,
    step: SendStep,
) {
    // After an error the peer has gone, and there is nobody to tell.
    if !matches!(sender.send_step(&[&message], step), Ok(0)) {
        return;
    }
    let has_failed = is_unfinished();
    // Without a thread the message is never delivered, like that of a cancelled send.
    let _ = linger::spawn("ipc-sink-close", move || {
        while await_room(&mut sender, receiver.as_mut()).unwrap_or(false)
            && matches!(sender.send_step(&[&message], SendStep::Continue), Ok(0))
        {}
        abort_if(has_failed, || drop(sender));
    });
}

/// Says whether room came before it was time to give up. Input is discarded meanwhile, since the
/// peer may read only once its own send has found room.
fn await_room(sender: &mut Sender, mut receiver: Option<&mut Receiver>) -> Result<bool> {
    let since = Instant::now();
    while !sender.arm()?.is_ready() {
        if linger::gives_up(since) {
            return Ok(false);
        }
        let mut discard =
            || receiver.as_mut().is_some_and(|it| matches!(it.try_recv(), Ok(Some(_))));
        if (0..DISCARDS).take_while(|_| discard()).count() < DISCARDS {
            thread::sleep(PAUSE);
        }
    }
    Ok(true)
}
