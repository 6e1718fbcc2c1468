//! Large messages that land in many different chunks.

#![cfg(target_os = "linux")]

use std::time::Duration;
use std::{fs, thread};

use ipc_transport_iceoryx2::{Deadline, Error, Iceoryx2, Listener, Options, Transport};

const MIB: usize = 1 << 20;

fn shared_memory_in_use() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssShmem:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

#[test]
fn idle_chunks_give_their_memory_back_and_busy_ones_keep_their_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let mut listener = Iceoryx2::listen(&path, &Options::default()).unwrap();
    let client = thread::spawn(move || Iceoryx2::connect(path, &Options::default()));
    let mut sender = listener.accept().unwrap();
    let mut receiver = client.join().unwrap().unwrap();

    for round in 1..=60 {
        // More small messages each time, so that the large ones get other chunks.
        let mut messages = vec![vec![round; 9]; round.into()];
        messages.extend([vec![round; MIB], vec![round; 700], vec![!round; MIB - 5000]]);
        messages.iter().for_each(|message| sender.send(message).unwrap());
        messages.iter().for_each(|message| assert!(receiver.recv().unwrap() == message));
        // Both sides are in this process, so each page counts twice.
        assert!(shared_memory_in_use() < 2 * 20 * MIB, "{} bytes", shared_memory_in_use());
    }

    assert!(shared_memory_in_use() > 2 * 8 * MIB, "{} bytes", shared_memory_in_use());
    rest(&mut sender);

    // This one is read only after the sender has first looked for memory to give back.
    sender.send(&vec![7; 30 * MIB]).unwrap();
    assert!(sender.recv_timeout(Duration::from_millis(1500)).is_err());
    assert!(receiver.recv().unwrap() == vec![7; 30 * MIB]);
    assert!(receiver.try_recv().unwrap().is_none());
    rest(&mut sender);
}

fn rest(sender: &mut Iceoryx2) {
    let deadline = Deadline::after(Duration::from_secs(60));
    while shared_memory_in_use() > 2 * 6 * MIB {
        assert!(!deadline.has_passed(), "an idle sender keeps {} bytes", shared_memory_in_use());
        let waited = sender.recv_timeout(Duration::from_millis(50));
        assert!(matches!(waited, Err(Error::TimedOut { .. })));
    }
}
