//! A parent starts a worker, and the two exchange JSON. There is no address to invent.
//!
//! `cargo run -p ipc-transports --example parent_child`

use std::error::Error;
use std::process::Command;

#[cfg(unix)]
use ipc_transports::ShmRing as Link;
#[cfg(not(unix))]
use ipc_transports::TcpNoDelay as Link;
use ipc_transports::typed::{Json, Typed};
use ipc_transports::{Options, Transport};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
enum Request {
    Count { text: String },
    Quit,
}

#[derive(Serialize, Deserialize)]
struct Counts {
    words: usize,
    bytes: usize,
}

fn parent() -> Result<(), Box<dyn Error>> {
    let mut command = Command::new(std::env::current_exe()?);
    let (mut child, worker) = Link::spawn(command.arg("worker"), &Options::default())?;
    let mut worker = Typed::new(worker, Json);

    for text in ["one", "two processes, one channel"] {
        worker.send(&Request::Count { text: text.into() })?;
        let Counts { words, bytes } = worker.recv()?;
        println!("{text:?}: words {words}, bytes {bytes}");
    }
    worker.send(&Request::Quit)?;
    println!("the worker ended with {}", child.wait()?);
    Ok(())
}

fn worker() -> Result<(), Box<dyn Error>> {
    let mut parent = Typed::new(Link::connect_parent(&Options::default())?, Json);
    while let Request::Count { text } = parent.recv()? {
        parent.send(&Counts { words: text.split_whitespace().count(), bytes: text.len() })?;
    }
    Ok(())
}

/// The program starts a copy of itself as the worker.
fn main() -> Result<(), Box<dyn Error>> {
    if std::env::args().len() > 1 { worker() } else { parent() }
}
