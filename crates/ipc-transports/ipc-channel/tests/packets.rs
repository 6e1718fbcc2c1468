//! The lengths that mean something special in a packet.

#![cfg(target_os = "linux")]

use std::thread;

use ipc_transport_ipc_channel::{IpcChannel, Listener, Options, Transport};

const FULL: usize = (128 << 10) + 1;

#[test]
fn messages_of_the_special_lengths_arrive_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let lengths = [FULL, 2 * FULL].into_iter().flat_map(|len| len - 1..=len + 3);
    let messages = lengths.map(|len| Vec::from_iter((0..len).map(|at| (at % 251) as u8)));

    let mut listener = IpcChannel::listen(&path, &Options::default()).unwrap();
    let mut to_send = messages.clone();
    let client = thread::spawn(move || {
        let mut server = IpcChannel::connect(path, &Options::default())?;
        to_send.try_for_each(|message| server.send(&message))
    });
    let mut connection = listener.accept().unwrap();
    for message in messages {
        assert!(connection.recv().unwrap() == message, "{} bytes", message.len());
    }
    client.join().unwrap().unwrap();
}
