//! One `shm_ring` listener on one tokio thread, with 500 clients.

use std::env;
use std::os::unix::net::UnixStream as PlainSocket;

use ipc_transports::{AsyncListener, AsyncShmRing, AsyncTransport, AsyncUnixStream};
use ipc_transports::{ShmRing, Transport, UnixStream, Wait};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::task::JoinSet;

use crate::harness::{Named, Outcome, PATIENCE, block_on, named, options, peer};

pub const ROLES: &[Named] = named![server, crowd, victim];
pub const TESTS: &[Named] = named![a_slow_and_a_killed_client_hold_up_none_of_500];

/// The clients besides the slow one and the killed one.
const CROWD: usize = 498;

/// Sets the limit that most systems start a process with, and returns the server's path.
fn set_up() -> Outcome<String> {
    setrlimit(Resource::Nofile, Rlimit { current: Some(1024), ..getrlimit(Resource::Nofile) })?;
    Ok(env::args().nth(1).unwrap())
}

/// Echoes to every client, and tells the parent of each that leaves.
fn server() -> Outcome {
    let path = set_up()?;
    block_on(async {
        let mut listener = AsyncShmRing::listen(path, &options())?;
        let mut parent = AsyncUnixStream::connect_parent(&options()).await?;
        let mut tasks = JoinSet::new();
        loop {
            tokio::select! {
                client = listener.accept() => drop(tasks.spawn(echo(client?))),
                Some(end) = tasks.join_next() => {
                    if parent.send(format!("{:?}", end?).as_bytes()).await.is_err() {
                        return Ok(());
                    }
                }
                _ = parent.recv() => return Ok(()),
            }
        }
    })
}

async fn echo(mut client: AsyncShmRing) -> ipc_transports::Result<()> {
    let mut message = Vec::new();
    loop {
        client.recv_into(&mut message).await?;
        client.send(&message).await?;
    }
}

/// For each word from the parent, every client sends a message of its own and checks the echo.
fn crowd() -> Outcome {
    let (path, options) = (set_up()?, options().wait(Wait::Block));
    let mut parent = UnixStream::connect_parent(&options)?;
    let clients = (0..CROWD).map(|_| ShmRing::connect(&path, &options));
    let mut clients = clients.collect::<Result<Vec<_>, _>>()?;
    while let Ok(word) = parent.recv().map(<[u8]>::to_vec) {
        let message = |number: usize| [&word[..], &number.to_le_bytes()].concat();
        for (number, client) in clients.iter_mut().enumerate() {
            client.send(&message(number))?;
        }
        for (number, client) in clients.iter_mut().enumerate() {
            assert_eq!(client.recv_timeout(PATIENCE)?, message(number));
        }
        parent.send(&word)?;
    }
    Ok(())
}

/// Stops half-way through writing a message, and waits to be killed.
fn victim() -> Outcome {
    let mut parent = UnixStream::connect_parent(&options())?;
    Ok(ShmRing::connect(set_up()?, &options())?.send_with(1 << 20, |bytes| {
        bytes[..1 << 19].fill(1);
        parent.send(b"half-way").unwrap();
        parent.recv().unwrap();
    })?)
}

fn a_slow_and_a_killed_client_hold_up_none_of_500() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("server.sock");
    let start = |role| UnixStream::spawn(peer(role).arg(&path), &options());
    let (server_process, mut server) = start("server")?;
    let _never_says_hello = PlainSocket::connect(&path)?;
    let mut slow = ShmRing::connect(&path, &options())?;
    let (mut victim_process, mut victim) = start("victim")?;
    assert_eq!(victim.recv()?, b"half-way");
    let (_crowd_process, mut crowd) = start("crowd")?;
    let mut serve_the_crowd = |word: &[u8]| {
        crowd.send(word).unwrap();
        assert_eq!(crowd.recv().unwrap(), word);
    };

    // The slow client never reads. Once a whole round has freed no room, its task is stuck.
    let numbered = |number: usize| number.to_le_bytes().repeat(128);
    let mut sent = 0;
    loop {
        let before = sent;
        while slow.try_send(&numbered(sent))? {
            sent += 1;
        }
        serve_the_crowd(&numbered(sent));
        if sent == before {
            break;
        }
    }
    assert_eq!(server.try_recv()?, None, "a client has left");
    if cfg!(target_os = "linux") {
        assert_eq!(std::fs::read_dir(format!("/proc/{}/task", server_process.id()))?.count(), 1);
    }

    victim_process.kill()?;
    serve_the_crowd(b"after the kill");
    assert_eq!(server.recv_timeout(PATIENCE)?, b"Err(Disconnected { abrupt: true })");

    let mut newcomer = ShmRing::connect(&path, &options())?;
    newcomer.send(b"new")?;
    assert_eq!(newcomer.recv_timeout(PATIENCE)?, b"new");
    for number in 0..sent {
        assert_eq!(slow.recv_timeout(PATIENCE)?, numbered(number));
    }
    Ok(())
}
