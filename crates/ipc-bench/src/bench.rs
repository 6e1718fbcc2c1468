//! The benchmark as a library.

use std::process::ExitCode;

use ipc_consumer::open::Loops;
use ipc_core::{AsyncTransport, Transport};

use crate::subject::{self, Added};
use crate::{cli, role};

/// The `ipc-bench` program, with transports of your own beside those that it has.
///
/// Each is measured by the same loop as the others, with default options apart from the wait mode.
/// `--method` knows it by the name in its `INFO`, and a run without `--method` includes it.
///
/// # Examples
/// ```no_run
/// # use ipc_transports::AnyTransport as MyTransport;
/// fn main() -> std::process::ExitCode {
///     ipc_bench::Bench::new().transport::<MyTransport>().run()
/// }
/// ```
#[derive(Debug, Default)]
#[must_use = "nothing is measured before `run`"]
pub struct Bench {
    added: Vec<Added>,
}

impl Bench {
    /// The program with its own transports only.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a blocking transport.
    pub fn transport<T: Transport + 'static>(self) -> Self {
        self.add(Loops::blocking::<T>(), |added| &mut added.blocking)
    }

    /// Adds a transport for `--async`, which runs on tokio. It may have a blocking one's name.
    ///
    /// A blocking transport that has `arm` gets its async form as `ipc_transports::Async<T>`.
    pub fn async_transport<T: AsyncTransport>(self) -> Self {
        self.add(Loops::asynchronous::<T>(), |added| &mut added.asynchronous)
    }

    fn add(mut self, loops: Loops, form: fn(&mut Added) -> &mut Option<Loops>) -> Self {
        let info = loops.info;
        let mut namesakes = self.added.iter_mut().filter(|added| added.info.name == info.name);
        match namesakes.next().map(form) {
            Some(place @ None) => *place = Some(loops),
            _ => {
                let mut added = Added { info, blocking: None, asynchronous: None };
                *form(&mut added) = Some(loops);
                self.added.push(added);
            }
        }
        self
    }

    /// Does what the process's arguments say, and returns the exit status.
    ///
    /// Call it first in `main`, and add the same transports every time: the program starts itself
    /// to get its consumers, clients and servers.
    ///
    /// # Errors
    /// Errors are printed to standard error. The status is 2 if a transport's name is taken.
    pub fn run(self) -> ExitCode {
        match subject::add(self.added) {
            Ok(()) => role::play().unwrap_or_else(cli::main),
            Err(reason) => cli::refuse(&anyhow::Error::msg(reason)),
        }
    }
}
