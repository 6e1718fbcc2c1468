//! One tokio thread serves a hundred clients, with a task for each. The clients are blocking.
//!
//! `cargo run -p ipc-transports --example tokio_server`

#![cfg_attr(not(unix), allow(unused))]

use std::env;
use std::error::Error;
use std::process::Command;

use ipc_transports::{AsyncListener, AsyncTransport, Error::Disconnected, Options, Transport};
#[cfg(unix)]
use ipc_transports::{AsyncShmRing, ShmRing};
use tokio::task::JoinSet;

const CLIENTS: usize = 100;

/// Answers one client until it leaves, and counts its requests. Its failure ends this task alone.
async fn serve(mut client: impl AsyncTransport) -> ipc_transports::Result<usize> {
    let (mut message, mut requests) = (Vec::new(), 0);
    loop {
        match client.recv_into(&mut message).await {
            Err(Disconnected { .. }) => return Ok(requests),
            outcome => outcome?,
        }
        message.make_ascii_uppercase();
        client.send(&message).await?;
        requests += 1;
    }
}

#[tokio::main(flavor = "current_thread")]
async fn server<T: AsyncTransport>() -> Result<(), Box<dyn Error>> {
    let path = env::temp_dir().join(format!("tokio-server-{}.sock", std::process::id()));
    // The limit bounds the memory that one client can make the server hold.
    let mut listener = T::listen(&path, &Options::default().max_message(64 << 10))?;
    let mut clients = Command::new(env::current_exe()?).arg(&path).spawn()?;

    let mut tasks = JoinSet::new();
    while tasks.len() < CLIENTS {
        tasks.spawn(serve(listener.accept().await?));
    }
    let requests = tasks.join_all().await.into_iter().sum::<Result<usize, _>>()?;
    println!("served {requests} requests from {CLIENTS} clients");
    clients.wait()?;
    Ok(())
}

fn clients<T: Transport>(path: &str) -> Result<(), Box<dyn Error>> {
    let connections = (0..CLIENTS).map(|_| T::connect(path, &Options::default()));
    let mut connections = connections.collect::<Result<Vec<_>, _>>()?;
    for _ in 0..10 {
        for server in &mut connections {
            server.send(b"hello")?;
        }
        for server in &mut connections {
            assert_eq!(server.recv()?, b"HELLO");
        }
    }
    Ok(())
}

/// The program listens, and starts a copy of itself that holds the clients.
fn main() -> Result<(), Box<dyn Error>> {
    #[cfg(unix)]
    match env::args().nth(1) {
        Some(path) => clients::<ShmRing>(&path),
        None => server::<AsyncShmRing>(),
    }
    #[cfg(not(unix))]
    Err("the async transports need Unix".into())
}
