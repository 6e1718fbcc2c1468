//! Messages between a parent and its child over the child's standard input and output.
//!
//! There is no address: the parent calls [`Transport::spawn`] and the child
//! [`Transport::connect_parent`]. The child then moves the pipes off descriptors 0 and 1, so a
//! stray `println!` goes to standard error. What it printed before connecting is dropped.
//!
//! ```no_run
//! use std::process::Command;
//!
//! use ipc_transport_stdio::{Options, StdinStdout, Transport};
//!
//! let (_child, mut worker) = StdinStdout::spawn(&mut Command::new("worker"), &Options::default())?;
//! worker.send(b"ping")?;
//! # Ok::<(), ipc_transport_stdio::Error>(())
//! ```

use std::ffi::OsStr;
use std::io::IoSlice;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

pub use ipc_link::prelude::*;
use ipc_link::rendezvous::Hello;
use ipc_link::stream::{ByteSink, ByteSource, PipeSource, PipeStream, over_pipes};
use ipc_link::{Connection, Controls, Mechanism};
use ipc_sys as sys;

/// A connection over a child's standard input and output.
pub type StdinStdout = Connection<StandardStreams>;

/// The mechanism of [`StdinStdout`].
#[doc(hidden)]
#[derive(Debug)]
pub enum StandardStreams {}

impl Mechanism for StandardStreams {
    const INFO: Info =
        Info::new("stdin_stdout", "a child's standard input and output", AddressKind::None)
            .pollable();

    type Halves = PipeStream;
    type Listener = NoListener;

    fn listen(_: &OsStr, _: &Options) -> Result<NoListener> {
        Err(no_address())
    }

    fn connect(_: &OsStr, _: &Options) -> Result<StdinStdout> {
        Err(no_address())
    }

    fn start_connect(_: &OsStr, _: &Options) -> Result<readiness::Connecting<StdinStdout>> {
        Err(no_address())
    }

    fn spawn(command: &mut Command, options: &Options) -> Result<(Child, StdinStdout)> {
        let ours = Hello::new(&Self::INFO, options)?;
        let invitation = Invitation::new(Endpoint::new(Self::INFO.name, ""))?;
        let (mut child, write, read) = sys::start_with_pipes(command, |it| invitation.start(it))?;
        let (mut sink, mut source) = over_pipes(write, read, options)?;
        let deadline = Deadline::after(options.get_connect_timeout());
        let mut received = Vec::new();
        let theirs = Invitation::wait_for(&mut child, deadline, |soon| {
            match hear(&mut source, &ours, &mut received, soon) {
                // The child has closed its output, and its exit status is what to report.
                Err(Error::Disconnected { .. }) => {
                    std::thread::sleep(soon.remaining().unwrap_or_default());
                    Ok(None)
                }
                outcome => outcome.map(Some),
            }
        })?;
        sink.write(&[IoSlice::new(&ours.encode())], deadline)?;
        child.kill_on_drop(false);
        Ok((
            child,
            Connection::new(
                PipeStream::new(sink, source, theirs.agreed_limit(options)),
                Controls::default(),
            ),
        ))
    }

    fn connect_parent(options: &Options) -> Result<StdinStdout> {
        static TAKEN: AtomicBool = AtomicBool::new(false);
        let ours = Hello::new(&Self::INFO, options)?;
        Invitation::received_for(Self::INFO.name)?;
        if TAKEN.swap(true, Ordering::Relaxed) {
            return Err(Error::unsupported("the pipes are in use; call `connect_parent` once"));
        }
        let (write, read) = sys::take_standard_streams()
            .map_err(|cause| Error::io("take over standard input and output", cause))?;
        let (mut sink, mut source) = over_pipes(write, read, options)?;
        let deadline = Deadline::after(options.get_connect_timeout());
        // A write this short to a pipe is never split.
        sink.write(&[IoSlice::new(&ours.encode())], deadline)?;
        let theirs = hear(&mut source, &ours, &mut Vec::new(), deadline)?;
        Ok(Connection::new(
            PipeStream::new(sink, source, theirs.agreed_limit(options)),
            Controls::default(),
        ))
    }
}

/// Stands in for the listener that [`Transport`] asks for. No value of this type exists.
#[doc(hidden)]
#[derive(Debug)]
pub enum NoListener {}

impl Listener for NoListener {
    type Transport = StdinStdout;

    fn endpoint(&self) -> &Endpoint {
        match *self {}
    }

    fn accept_by(&mut self, _: Deadline) -> Result<StdinStdout> {
        match *self {}
    }
}

/// Reads the peer's hello, skipping what was printed before it. `received` keeps the progress.
fn hear(
    source: &mut PipeSource,
    ours: &Hello,
    received: &mut Vec<u8>,
    deadline: Deadline,
) -> Result<Hello> {
    loop {
        let mut buffer = [0; Hello::SIZE];
        let read = source.read(&mut buffer[..Hello::SIZE - received.len()], deadline)?;
        received.extend(&buffer[..read]);
        let start = (0..received.len()).find(|&at| could_be_hello(&received[at..]));
        received.drain(..start.unwrap_or(received.len()));
        if let Some(theirs) = ours.decode_peer(received)? {
            return Ok(theirs);
        }
        if deadline.has_passed() {
            return Err(Error::timed_out("the peer's handshake"));
        }
    }
}

/// Whether `bytes` start with the magic and the high byte of a version, which no text holds.
fn could_be_hello(bytes: &[u8]) -> bool {
    bytes.iter().zip(&Hello::MAGIC).all(|(byte, magic)| byte == magic)
        && bytes.get(Hello::MAGIC.len() + 1).is_none_or(|&byte| byte == 0)
}

fn no_address() -> Error {
    Error::unsupported("stdin_stdout has no address; use `spawn` and `connect_parent`")
}
