//! The rival rows: queues and bare loops, which are not transports.
//!
//! `bare_ring` and `shaq` are queues, one for each direction, sized for the result that is measured
//! and used in place. A rival has no connection, deadline or notice of a peer's death of its own.
//! Control messages take the child's standard input and output, and the end of those shows a death.
//! The two directions of a queue share nothing, so it is the same whole and split.

pub(crate) mod bare;
mod bare_ring;
mod control;
mod end;
mod shaq;
mod waiting;

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use ipc_consumer::control::Mode;
use ipc_consumer::shape::{Receive, Shape, Side, Workload};
use ipc_consumer::wire::Wire;
use ipc_core::{Child, Deadline, Info, Wait};
use serde::{Deserialize, Serialize};

use self::control::Pipes;
use self::end::End;
use self::waiting::Waiting;
use crate::scratch::Scratch;
use crate::sys::{self, Inherited};

/// What is measured beside the transports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rival {
    /// The single-producer, single-consumer queue of the shaq crate.
    Shaq,
    /// A ring with nothing but a sequence word and a length in each slot.
    BareRing,
    /// A transport's mechanism, with nothing around it.
    Bare(&'static bare::Design),
}

impl Rival {
    pub(crate) const QUEUES: [Self; 2] = [Self::Shaq, Self::BareRing];

    pub(crate) fn info(self) -> Info {
        match self {
            Self::Shaq => shaq::INFO,
            Self::BareRing => bare_ring::INFO,
            Self::Bare(design) => design.info(),
        }
    }

    /// Whether it runs on tokio. A rival has only one form.
    pub(crate) fn is_async(self) -> bool {
        matches!(self, Self::Bare(design) if design.is_async())
    }

    /// Its best dimensions for `shape`, or why there are none.
    pub(crate) fn layout(self, mode: Mode, shape: Shape) -> Result<Layout, String> {
        let lacks = |what| Err(format!("{} has no {what}", self.info().name));
        match (self, mode) {
            (_, Mode::Async(_)) if !self.is_async() => lacks("async form"),
            (_, Mode::Blocking(_)) if self.is_async() => lacks("blocking form; add --async"),
            _ if shape.workload == Workload::Json => lacks("typed channel"),
            _ if shape.pattern.receive == Receive::Owned => lacks("owned messages"),
            (Self::Shaq, _) => shaq::Layout::of(shape).map(Layout::Shaq),
            (Self::BareRing, _) => Ok(Layout::BareRing(bare_ring::Layout::of(shape))),
            (Self::Bare(design), _) => design.layout(shape).map(Layout::Bare),
        }
    }
}

/// A rival, and its dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Layout {
    Shaq(shaq::Layout),
    BareRing(bare_ring::Layout),
    Bare(bare::Layout),
}

impl Layout {
    /// The producer's outgoing and incoming file, and then the consumer's.
    fn files(self) -> io::Result<[[File; 2]; 2]> {
        #[cfg(target_os = "linux")]
        if let Self::Bare(layout) = self
            && layout.uses_the_kernel()
        {
            return bare::kernel::files(layout);
        }
        let (requests, responses) = (sys::nameless_file()?, sys::nameless_file()?);
        Ok([[requests.try_clone()?, responses.try_clone()?], [responses, requests]])
    }

    fn open(self, end: End, control: Pipes) -> io::Result<Box<dyn Wire>> {
        match self {
            Self::Shaq(layout) => shaq::open(end, layout, control),
            Self::BareRing(layout) => Ok(control.beside(bare_ring::Rings::open(end, layout)?)),
            Self::Bare(layout) => bare::open(end, layout, control),
        }
    }
}

/// What a consumer needs to join a rival.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Invitation {
    layout: Layout,
    shared_cpu: bool,
    /// Its outgoing and its incoming file.
    files: [Inherited; 2],
    folder: PathBuf,
}

/// Starts the command that `consumer` makes of an invitation, and creates the rival.
pub(crate) fn spawn(
    layout: Layout,
    wait: Wait,
    shared_cpu: bool,
    consumer: impl FnOnce(Invitation) -> io::Result<Command>,
) -> io::Result<(Child, Box<dyn Wire>)> {
    let ([[outgoing, incoming], theirs], scratch) = (layout.files()?, Scratch::new()?);
    let files = [Inherited::offer(&theirs[0])?, Inherited::offer(&theirs[1])?];
    let folder = scratch.path().to_owned();
    let mut command = consumer(Invitation { layout, shared_cpu, files, folder: folder.clone() })?;
    let mut child = Child::from(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
    child.kill_on_drop(true);
    let pipes = child.stdout.take().zip(child.stdin.take());
    let (input, output) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let (control, peer_gone) = Pipes::new(input, output, &incoming, Some(scratch))?;
    let waiting = Waiting { wait, shared_cpu, peer_gone };
    let end = End { side: Side::Producer, outgoing, incoming, folder, waiting };
    let mut wire = layout.open(end, control)?;
    wire.send_control(b"created", Deadline::NEVER)?;
    Ok((child, wire))
}

impl Invitation {
    /// Joins the rival once the parent has created it.
    pub(crate) fn join(self, wait: Wait) -> io::Result<Box<dyn Wire>> {
        let Self { layout, shared_cpu, files, folder } = self;
        let [outgoing, incoming] = files.map(Inherited::claim);
        let (control, peer_gone) = Pipes::new(io::stdin(), io::stdout(), &incoming, None)?;
        control.receive(Deadline::NEVER)?;
        let waiting = Waiting { wait, shared_cpu, peer_gone };
        layout.open(End { side: Side::Consumer, outgoing, incoming, folder, waiting }, control)
    }
}
