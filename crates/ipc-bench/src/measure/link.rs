//! Getting a producer connected to its consumer, from both sides.

use std::ffi::OsString;
use std::io::{self, PipeWriter, Read, Write};
use std::process::Stdio;

use ipc_consumer::control::{Form, Mode};
use ipc_consumer::listen::Call;
use ipc_consumer::way::{Accepting, Way};
use ipc_consumer::wire::Wire;
use ipc_consumer::{Fault, cpu};
use ipc_core::{AddressKind, Child, Deadline, Endpoint, Error, Options, Result};
use serde::{Deserialize, Serialize};

use super::relaunch::Role;
use crate::cores::Pair;
use crate::plan::Case;
use crate::rival;
use crate::scratch::Scratch;
use crate::subject::Subject;
use crate::sys::Inherited;

/// A producer's connection.
pub(super) struct Link {
    /// Wakes a consumer of ours for a round. It is dropped first, so that the consumer is awake to
    /// take part in closing the connection.
    wake_pipe: Option<PipeWriter>,
    pub(super) wire: Box<dyn Wire>,
}

/// What is known of the process at the other end.
#[derive(Debug, Default)]
pub(super) struct Peer {
    /// The consumer, if we started it.
    pub(super) child: Option<Child>,
    /// Whether a consumer that the user started is a debug build.
    pub(super) is_debug: bool,
}

impl Link {
    /// Connects to the consumer of `call`, or starts one on its core of `cores`.
    pub(super) fn open(case: Case, cores: Pair, call: Option<Call>) -> Result<(Self, Peer), Fault> {
        if let (Some(call), Subject::Transport(entry)) = (call, case.subject) {
            let (wire, is_debug) = call.connect(entry, case.form())?;
            return Ok((Self { wake_pipe: None, wire }, Peer { child: None, is_debug }));
        }
        let (reader, writer) = io::pipe().map_err(cannot_start)?;
        let (child, wire) = start_consumer(case, cores, &reader)?;
        Ok((Self { wake_pipe: Some(writer), wire }, Peer { child, is_debug: false }))
    }

    pub(super) fn wake_consumer(&mut self) -> Result<()> {
        let written = self.wake_pipe.as_mut().map_or(Ok(()), |pipe| pipe.write_all(&[0]));
        written.map_err(|cause| Error::io("wake the consumer", cause))
    }
}

fn start_consumer(
    case @ Case { subject, mode, shape, .. }: Case,
    cores: Pair,
    wake_pipe: &io::PipeReader,
) -> Result<(Option<Child>, Box<dyn Wire>)> {
    let form = case.form();
    let consumer = |route| {
        let wake_pipe = Inherited::offer(wake_pipe)?;
        let mut command = Consumer { route, form, core: cores.consumer, wake_pipe }.command()?;
        command.stdin(Stdio::null()).stdout(Stdio::null());
        Ok(command)
    };
    if let Subject::Rival(rival) = subject {
        let layout = rival.layout(mode, shape).map_err(Error::unsupported)?;
        let invite = |invitation| consumer(Route::Rival(invitation));
        let started = rival::spawn(layout, mode.wait(), cores.is_shared(), invite);
        return started.map(|(child, wire)| (Some(child), wire)).map_err(cannot_start);
    }
    let (opener, mut child) = (subject.opener()?, None);
    let has_address = subject.info().is_ok_and(|info| info.address != AddressKind::None);
    if matches!(mode, Mode::Blocking(_)) || !has_address {
        let mut command = consumer(Route::Parent { subject }).map_err(cannot_start)?;
        let wire = opener.open(form, Way::Spawn(&mut command, &mut child), None)?;
        return Ok((child, wire));
    }

    // An async transport need not have `spawn`, so we find it an address.
    let (address, _folder) = free_address(subject)?;
    let listening = &mut |bound: &Endpoint| {
        let command = consumer(Route::Address { subject, address: bound.address().to_owned() });
        let started = command.and_then(|mut command| command.spawn()).map_err(cannot_start)?;
        child.insert(started.into()).kill_on_drop(true);
        Ok(())
    };
    let deadline = Deadline::after(Options::default().get_connect_timeout());
    let wire = opener.open(
        form,
        Way::Accept(Accepting { address: &address, deadline, listening }),
        None,
    )?;
    Ok((child, wire))
}

/// An address for `subject` to listen at, and the folder to keep until its clients have connected.
pub(super) fn free_address(subject: Subject) -> Result<(OsString, Scratch)> {
    let folder = Scratch::new().map_err(cannot_start)?;
    Ok(match subject.info().map_err(Error::unsupported)?.address {
        AddressKind::Path => (folder.path().join("bench.sock").into(), folder),
        _ => ("127.0.0.1:0".into(), folder),
    })
}

/// Pins this thread to `core`, unless `form` is for the threads of a whole runtime.
pub(super) fn pin(form: Form, core: usize) {
    if form.multi_thread {
        cpu::unpin();
    } else {
        // The run has already tried to pin to this core, and its results record a refusal.
        cpu::pin(core);
    }
}

fn cannot_start(cause: io::Error) -> Error {
    Error::io("start the consumer", cause)
}

/// Serves rounds on `core`. Between them it sleeps in a read of `wake_pipe`, whatever its wait
/// mode, and it ends when the producer's end of that pipe closes.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Consumer {
    route: Route,
    form: Form,
    core: usize,
    wake_pipe: Inherited,
}

/// How a consumer reaches its producer.
#[derive(Debug, Serialize, Deserialize)]
enum Route {
    Parent { subject: Subject },
    Address { subject: Subject, address: OsString },
    Rival(rival::Invitation),
}

impl Role for Consumer {
    const NAME: &str = "consumer";

    fn play(self) -> Result<(), String> {
        self.serve().map_err(|fault| format!("consumer: {fault}"))
    }
}

impl Consumer {
    fn serve(self) -> Result<(), Fault> {
        let Self { route, form, core, wake_pipe } = self;
        pin(form, core);
        let mut wake_pipe = wake_pipe.claim();
        let mut wire = match route {
            Route::Parent { subject } => subject.opener()?.open(form, Way::Parent, None)?,
            Route::Address { subject, address } => {
                subject.opener()?.open(form, Way::Connect(&address), None)?
            }
            Route::Rival(invitation) => invitation
                .join(form.mode.wait())
                .map_err(|cause| Error::io("join the queues", cause))?,
        };
        ipc_consumer::serve(&mut *wire, || wake_pipe.read_exact(&mut [0]).is_ok())
    }
}
