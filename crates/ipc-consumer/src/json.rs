//! The timed loop of the JSON workload, which serialises and parses every message.

use ipc_core::typed::{Json, Typed};
use ipc_core::{Deadline, Transport};

use crate::channel::Halves;
use crate::fault::Fault;
use crate::record::Record;
use crate::timed::{Task, found_room};
use crate::traffic::Traffic;

/// A typed channel, whole or split.
pub(crate) trait RecordChannel {
    fn put(&mut self, record: &Record<'_>, deadline: Deadline) -> ipc_core::Result<()>;
    fn take(&mut self) -> ipc_core::Result<Record<'_>>;
}

impl<T: Transport> RecordChannel for Typed<T, Json> {
    fn put(&mut self, record: &Record<'_>, deadline: Deadline) -> ipc_core::Result<()> {
        self.send_by(record, deadline)
    }

    fn take(&mut self) -> ipc_core::Result<Record<'_>> {
        self.recv()
    }
}

impl RecordChannel for Halves {
    fn put(&mut self, record: &Record<'_>, deadline: Deadline) -> ipc_core::Result<()> {
        self.sender.send_by(record, deadline)
    }

    fn take(&mut self) -> ipc_core::Result<Record<'_>> {
        self.receiver.recv()
    }
}

pub(crate) fn run(
    channel: &mut impl RecordChannel,
    task: Task<'_>,
    traffic: &mut Traffic,
) -> Result<(), Fault> {
    let (count, receives, sends) = match task.turns() {
        Ok(turns) => turns,
        Err(mut window) => {
            while !window.is_done() {
                if let Some(deadline) = window.next_send() {
                    let sequence = traffic.outgoing.sequence();
                    if found_room(channel.put(traffic.next_record(), deadline))? {
                        window.note_sent();
                        continue;
                    }
                    traffic.outgoing.seek(sequence);
                }
                traffic.check_record(&channel.take()?)?;
                window.note_answered();
            }
            return Ok(());
        }
    };
    for _ in 0..count {
        if receives {
            traffic.check_record(&channel.take()?)?;
            traffic.after_check();
        }
        if sends {
            channel.put(traffic.next_record(), Deadline::NEVER)?;
        }
    }
    Ok(())
}
