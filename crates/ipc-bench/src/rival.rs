//! The rival rows: queues that are not transports, one for each direction.
//!
//! A rival is no connection. Its queues are sized for the row that is measured, and control
//! messages take the child's standard input and output, whose end also tells of a death. The two
//! directions share nothing, so a rival is the same whole and split.

mod bare_ring;
mod shaq;
mod waiting;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use ipc_consumer::Fault;
use ipc_consumer::channel::Channel;
use ipc_consumer::shape::{Shape, Side, Workload};
use ipc_consumer::timed::{self, Task};
use ipc_consumer::traffic::Traffic;
use ipc_consumer::wire::Wire;
use ipc_core::{Child, Deadline, Error, Info, Wait};
use serde::{Deserialize, Serialize};

use self::waiting::Waiting;
use crate::sys::{self, Inherited};

/// A queue that is measured beside the transports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rival {
    /// The single-producer, single-consumer queue of the shaq crate.
    Shaq,
    /// A ring with nothing but a sequence word and a length in each slot.
    BareRing,
}

impl Rival {
    pub(crate) const ALL: [Self; 2] = [Self::Shaq, Self::BareRing];

    pub(crate) fn info(self) -> Info {
        match self {
            Self::Shaq => shaq::INFO,
            Self::BareRing => bare_ring::INFO,
        }
    }

    /// Its best queues for `shape`, or why there are none.
    pub(crate) fn layout(self, shape: Shape) -> Result<Layout, String> {
        match self {
            _ if shape.workload == Workload::Json => {
                Err(format!("{} is a queue of bytes, with no typed channel", self.info().name))
            }
            Self::Shaq => shaq::Layout::of(shape).map(Layout::Shaq),
            Self::BareRing => Ok(Layout::BareRing(bare_ring::Layout::of(shape))),
        }
    }
}

/// A rival, and the dimensions of its queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Layout {
    Shaq(shaq::Layout),
    BareRing(bare_ring::Layout),
}

impl Layout {
    fn open(self, end: End, control: Pipes) -> io::Result<Box<dyn Wire>> {
        match self {
            Self::Shaq(layout) => shaq::open(end, layout, control),
            Self::BareRing(layout) => Ok(control.beside(bare_ring::Rings::open(end, layout)?)),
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
    child.kill_on_drop(true);
    let pipes = child.stdout.take().zip(child.stdin.take());
    let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let (control, peer_gone) = Pipes::new(input, output)?;
    let waiting = Waiting { wait, shared_cpu, peer_gone };
    let mut wire =
        layout.open(End { side: Side::Producer, outgoing, incoming, waiting }, control)?;
    wire.send_control(b"created", Deadline::NEVER)?;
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
        layout.open(End { side: Side::Consumer, outgoing, incoming, waiting }, control)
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
            // It fails only once the wire has been dropped.
            let _ = lines.try_for_each(|line| sender.send(line));
            flag.store(true, Ordering::Release);
        })?;
        Ok((Self { lines, output: Box::new(output) }, ended))
    }

    fn beside(self, queues: impl Channel + 'static) -> Box<dyn Wire> {
        Box::new(RivalWire { queues, control: self })
    }
}

struct RivalWire<C> {
    queues: C,
    control: Pipes,
}

impl<C: Channel> Wire for RivalWire<C> {
    fn send_control(&mut self, message: &[u8], _: Deadline) -> ipc_core::Result<()> {
        let output = &mut self.control.output;
        let written = output.write_all(&[message, b"\n"].concat()).and_then(|()| output.flush());
        written.map_err(|cause| Error::io("write to the peer", cause))
    }

    fn recv_control(&mut self, deadline: Deadline) -> ipc_core::Result<Vec<u8>> {
        let timeout = deadline.remaining().unwrap_or(Duration::MAX);
        self.control.lines.recv_timeout(timeout).map_err(|error| match error {
            RecvTimeoutError::Timeout => Error::timed_out("a message"),
            RecvTimeoutError::Disconnected => Error::disconnected(),
        })
    }

    fn run(&mut self, task: Task<'_>, traffic: &mut Traffic) -> Result<(), Fault> {
        timed::run(&mut self.queues, task, traffic)
    }
}
