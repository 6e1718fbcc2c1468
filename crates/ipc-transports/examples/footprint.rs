//! Measures what `shm_ring` costs in memory, and in CPU time while idle. It reads Linux's `/proc`.
//!
//! `cargo run --release -p ipc-transports --example footprint`
//!
//! *Shared* is both processes' `Pss_Shmem`, which counts each page once. *System* is the change in
//! the machine's `Shmem`: it would show pages that neither process maps, and also other programs'.
//! It exits with 1 if a target is missed.

#![cfg_attr(not(unix), allow(unused))]

use std::error::Error;
use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use ipc_transports::{AsyncListener, AsyncTransport, Child, Options, Transport};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const MB: usize = 1 << 20;
const CLIENTS: usize = 500;
const SECOND: Duration = Duration::from_secs(1);
const IDLE_KIB_TARGET: f64 = 256.0;
const IDLE_CPU_TARGET: f64 = 1.0;

/// The number after `key` in a file of `/proc`.
fn field(file: &str, key: &str) -> Result<f64> {
    let text = fs::read_to_string(format!("/proc/{file}"))?;
    let rest = text.split_once(key).ok_or_else(|| format!("/proc/{file} has no {key}"))?.1;
    Ok(rest.split_whitespace().next().unwrap_or_default().parse()?)
}

fn memory_kib(pid: u32, key: &str) -> Result<f64> {
    field(&format!("{pid}/smaps_rollup"), key)
}

fn shared_kib(peer: &Child) -> Result<f64> {
    Ok(memory_kib(process::id(), "Pss_Shmem:")? + memory_kib(peer.id(), "Pss_Shmem:")?)
}

fn system_kib() -> Result<f64> {
    field("meminfo", "\nShmem:")
}

/// The share of one core, in percent, that a single-threaded `peer` uses over three seconds.
fn idle_cpu(peer: &Child) -> Result<f64> {
    let nanoseconds = || field(&format!("{}/schedstat", peer.id()), "");
    let (before, start) = (nanoseconds()?, Instant::now());
    thread::sleep(3 * SECOND);
    Ok(100.0 * (nanoseconds()? - before) / start.elapsed().as_nanos() as f64)
}

/// Prints a figure beside its target, and says whether it is met.
fn judge(what: &str, figure: f64, unit: &str, target: f64) -> bool {
    let verdict = if figure <= target { "met" } else { "MISSED" };
    println!("  {what}: {figure:.3} {unit} (target {target}: {verdict})");
    figure <= target
}

fn bounce(peer: &mut impl Transport, len: usize, times: usize) -> Result {
    for _ in 0..times {
        peer.send_with(len, |bytes| bytes.fill(1))?;
        assert_eq!(peer.recv()?.len(), len);
    }
    Ok(())
}

/// Leaves both sides waiting in a receive for a second.
fn rest(peer: &mut impl Transport) {
    assert!(matches!(peer.recv_timeout(SECOND), Err(ipc_transports::Error::TimedOut { .. })));
}

fn copy_of_this_program(role: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(role);
    Ok(command)
}

