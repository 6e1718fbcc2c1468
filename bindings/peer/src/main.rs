//! The Rust side of the bindings' tests and benchmarks.
//!
//! | Arguments | What it does |
//! |---|---|
//! | `serve ENDPOINT` | prints its endpoint, and echoes for every client until its input ends |
//! | `echo ENDPOINT` | connects, and echoes |
//! | `pass ENDPOINT` | connects, and sends three messages with a descriptor each |
//! | `spawn TRANSPORT PROGRAM...` | starts a child, sends it `ping`, and prints the answer |
//! | `publish PATH COUNT SIZE` | prints `ready`, and sends a subscriber messages filled with 0, 1, ... |
//! | `subscribe PATH` | prints each message's length and the sum of its bytes |
//! | `pong PATH SIZE`, `ping PATH SIZE ROUNDS` | the two sides of a benchmark |

mod bench;

use std::error::Error;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::process::{Command, exit};
use std::time::Duration;
use std::{env, thread};

use ipc_transports::broadcast::{Delivery, Publisher, Subscriber};
use ipc_transports::{AnyTransport, Listener, Options, Transport};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

fn echo(mut peer: AnyTransport) -> ipc_transports::Result<()> {
    let (mut fds, passes_fds) = (Vec::new(), peer.info().passes_fds);
    let mut echo_one = || {
        let message = if passes_fds { peer.recv_with_fds(&mut fds) } else { peer.recv() }?.to_vec();
        match Vec::from_iter(fds.iter().map(AsFd::as_fd))[..] {
            [] => peer.send(&message),
            ref fds => peer.send_with_fds(&message, fds),
        }
    };
    loop {
        match echo_one() {
            Err(ipc_transports::Error::Disconnected { .. }) => return Ok(()),
            outcome => outcome?,
        }
    }
}

fn serve(endpoint: &str, options: &Options) -> Result {
    let mut listener = ipc_transports::listen(endpoint, options)?;
    println!("{}", listener.endpoint());
    thread::spawn(|| {
        let _ = io::stdin().read_to_end(&mut Vec::new());
        exit(0);
    });
    loop {
        let client = listener.accept()?;
        thread::spawn(|| echo(client).unwrap());
    }
}

fn pass(mut peer: AnyTransport) -> Result {
    Ok((0..3).try_for_each(|_| peer.send_with_fds(b"fd", &[io::stdin().as_fd()]))?)
}

fn spawn(transport: &str, command: &mut Command, options: &Options) -> Result {
    let (_child, mut worker) = ipc_transports::spawn(transport, command, options)?;
    worker.send(b"ping")?;
    println!("{}", worker.recv()?.escape_ascii());
    Ok(())
}

fn publish(path: &str, count: usize, size: usize, options: &Options) -> Result {
    let mut publisher = Publisher::bind(path, options)?;
    println!("ready");
    publisher.wait_for_subscribers(1, Duration::from_secs(60))?;
    for number in 0..count {
        publisher.send_with(size, |bytes| bytes.fill(number as u8))?;
    }
    Ok(())
}

fn subscribe(path: &str, options: &Options) -> Result {
    let mut subscriber = Subscriber::connect(path, Delivery::Every, options)?;
    while let Ok(message) = subscriber.recv() {
        println!("{} {}", message.len(), message.iter().map(|&byte| u64::from(byte)).sum::<u64>());
    }
    Ok(())
}

fn main() -> Result {
    let arguments = Vec::from_iter(env::args().skip(1));
    let options = &Options::default().connect_timeout(Duration::from_secs(60));
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["serve", endpoint] => serve(endpoint, options),
        ["echo", endpoint] => Ok(echo(ipc_transports::connect(endpoint, options)?)?),
        ["pass", endpoint] => pass(ipc_transports::connect(endpoint, options)?),
        ["spawn", transport, program, ref rest @ ..] => {
            spawn(transport, Command::new(program).args(rest), options)
        }
        ["publish", path, count, size] => publish(path, count.parse()?, size.parse()?, options),
        ["subscribe", path] => subscribe(path, options),
        ["pong", path, size] => bench::pong(path, size.parse()?),
        ["ping", path, size, rounds] => bench::ping(path, size.parse()?, rounds.parse()?),
        _ => Err("unknown arguments; see bindings/peer/src/main.rs".into()),
    }
}
