//! Starts this program again, to play a role in a measurement.
//!
//! A consumer is the running binary and not `ipc-consumer`, so it is never missing or stale, and it
//! knows the transports that the user has added. `cargo bench` does not build another package's
//! binary, and a stale one would give wrong figures.

use std::io;
use std::process::Command;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The first argument of a process that plays a role. The role's name and its JSON follow.
pub(crate) const FLAG: &str = "--play";

/// What a process is started to do. `crate::role` lists them all.
pub(crate) trait Role: Serialize + DeserializeOwned {
    const NAME: &str;

    /// Runs in the new process. An error is printed, and ends it with a failure.
    fn play(self) -> Result<(), String>;

    /// The command that starts a process in this role. The process ends when we do, and so has no
    /// use for Ctrl-C, which would only keep it from cleaning up.
    fn command(&self) -> io::Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args([FLAG, Self::NAME]).arg(serde_json::to_string(self)?);
        crate::sys::shield_from_ctrl_c(&mut command);
        Ok(command)
    }
}