fn one_connection<T: Transport>() -> Result<bool> {
    let spawn = || Result::Ok(T::spawn(&mut copy_of_this_program("echo")?, &Options::default())?);
    println!("One blocking connection, adaptive");
    let (mut child, mut peer) = spawn()?;
    let mut met = judge("shared, fresh", shared_kib(&child)?, "KiB", IDLE_KIB_TARGET);
    // Unanswered messages go through the rings, and these go all the way round both.
    for _ in 0..100 {
        (0..8).try_for_each(|_| peer.send(&[1; 1024]))?;
        (0..8).try_for_each(|_| peer.recv().map(drop))?;
    }
    rest(&mut peer);
    met &= judge("shared, idle after small messages", shared_kib(&child)?, "KiB", IDLE_KIB_TARGET);
    met &= judge("CPU in recv", idle_cpu(&child)?, "%", IDLE_CPU_TARGET);
    drop(peer);
    // Its memory must be gone before the system's is measured.
    child.wait()?;

    println!("  KiB on a new connection: shared (system)");
    println!("  {:>7} {:>20} {:>20} {:>20}", "message", "taking turns", "burst", "1 s later");
    for megabytes in [1, 2, 4, 8, 16, 32, 64] {
        let before = system_kib()?;
        let (mut child, mut peer) = spawn()?;
        let now = || Result::Ok(format!("{} ({})", shared_kib(&child)?, system_kib()? - before));
        bounce(&mut peer, megabytes * MB, 4)?;
        let turns = now()?;
        // Sends until every buffer is taken, then collects the answers.
        let (message, mut sent) = (vec![1; megabytes * MB], 0);
        while peer.send_timeout(&message, SECOND / 5).is_ok() {
            sent += 1;
        }
        let burst = now()?;
        (0..sent).try_for_each(|_| peer.recv().map(drop))?;
        rest(&mut peer);
        println!("  {megabytes:>4} MB {turns:>20} {burst:>20} {:>20}", now()?);
        met &= shared_kib(&child)? <= IDLE_KIB_TARGET;
        drop(peer);
        child.wait()?;
    }
    Ok(met)
}

fn many_clients<T: Transport>() -> Result<bool> {
    println!("One tokio thread with {CLIENTS} clients, each after 100 round trips of 1 KB");
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("server.sock");
    let options = Options::default();
    let (server, mut control) = T::spawn(copy_of_this_program("server")?.arg(&path), &options)?;
    control.recv()?;
    let figures = || {
        let heap = memory_kib(server.id(), "Pss_Anon:")?;
        let tables = field(&format!("{}/status", server.id()), "VmPTE:")?;
        Result::Ok([shared_kib(&server)?, system_kib()?, heap, tables])
    };
    let before = figures()?;
    let mut clients = Vec::new();
    for _ in 0..CLIENTS {
        let mut client = T::connect(&path, &options)?;
        bounce(&mut client, 1024, 100)?;
        clients.push(client);
    }
    thread::sleep(SECOND);
    let names = ["shared", "system", "the server's private memory", "the server's page tables"];
    for ((name, after), before) in names.iter().zip(figures()?).zip(before) {
        println!("  {name}: {:.1} KiB a client", (after - before) / CLIENTS as f64);
    }
    let met = judge("the server's CPU when idle", idle_cpu(&server)?, "%", IDLE_CPU_TARGET);
    Ok(met)
}

/// Answers each message with as many bytes.
fn echo<T: Transport>() -> Result {
    let mut parent = T::connect_parent(&Options::default())?;
    while let Ok(len) = parent.recv().map(<[u8]>::len) {
        parent.send_with(len, |bytes| bytes.fill(2))?;
    }
    Ok(())
}

/// Does the same for every client, until the parent leaves.
#[tokio::main(flavor = "current_thread")]
async fn server<T: AsyncTransport>(path: &str) -> Result {
    let mut listener = T::listen(path, &Options::default())?;
    let mut parent = T::connect_parent(&Options::default()).await?;
    parent.send(b"listening").await?;
    loop {
        let mut client = tokio::select! {
            client = listener.accept() => client?,
            _ = parent.recv() => return Ok(()),
        };
        tokio::spawn(async move {
            while let Ok(len) = client.recv().await.map(<[u8]>::len) {
                client.send_with(len, |bytes| bytes.fill(2)).await?;
            }
            ipc_transports::Result::<()>::Ok(())
        });
    }
}

fn run<T: Transport, A: AsyncTransport>() -> Result {
    match &Vec::from_iter(env::args().skip(1))[..] {
        [role] if role == "echo" => echo::<T>(),
        [role, path] if role == "server" => server::<A>(path),
        [] if !cfg!(target_os = "linux") => Err("this needs Linux's /proc".into()),
        [] if one_connection::<T>()? & many_clients::<T>()? => Ok(()),
        [] => Err("a target was missed".into()),
        _ => Err("this program takes no arguments".into()),
    }
}

fn main() -> Result {
    #[cfg(unix)]
    return run::<ipc_transports::ShmRing, ipc_transports::AsyncShmRing>();
    #[cfg(not(unix))]
    Err("shm_ring needs Unix".into())
}
