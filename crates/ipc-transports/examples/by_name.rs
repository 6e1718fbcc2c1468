//! The transport comes from a string, as it would from a configuration file.
//!
//! `cargo run -p ipc-transports --example by_name -- shm_ring:demo.sock`

use std::env;
use std::error::Error;
use std::process::Command;
use std::time::Duration;

use ipc_transports::{Listener, Options, Transport};

fn server(endpoint: &str) -> Result<(), Box<dyn Error>> {
    let mut listener = ipc_transports::listen(endpoint, &Options::default())?;
    // This has the port that was bound, if 0 was asked for.
    let endpoint = listener.endpoint().to_string();
    let mut process = Command::new(env::current_exe()?).args(["--connect", &endpoint]).spawn()?;

    let mut client = listener.accept_timeout(Duration::from_secs(60))?;
    let reply = client.recv()?.to_ascii_uppercase();
    client.send(&reply)?;
    process.wait()?;
    Ok(())
}

fn client(endpoint: &str) -> Result<(), Box<dyn Error>> {
    let mut server = ipc_transports::connect(endpoint, &Options::default())?;
    server.send(b"hello")?;
    println!("{} answered {}", server.info().name, server.recv()?.escape_ascii());
    Ok(())
}

/// The program listens, and starts a copy of itself as the client.
fn main() -> Result<(), Box<dyn Error>> {
    match &Vec::from_iter(env::args().skip(1))[..] {
        [] => server("tcp_nodelay:127.0.0.1:0"),
        [endpoint] => server(endpoint),
        [flag, endpoint] if flag == "--connect" => client(endpoint),
        _ => Err("give one NAME:ADDRESS, such as shm_ring:demo.sock".into()),
    }
}
