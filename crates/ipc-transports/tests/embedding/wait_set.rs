//! A wait set with several members. The conformance suite checks it with each transport alone.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream as StdStream;
use std::thread;
use std::time::Duration;

use ipc_transports::typed::{Json, Typed};
use ipc_transports::{AnyTransport, Child, Deadline, Error, Event, Interest, Key, Readiness};
use ipc_transports::{Listener, Transport, Wait, WaitSet};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::harness::{Named, Outcome, PATIENCE, named, options, peer};

pub const ROLES: &[Named] = named![floods, stays_silent];

pub const TESTS: &[Named] = named![
    a_flood_starves_no_other_member,
    a_silent_and_a_killed_client_hold_nobody_up,
    room_is_reported_once_and_an_unwatched_client_never,
    a_call_on_an_armed_member_loses_no_wake_up,
    descriptors_and_the_waker_are_reported,
    a_busy_waker_and_a_ready_member_take_turns,
    a_set_is_polled_through_one_descriptor,
    a_removed_key_names_nothing_ever_again,
    a_transport_with_nothing_to_sleep_on_is_refused,
    typed_channels_go_in_a_set,
];

const MIXED: [&str; 3] = ["shm_ring", "unix_stream", "tcp"];

fn floods() -> Outcome {
    let mut parent = ipc_transports::connect_parent(&options())?;
    while parent.send(b"flood").is_ok() {}
    Ok(())
}

/// It takes nothing until it is killed.
fn stays_silent() -> Outcome {
    let _parent = ipc_transports::connect_parent(&options())?;
    thread::sleep(PATIENCE);
    Ok(())
}

fn start(
    set: &mut WaitSet<AnyTransport>,
    name: &str,
    role: &str,
    wait: Wait,
) -> Outcome<(Child, Key)> {
    let (mut child, connection) =
        ipc_transports::spawn(name, &mut peer(role), &options().wait(wait))?;
    child.kill_on_drop(true);
    Ok((child, set.insert(connection)?))
}

/// The next message of any member, or its error.
fn next(set: &mut WaitSet<AnyTransport>) -> Outcome<(Key, Result<Vec<u8>, Error>)> {
    loop {
        let Event::Ready(key) = set.wait_timeout(PATIENCE)? else { panic!("another event") };
        if let Some(outcome) = set[key].try_recv().transpose() {
            return Ok((key, outcome.map(<[u8]>::to_vec)));
        }
    }
}

fn times_out(set: &mut WaitSet<AnyTransport>) -> bool {
    matches!(set.wait_timeout(Duration::from_millis(5)), Err(Error::TimedOut { .. }))
}

fn a_flood_starves_no_other_member() -> Outcome {
    for (&wait, flooder) in Wait::ALL.iter().zip(MIXED) {
        let mut children = Vec::new();
        let mut set = WaitSet::new(&options().wait(wait))?;
        children.push(start(&mut set, flooder, "floods", wait)?.0);
        for name in MIXED {
            let (child, key) = start(&mut set, name, "echo", wait)?;
            children.push(child);
            for _ in 0..5 {
                set[key].send(b"mine")?;
                // This never lets the flood run dry.
                let starved = Deadline::after(PATIENCE);
                while !matches!(set.wait()?, Event::Ready(ready) if ready == key) {
                    assert!(!starved.has_passed(), "{name} was starved under {wait}");
                }
                assert_eq!(set[key].recv_timeout(PATIENCE)?, b"mine");
            }
        }
    }
    Ok(())
}

fn a_silent_and_a_killed_client_hold_nobody_up() -> Outcome {
    for (&wait, name) in Wait::ALL.iter().flat_map(|wait| MIXED.map(|name| (wait, name))) {
        let mut children = Vec::new();
        let mut set = WaitSet::new(&options().wait(wait))?;
        let (mut victim, silent) = start(&mut set, name, "stays_silent", wait)?;
        let (child, busy) = start(&mut set, name, "echo", wait)?;
        children.push(child);
        set[busy].send(b"ping")?;
        assert!(matches!(next(&mut set)?, (key, Ok(reply)) if key == busy && reply == b"ping"));
        victim.kill()?;
        assert!(matches!(next(&mut set)?, (key, Err(Error::Disconnected { .. })) if key == silent));
        assert!(set.remove(silent).is_some() && times_out(&mut set));
    }
    Ok(())
}

fn room_is_reported_once_and_an_unwatched_client_never() -> Outcome {
    for name in MIXED {
        let mut children = Vec::new();
        let mut set = WaitSet::new(&options())?;
        let (child, key) = start(&mut set, name, "echo", Wait::Adaptive)?;
        children.push(child);
        set.unwatch(key, Interest::Recv);
        // The echo stops taking messages once its own find no room.
        let (message, mut unanswered) = ([7; 3000], 0);
        loop {
            while set[key].try_send(&message)? {
                unanswered += 1;
            }
            set.watch(key, Interest::Send);
            match set.wait_timeout(Duration::from_millis(100)) {
                Ok(Event::Room(roomy)) => assert_eq!(roomy, key),
                Err(Error::TimedOut { .. }) => break,
                other => panic!("{other:?}"),
            }
        }
        for _ in 0..unanswered {
            assert_eq!(set[key].recv_timeout(PATIENCE)?, message);
        }
        assert!(matches!(set.wait_timeout(PATIENCE)?, Event::Room(roomy) if roomy == key));
        assert!(times_out(&mut set));
    }
    Ok(())
}

