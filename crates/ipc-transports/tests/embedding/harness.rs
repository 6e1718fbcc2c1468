//! What the tests share.

use std::process::Command;
use std::time::Duration;
use std::{env, thread};

use ipc_transports::{AnyTransport, Listener, Options};
use tokio::runtime::{Builder, Runtime};

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
/// A test or a role, with its name.
pub type Named = (&'static str, fn() -> Outcome);

pub const ROLE: &str = "IPC_TEST_ROLE";
pub const PATIENCE: Duration = Duration::from_secs(60);

/// `named![FUNCTION, ...]`, each under its own name.
macro_rules! named {
    ($($function:path),* $(,)?) => {
        &[$((stringify!($function), $function)),*]
    };
}
pub(crate) use named;

/// A copy of this program that plays `role`.
pub fn peer(role: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env(ROLE, role);
    command
}

pub fn options() -> Options {
    Options::default().connect_timeout(PATIENCE)
}

/// Both ends of a connection over the transport `name`.
pub fn pair(name: &str, options: &Options) -> Outcome<(AnyTransport, AnyTransport)> {
    let folder = tempfile::tempdir()?;
    let address = if name == "tcp" { "127.0.0.1:0".into() } else { folder.path().join("pair") };
    let mut listener = ipc_transports::listen(&format!("{name}:{}", address.display()), options)?;
    let endpoint = listener.endpoint().to_string();
    thread::scope(|scope| {
        let client = scope.spawn(|| ipc_transports::connect(&endpoint, options));
        Ok((listener.accept()?, client.join().unwrap()?))
    })
}

/// The current-thread runtime, and multi-thread ones with one worker and with four.
pub fn runtimes() -> Outcome<[Runtime; 3]> {
    let workers = |count| Builder::new_multi_thread().worker_threads(count).enable_all().build();
    Ok([Builder::new_current_thread().enable_all().build()?, workers(1)?, workers(4)?])
}

pub fn block_on<F: Future>(future: F) -> F::Output {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        // tokio allocates once, the first time that a task yields. That must not count as ours.
        tokio::task::yield_now().await;
        future.await
    })
}
