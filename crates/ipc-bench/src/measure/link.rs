//! Getting a producer connected to its consumer.

use std::ffi::OsString;
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;

use ipc_consumer::Fault;
use ipc_consumer::control::Mode;
use ipc_consumer::listen::Call;
use ipc_consumer::open::{Way, open};
use ipc_consumer::wire::Wire;
use ipc_core::{AddressKind, Child, Deadline, Endpoint, Error, Options, Result};

use crate::cores::Pair;
use crate::plan::Case;
use crate::rival;
use crate::role::{Role, Route};
use crate::subject::Subject;
use crate::sys::Inherited;

/// A producer's connection.
pub(super) struct Link {
    /// Wakes a consumer of ours for a round. It is dropped first, so that the consumer is awake to
    /// take part in closing the connection.
    doorbell: Option<PipeWriter>,
    pub(super) wire: Box<dyn Wire>,
}

/// What is known of the process at the other end.
#[derive(Debug, Default)]
pub(super) struct Peer {
    /// The consumer, if we started it.
    pub(super) child: Option<Child>,
    /// Whether a consumer that the user started is a debug build.
    pub(super) foreign_debug: bool,
}

impl Link {
    /// Connects to the consumer of `call`, or starts one on its core of `cores`.
    pub(super) fn open(case: Case, cores: Pair, call: Option<Call>) -> Result<(Self, Peer), Fault> {
        if let (Some(call), Subject::Transport(entry)) = (call, case.subject) {
            let (wire, foreign_debug) = call.connect(entry, case.mode)?;
            return Ok((Self { doorbell: None, wire }, Peer { child: None, foreign_debug }));
        }
        let (listening, doorbell) = io::pipe().map_err(cannot_start)?;
        let (child, wire) = start_consumer(case, cores, &listening)?;
        Ok((Self { doorbell: Some(doorbell), wire }, Peer { child, foreign_debug: false }))
    }

    /// Wakes the consumer.
    pub(super) fn ring(&mut self) -> Result<()> {
        let rung = self.doorbell.as_mut().map_or(Ok(()), |pipe| pipe.write_all(&[0]));
        rung.map_err(|cause| Error::io("wake the consumer", cause))
    }
}

fn start_consumer(
    Case { subject, mode, shape }: Case,
    cores: Pair,
    doorbell: &io::PipeReader,
) -> Result<(Option<Child>, Box<dyn Wire>)> {
    let consumer = |route| {
        let doorbell = Inherited::offer(doorbell)?;
        let mut command =
            Role::Consumer { route, mode, core: cores.consumer, doorbell }.command()?;
        command.stdin(Stdio::null()).stdout(Stdio::null());
        Ok(command)
    };
    let Subject::Transport(entry) = subject else {
        let layout = rival::Layout::of(shape).map_err(Error::unsupported)?;
        let invite = |invitation| consumer(Route::Rival(invitation));
        let started = rival::spawn(layout, mode.wait(), cores.is_shared(), invite);
        return started.map(|(child, wire)| (Some(child), wire)).map_err(cannot_start);
    };
    let (transport, mut child) = (entry.name.to_owned(), None);
    if mode != Mode::Async {
        let mut command = consumer(Route::Parent { transport }).map_err(cannot_start)?;
        let wire = open(entry, mode, Way::Spawn(&mut command, &mut child))?;
        return Ok((child, wire));
    }

    // The async form has no `spawn`, so we find it an address.
    let folder = tempfile::tempdir().map_err(cannot_start)?;
    let address: OsString = match entry.info()?.address {
        AddressKind::Path => folder.path().join("bench.sock").into(),
        _ => "127.0.0.1:0".into(),
    };
    let mut start = |bound: &Endpoint| {
        let address = bound.address().to_owned();
        let command = consumer(Route::Address { transport: transport.clone(), address });
        child = Some(command.and_then(|mut command| command.spawn()).map_err(cannot_start)?.into());
        Ok(())
    };
    let deadline = Deadline::after(Options::default().get_connect_timeout());
    let wire = open(entry, mode, Way::Accept(&address, deadline, &mut start))?;
    Ok((child, wire))
}

fn cannot_start(cause: io::Error) -> Error {
    Error::io("start the consumer", cause)
}
