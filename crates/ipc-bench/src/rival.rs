//! The rival row: two of shaq's single-producer, single-consumer queues, one each way.
//!
//! shaq is a queue of fixed-size items and not a connection. So its messages carry no length, its
//! slots are sized for the row that is measured, and control messages take the child's standard
//! input and output, whose end also tells of a death.

mod queues;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use ipc_consumer::Fault;
use ipc_consumer::traffic::{Shape, Side, Traffic, Workload};
use ipc_consumer::wire::{self, Step, Wire};
use ipc_core::{AddressKind, Child, Deadline, Error, Info, Wait};
use serde::{Deserialize, Serialize};

use self::queues::{Queues, Waiting};
use crate::sys::{self, Inherited};

pub(crate) const INFO: Info =
    Info::new("shaq", "a rival, not a transport: shaq's SPSC queues, to 64 KB", AddressKind::None)
        .waits(&[Wait::Spin, Wait::Adaptive])
        .in_place();

/// Declares the slot sizes. shaq fixes a slot's size at compile time.
macro_rules! slot_sizes {
    ($($size:literal)*) => {
        const SLOT_SIZES: &[usize] = &[$($size),*];

        fn open(end: End, control: Pipes) -> io::Result<Box<dyn Wire>> {
            match end.layout.slot {
                $($size => Ok(Box::new(Rival { queues: Queues::<$size>::open(end)?, control })),)*
                _ => Err(io::ErrorKind::InvalidInput.into()),
            }
        }
    };
}
slot_sizes!(4 16 64 256 1024 4096 16384 65536);

/// The dimensions of the queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    /// Bytes in a slot. Only those of the message are touched.
    slot: usize,
    /// Slots in a queue.
    capacity: usize,
    /// How many spin-loop pauses a receiver that has caught up lets pass before it looks again.
    /// Each look takes a cache line from the sender, so a stream is faster with fewer.
    linger: u32,
}

impl Layout {
    /// The best queues for `shape`, or why there are none.
    pub(crate) fn of(shape: Shape) -> Result<Self, String> {
        let slot = SLOT_SIZES.iter().copied().find(|&slot| slot >= shape.size);
        let slot = slot.ok_or("shaq is measured with messages of up to 64 KB")?;
        match shape.workload {
            // A short ring stays in the caches, and a long one lets the sender run ahead.
            Workload::PingPong => Ok(Self { slot, capacity: 2, linger: 0 }),
            Workload::Stream => Ok(Self { slot, capacity: (4 << 20) / slot, linger: 128 }),
            Workload::Json => Err("shaq carries items of one size, and no typed channel".into()),
        }
    }
}

/// What a consumer needs to join the queues.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Invitation {
    layout: Layout,
    shared_cpu: bool,
    requests: Inherited,
    responses: Inherited,
}

/// One side's view of the queues, before they are mapped.
struct End {
    side: Side,
    layout: Layout,
    outgoing: File,
    incoming: File,
    waiting: Waiting,
}

/// Starts the command that `consumer` makes of an invitation, and creates the queues.
pub(crate) fn spawn(
    layout: Layout,
    wait: Wait,
    shared_cpu: bool,
    consumer: impl FnOnce(Invitation) -> io::Result<Command>,
) -> io::Result<(Child, Box<dyn Wire>)> {
    let (outgoing, incoming) = (sys::nameless_file()?, sys::nameless_file()?);
    let (requests, responses) = (Inherited::offer(&outgoing)?, Inherited::offer(&incoming)?);
    let mut command = consumer(Invitation { layout, shared_cpu, requests, responses })?;
    let mut child = Child::from(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
    let pipes = child.stdout.take().zip(child.stdin.take());
    let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let (control, peer_gone) = Pipes::new(input, output)?;
    let waiting = Waiting { wait, shared_cpu, peer_gone };
    let mut wire =
        open(End { side: Side::Producer, layout, outgoing, incoming, waiting }, control)?;
    wire.tell(b"created", Deadline::NEVER)?;
    Ok((child, wire))
}

impl Invitation {
    /// Joins the queues once the parent has created them.
    pub(crate) fn join(self, wait: Wait) -> io::Result<Box<dyn Wire>> {
        let Self { layout, shared_cpu, requests, responses } = self;
        let (control, peer_gone) = Pipes::new(io::stdin(), io::stdout())?;
        control.lines.recv().map_err(io::Error::other)?;
        let (outgoing, incoming) = (responses.claim(), requests.claim());
        let waiting = Waiting { wait, shared_cpu, peer_gone };
        open(End { side: Side::Consumer, layout, outgoing, incoming, waiting }, control)
    }
}

/// Control messages, a line each.
struct Pipes {
    lines: Receiver<Vec<u8>>,
    output: Box<dyn Write>,
}

impl Pipes {
    /// Also returns a flag that is set when `input` ends.
    fn new(
        input: impl Read + Send + 'static,
        output: impl Write + 'static,
    ) -> io::Result<(Self, Arc<AtomicBool>)> {
        let (sender, lines) = mpsc::channel();
        let ended = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&ended);
        std::thread::Builder::new().spawn(move || {
            let mut lines = BufReader::new(input).split(b'\n').map_while(Result::ok);
            let _ = lines.try_for_each(|line| sender.send(line));
            flag.store(true, Ordering::Release);
        })?;
        Ok((Self { lines, output: Box::new(output) }, ended))
    }
}

struct Rival<const SLOT: usize> {
    queues: Queues<SLOT>,
    control: Pipes,
}

impl<const SLOT: usize> Wire for Rival<SLOT> {
    fn tell(&mut self, message: &[u8], _: Deadline) -> ipc_core::Result<()> {
        let output = &mut self.control.output;
        let written = output.write_all(&[message, b"\n"].concat()).and_then(|()| output.flush());
        written.map_err(|cause| Error::io("write to the peer", cause))
    }

    fn hear(&mut self, deadline: Deadline) -> ipc_core::Result<Vec<u8>> {
        let timeout = deadline.remaining().unwrap_or(Duration::MAX);
        self.control.lines.recv_timeout(timeout).map_err(|error| match error {
            RecvTimeoutError::Timeout => Error::timed_out("a message"),
            RecvTimeoutError::Disconnected => Error::disconnected(),
        })
    }

    fn run(&mut self, step: Step, traffic: &mut Traffic, count: u64) -> Result<(), Fault> {
        wire::run(&mut self.queues, step, traffic, count)
    }
}
