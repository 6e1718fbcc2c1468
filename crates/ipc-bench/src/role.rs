//! The parts that this program plays when it starts itself.
//!
//! The consumer is the running binary and not `ipc-consumer`, so it is never missing or stale.

use std::ffi::OsString;
use std::io::{self, Read};
use std::process::{Command, ExitCode};

use ipc_consumer::control::Mode;
use ipc_consumer::open::{Way, open};
use ipc_consumer::{Fault, cpu};
use ipc_core::Error;
use ipc_transports::registry;
use serde::{Deserialize, Serialize};

use crate::measure::syscalls::Traced;
use crate::rival;
use crate::sys::{self, Inherited};

/// The first argument of a process that plays a role. The second is the role, as JSON.
const FLAG: &str = "--play";

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Role {
    /// Serves rounds on `core`. Between them it sleeps in a read of `doorbell`, whatever its wait
    /// mode, and it ends when the producer's end of that pipe closes.
    Consumer { route: Route, mode: Mode, core: usize, doorbell: Inherited },
    /// Is a producer under strace.
    Traced(Traced),
}

/// How a consumer reaches its producer.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Route {
    Parent { transport: String },
    Address { transport: String, address: OsString },
    Rival(rival::Invitation),
}

impl Role {
    /// The command that starts this program in this role. The process ends when we do, and so has
    /// no use for Ctrl-C, which would only keep it from cleaning up.
    pub(crate) fn command(&self) -> io::Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(FLAG).arg(serde_json::to_string(self)?);
        sys::shield_from_ctrl_c(&mut command);
        Ok(command)
    }
}

/// If this process was started to play a role, plays it and returns its exit status.
/// Every binary that measures calls this first.
pub fn play() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    arguments.next().filter(|first| first == FLAG)?;
    let outcome = match serde_json::from_str(arguments.next()?.to_str()?).ok()? {
        Role::Consumer { route, mode, core, doorbell } => {
            consume(route, mode, core, doorbell).map_err(|fault| format!("consumer: {fault}"))
        }
        Role::Traced(traced) => traced.play(),
    };
    Some(outcome.map_or_else(
        |reason| {
            eprintln!("{reason}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    ))
}

fn consume(route: Route, mode: Mode, core: usize, doorbell: Inherited) -> Result<(), Fault> {
    cpu::pin(core);
    let mut doorbell = doorbell.claim();
    let mut wire = match route {
        Route::Parent { transport } => open(registry::find(&transport)?, mode, Way::Parent)?,
        Route::Address { transport, address } => {
            open(registry::find(&transport)?, mode, Way::Connect(&address))?
        }
        Route::Rival(invitation) => {
            invitation.join(mode.wait()).map_err(|cause| Error::io("join the queues", cause))?
        }
    };
    ipc_consumer::serve(&mut *wire, || doorbell.read_exact(&mut [0]).is_ok())
}
