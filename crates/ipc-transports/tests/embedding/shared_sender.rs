//! One sender for many threads.

use std::io::{ErrorKind, IoSlice, Write};
use std::thread;
use std::time::Duration;

use ipc_transports::typed::{Json, Typed};
use ipc_transports::{Deadline, Error, SharedSender, Transport, WhenFull};

use crate::harness::{Named, Outcome, named, options, pair};

pub const TESTS: &[Named] = named![
    threads_keep_their_order_through_a_full_channel,
    threads_do_not_wait_for_a_reader_while_the_capacity_lasts,
    what_is_dropped_is_counted,
    a_waiting_thread_holds_no_deadline_up_and_learns_of_the_end,
    a_flood_starves_no_other_thread,
    each_write_is_one_message,
];

const THREADS: usize = 8;

/// Has each thread write `count` lines of 200 bytes, with its number and theirs.
fn log(sender: &SharedSender<impl ipc_transports::half::Sends + Send>, count: usize) {
    thread::scope(|scope| {
        for thread in 0..THREADS {
            let mut sender = sender.clone();
            scope.spawn(move || {
                (0..count).for_each(|line| writeln!(sender, "{thread} {line:197}").unwrap())
            });
        }
    });
}

/// The numbers of each thread's lines, up to the end of the connection.
fn collect(mut from: impl Transport) -> [Vec<usize>; THREADS] {
    let mut lines: [Vec<usize>; THREADS] = Default::default();
    while let Ok(line) = from.recv() {
        assert_eq!(line.len(), 200);
        let number = std::str::from_utf8(&line[1..]).unwrap().trim().parse().unwrap();
        lines[usize::from(line[0] - b'0')].push(number);
    }
    lines
}

fn threads_keep_their_order_through_a_full_channel() -> Outcome {
    for name in ["shm_ring", "unix_stream"] {
        let (ours, theirs) = pair(name, &options().capacity(0).socket_buffer(4096))?;
        let collector = thread::spawn(|| collect(theirs));
        let sender = SharedSender::new(ours);
        log(&sender, 2000);
        assert_eq!(sender.dropped(), 0);
        drop(sender);
        assert!(collector.join().unwrap().iter().all(|lines| lines.iter().copied().eq(0..2000)));
    }
    Ok(())
}

fn threads_do_not_wait_for_a_reader_while_the_capacity_lasts() -> Outcome {
    let (ours, theirs) = pair("shm_ring", &options())?;
    let count = ipc_transports::Options::DEFAULT_CAPACITY / 200 / THREADS;
    log(&SharedSender::new(ours.split()?.0), count);
    assert!(collect(theirs).iter().all(|lines| lines.iter().copied().eq(0..count)));
    Ok(())
}

fn what_is_dropped_is_counted() -> Outcome {
    for name in ["shm_ring", "unix_stream"] {
        let (ours, theirs) = pair(name, &options().capacity(0).socket_buffer(4096))?;
        let sender = SharedSender::new(ours).when_full(WhenFull::Drop);
        log(&sender, 1000);
        let dropped = sender.dropped() as usize;
        drop(sender);
        let lines = collect(theirs);
        assert!(dropped > 0 && lines.iter().all(|lines| lines.is_sorted()));
        assert_eq!(lines.iter().map(Vec::len).sum::<usize>() + dropped, THREADS * 1000, "{name}");
    }
    Ok(())
}

fn a_waiting_thread_holds_no_deadline_up_and_learns_of_the_end() -> Outcome {
    let (ours, theirs) = pair("shm_ring", &options().capacity(0))?;
    let sender = SharedSender::new(ours);
    let flood = || std::iter::repeat_with(|| sender.send(&[0; 200])).find_map(Result::err);
    thread::scope(|scope| {
        let flooders = [scope.spawn(flood), scope.spawn(flood)];
        let soon = || Deadline::after(Duration::from_millis(20));
        let error =
            std::iter::repeat_with(|| sender.send_by(&[0; 200], soon())).find_map(Result::err);
        assert!(matches!(error, Some(Error::TimedOut { .. })));
        sender.clone().when_full(WhenFull::Drop).send(&[0; 200]).unwrap();
        assert_eq!(sender.dropped(), 1);
        drop(theirs);
        for flooder in flooders {
            assert!(matches!(flooder.join().unwrap(), Some(Error::Disconnected { .. })));
        }
    });
    Ok(())
}

/// The reader makes room for one message at a time, and the flooder is always ready to use it.
fn a_flood_starves_no_other_thread() -> Outcome {
    let (ours, mut theirs) = pair("unix_datagram", &options().socket_buffer(4096))?;
    let (sender, flood) = (SharedSender::new(ours), [0; 1000]);
    thread::scope(|scope| {
        scope.spawn(|| while sender.send(&flood).is_ok() {});
        let quiet = scope.spawn(|| (0..50).try_for_each(|_| sender.send(b"quiet")));
        let mut heard = 0;
        while heard < 50 {
            heard += usize::from(theirs.recv()? == b"quiet");
        }
        drop(theirs);
        Ok(quiet.join().unwrap()?)
    })
}

fn each_write_is_one_message() -> Outcome {
    let (ours, mut theirs) = pair("shm_ring", &options().max_message(8))?;
    let mut sender = SharedSender::new(ours);
    assert_eq!(sender.write_vectored(&[IoSlice::new(b"ab"), IoSlice::new(b"c")])?, 3);
    write!(&sender, "{}-{}", sender.dropped(), sender.dropped())?;
    assert_eq!(sender.write_all(b"past the limit").unwrap_err().kind(), ErrorKind::InvalidInput);
    assert!(matches!(sender.send(b"past the limit"), Err(Error::TooLarge { .. })));
    Typed::new(sender, Json).send(&[1, 2])?;
    for message in ["abc", "0-0", "[1,2]"] {
        assert_eq!(theirs.recv()?, message.as_bytes());
    }
    Ok(())
}
