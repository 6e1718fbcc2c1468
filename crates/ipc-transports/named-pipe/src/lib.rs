//! Messages between unrelated processes over a pair of FIFOs.
//!
//! One FIFO at a well-known path could not serve several clients, so the address is a socket that
//! is used only for the handshake. For each client the listener makes two FIFOs beside it, opens
//! and unlinks them, and passes the client its ends. Every message then goes through the FIFOs.
//!
//! # Limits
//!
//! - `accept` makes a file beside the path, so the listener must be able to write to that folder,
//!   and an abstract name gives `Unsupported`.
//! - A receive frees the private buffers of messages over 256 KiB about a second after the last
//!   one. Until then, a receive that sleeps makes one more system call.
//! - A killed peer is noticed within 100 ms. Between messages a death looks like a close, so end
//!   with a message of your own if the difference matters.
//! - A forked child that never uses the connection does not hide its parent's close. That holds for
//!   the first 128 pipes, UDP ports and listeners of a process, as long as an eighth of `ulimit -n`
//!   is free. The child holds any others open until it ends or executes a program. If it inherits
//!   more than eight, the parent runs a thread until then.
//!
//! # Other systems
//!
//! The crate is empty on Windows, which has no FIFOs. macOS is experimental: the code has never
//! been run there. There, a forked child that holds a FIFO always hides its parent's close.

#![cfg(unix)]

use std::os::fd::OwnedFd;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::{fs, io};

pub use ipc_link::prelude::*;
use ipc_link::rendezvous::{self, Arrival, Detail, Session};
use ipc_link::stream::{PipeStream, over_pipes};
use ipc_link::{Connection, Rendezvous, WRITES_BESIDE_PATH};
use ipc_sys as sys;
use rustix::fs::{Mode, OFlags};

/// A connection over two FIFOs. Its address is a file path.
pub type NamedPipe = Connection<Fifos>;

/// The mechanism of [`NamedPipe`].
#[doc(hidden)]
#[derive(Debug)]
pub enum Fifos {}

impl Rendezvous for Fifos {
    const INFO: Info = Info::new("named_pipe", "a pair of FIFOs", AddressKind::Path)
        .exceptions(&[WRITES_BESIDE_PATH])
        .pollable();
    type Halves = PipeStream;

    fn host(arrival: Arrival) -> Result<PipeStream> {
        let path = arrival.sibling_path("fifo");
        let failed = |cause| {
            rendezvous::sibling_failed(format_args!("make the FIFO {}", path.display()), cause)
        };
        let (their_read, our_write) = open_fifo(&path).map_err(failed)?;
        let (our_read, their_write) = open_fifo(&path).map_err(failed)?;
        let theirs = [&their_write, &their_read].map(sys::borrow);
        open(our_write, our_read, &arrival.welcome(Detail::default(), &theirs)?)
    }

    fn join(mut session: Session) -> Result<PipeStream> {
        open(session.take_handle()?, session.take_handle()?, &session)
    }
}

fn open(write: OwnedFd, read: OwnedFd, session: &Session) -> Result<PipeStream> {
    let (sink, source) = over_pipes(write, read, &session.options)?;
    Ok(PipeStream::new(sink, source, session.max_message))
}

/// Makes a FIFO at `path`, and returns its reading and writing ends with the name removed.
fn open_fifo(path: &Path) -> io::Result<(OwnedFd, OwnedFd)> {
    if fs::symlink_metadata(path).is_ok_and(|left| left.file_type().is_fifo()) {
        fs::remove_file(path)?;
    }
    sys::make_fifo(path)?;
    let flags = OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    let open = |access| rustix::fs::open(path, access | flags, Mode::empty());
    let ends = open(OFlags::RDONLY).and_then(|read| Ok((read, open(OFlags::WRONLY)?)));
    fs::remove_file(path)?;
    Ok(ends?)
}
