//! One thread serves clients of two transports, and no slow client holds the others up.
//!
//! `cargo run -p ipc-transports --example wait_set`

#![cfg_attr(not(unix), allow(unused))]

use std::collections::HashMap;
use std::error::Error;
use std::process::Command;
use std::{env, thread};

use ipc_transports::{AnyTransport, Interest, Listener, Options, Transport};
#[cfg(unix)]
use ipc_transports::{Event, Key, WaitSet};

#[cfg(unix)]
struct Server {
    set: WaitSet<AnyTransport>,
    /// The replies that have found no room yet.
    unsent: HashMap<Key, Vec<u8>>,
    served: usize,
}

#[cfg(unix)]
impl Server {
    fn run(&mut self) -> ipc_transports::Result<()> {
        loop {
            let (key, outcome) = match self.set.wait()? {
                Event::Incoming(client) => (self.set.insert(client)?, Ok(())),
                Event::Ready(key) => (key, self.answer(key)),
                Event::Room(key) => (key, self.flush(key)),
                Event::Failed(key, error) => (key, Err(error)),
                Event::Woken => return Ok(()),
                _ => continue,
            };
            if outcome.is_err() {
                self.set.remove(key);
                self.unsent.remove(&key);
            }
        }
    }

    fn answer(&mut self, key: Key) -> ipc_transports::Result<()> {
        let Some(request) = self.set[key].try_recv()? else { return Ok(()) };
        self.unsent.insert(key, request.to_ascii_uppercase());
        self.flush(key)
    }

    /// Sends a client's reply. While there is no room for it, the server stops reading that
    /// client's requests.
    fn flush(&mut self, key: Key) -> ipc_transports::Result<()> {
        if self.set[key].try_send(&self.unsent[&key])? {
            self.unsent.remove(&key);
            self.set.watch(key, Interest::Recv);
            self.served += 1;
        } else {
            self.set.unwatch(key, Interest::Recv);
            self.set.watch(key, Interest::Send);
        }
        Ok(())
    }
}

#[cfg(unix)]
fn server() -> Result<(), Box<dyn Error>> {
    let options = Options::default().max_message(64 << 10);
    let mut set = WaitSet::new(&options)?;
    let mut clients = Command::new(env::current_exe()?);
    let path = env::temp_dir().join(format!("wait-set-{}.sock", std::process::id()));
    for endpoint in [format!("shm_ring:{}", path.display()), "tcp:127.0.0.1:0".into()] {
        let listener = ipc_transports::listen(&endpoint, &options)?;
        clients.arg(listener.endpoint().to_string());
        set.add_listener(listener)?;
    }
    let (mut clients, waker) = (clients.spawn()?, set.waker());
    thread::spawn(move || clients.wait().map(|_| waker.wake()));

    let mut server = Server { set, unsent: HashMap::new(), served: 0 };
    server.run()?;
    println!("served {} requests", server.served);
    Ok(())
}

/// Ten clients for each endpoint, with ten requests each.
fn clients(endpoints: &[String]) -> Result<(), Box<dyn Error>> {
    let mut servers = Vec::new();
    for endpoint in endpoints.iter().cycle().take(10 * endpoints.len()) {
        servers.push(ipc_transports::connect(endpoint, &Options::default())?);
    }
    for turn in 0..10 * servers.len() {
        let server = &mut servers[turn % (10 * endpoints.len())];
        server.send(b"hello")?;
        assert_eq!(server.recv()?, b"HELLO");
    }
    Ok(())
}

/// The program listens, and starts a copy of itself that holds the clients.
fn main() -> Result<(), Box<dyn Error>> {
    #[cfg(unix)]
    match &Vec::from_iter(env::args().skip(1))[..] {
        [] => server(),
        endpoints => clients(endpoints),
    }
    #[cfg(not(unix))]
    Err("the wait set needs Unix".into())
}