fn a_call_on_an_armed_member_loses_no_wake_up() -> Outcome {
    for name in MIXED {
        let mut children = Vec::new();
        let mut set = WaitSet::new(&options())?;
        let (child, key) = start(&mut set, name, "echo", Wait::Block)?;
        children.push(child);
        assert!(times_out(&mut set));
        // The blocking call takes the wake-up, and may read the second message ahead.
        set[key].send_batch(&[b"one", b"two"])?;
        assert_eq!(set[key].recv_timeout(PATIENCE)?, b"one");
        assert_eq!(next(&mut set)?.1?, b"two");
    }
    Ok(())
}

fn descriptors_and_the_waker_are_reported() -> Outcome {
    for &wait in Wait::ALL {
        let mut set = WaitSet::<AnyTransport>::new(&options().wait(wait))?;
        let (mut ours, mut theirs) = StdStream::pair()?;
        let key = set.add_descriptor(&ours, Interest::Recv)?;
        assert!(times_out(&mut set));
        theirs.write_all(b"ab")?;
        for _ in 0..2 {
            assert!(
                matches!(set.wait_timeout(PATIENCE)?, Event::Descriptor(ready) if ready == key)
            );
            ours.read_exact(&mut [0])?;
        }
        let waker = set.waker();
        let waking = thread::spawn(move || waker.wake());
        assert!(matches!(set.wait_timeout(PATIENCE)?, Event::Woken));
        waking.join().unwrap();
        assert!(set.try_wait()?.is_none());

        let file = set.add_descriptor(File::open(std::env::current_exe()?)?, Interest::Recv)?;
        for _ in 0..2 {
            assert!(matches!(set.try_wait()?, Some(Event::Descriptor(ready)) if ready == file));
        }
    }
    Ok(())
}

fn a_busy_waker_and_a_ready_member_take_turns() -> Outcome {
    let mut set = WaitSet::<AnyTransport>::new(&options())?;
    set.add_descriptor(StdStream::pair()?.0, Interest::Send)?;
    let (waker, deadline) = (set.waker(), Deadline::after(PATIENCE));
    let (mut woken, mut last_was_woken) = (0, false);
    while woken < 100 {
        waker.wake();
        let is_woken = matches!(set.wait_by(deadline)?, Event::Woken);
        assert!(!(deadline.has_passed() || is_woken && last_was_woken));
        (woken, last_was_woken) = (woken + u32::from(is_woken), is_woken);
    }
    Ok(())
}

fn a_set_is_polled_through_one_descriptor() -> Outcome {
    let (mut children, mut keys) = (Vec::new(), Vec::new());
    let mut set = WaitSet::new(&options())?;
    for name in MIXED {
        let (child, key) = start(&mut set, name, "echo", Wait::Adaptive)?;
        children.push(child);
        keys.push(key);
    }
    for &key in keys.iter().cycle().take(300) {
        set[key].send(b"ping")?;
        let reply = loop {
            if let Readiness::Wait { descriptors, .. } = set.arm()? {
                let [(fd, _)] = Vec::from_iter(descriptors)[..] else { panic!("{descriptors:?}") };
                let timeout = Timespec::try_from(PATIENCE)?;
                assert_eq!(poll(&mut [PollFd::new(&fd, PollFlags::IN)], Some(&timeout))?, 1);
            }
            if let Some(Event::Ready(ready)) = set.try_wait()? {
                if let Some(reply) = set[ready].try_recv()? {
                    break (ready, reply.to_vec());
                }
            }
        };
        assert_eq!(reply, (key, b"ping".to_vec()));
    }
    Ok(())
}

fn a_removed_key_names_nothing_ever_again() -> Outcome {
    let mut children = Vec::new();
    let mut set = WaitSet::new(&options())?;
    let (child, old) = start(&mut set, "shm_ring", "echo", Wait::Adaptive)?;
    children.push(child);
    let mut connection = set.remove(old).ok_or("no connection")?;
    connection.send(b"outside")?;
    assert!(times_out(&mut set) && set.is_empty());
    let new = set.insert(connection)?;
    assert!(new != old && set.get(old).is_none() && set.remove(old).is_none());
    assert_eq!(Vec::from_iter(set.keys()), [new]);
    assert_eq!(next(&mut set)?.1?, b"outside");
    Ok(())
}

fn a_transport_with_nothing_to_sleep_on_is_refused() -> Outcome {
    for info in ipc_transports::available() {
        let (_child, connection) = ipc_transports::spawn(info.name, &mut peer("echo"), &options())?;
        match WaitSet::new(&options())?.insert(connection) {
            Err(Error::Unsupported { reason, .. }) => {
                assert!(reason.contains(info.name) && !info.pollable)
            }
            outcome => assert!(outcome.is_ok() && info.pollable, "{}", info.name),
        }
    }
    Ok(())
}

fn typed_channels_go_in_a_set() -> Outcome {
    let listener = ipc_transports::listen("tcp:127.0.0.1:0", &options())?;
    let endpoint = listener.endpoint().to_string();
    let mut set = WaitSet::new(&options())?;
    set.add_listener_with(listener, |client| Typed::new(client, Json))?;
    let client =
        thread::spawn(move || ipc_transports::connect(&endpoint, &options())?.send(b"[1,2]"));
    let Event::Incoming(typed) = set.wait_timeout(PATIENCE)? else { panic!("another event") };
    let key = set.insert(typed)?;
    assert!(matches!(set.wait_timeout(PATIENCE)?, Event::Ready(ready) if ready == key));
    assert_eq!(set[key].recv_timeout::<[u8; 2]>(PATIENCE)?, [1, 2]);
    Ok(client.join().unwrap()?)
}
