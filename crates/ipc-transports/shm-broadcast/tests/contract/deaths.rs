//! Processes that are killed, that panic, or that run out of descriptors.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::{env, io, iter, panic, thread};

use ipc_transport_shm_broadcast::Delivery::{Every, Latest};
use ipc_transport_shm_broadcast::{Deadline, Limits, Options, Publisher, Subscriber, Wait};
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitOptions, kill_process, setrlimit, waitpid,
};

use crate::harness::Outcome;
use crate::rig::{LONG, PATIENCE, Place, SHORT, Stall, assert_cut_off, bound, next, send, send_by};
use crate::{pattern, soak};

crate::harness::tests![
    a_death_in_the_middle_of_a_read_frees_the_publisher,
    subscribers_get_what_a_killed_publisher_sent,
    a_newcomer_to_a_killed_publisher_is_cut_off,
    a_publisher_that_panics_has_not_finished,
    a_publisher_with_no_descriptors_serves_those_that_it_has,
    a_short_soak_finds_no_fault,
];

/// Plays the role that `arguments` name, if they name one.
pub fn play(arguments: &[String]) -> Option<Outcome> {
    let [role, path] = arguments else { return None };
    match role.as_str() {
        "stuck-reader" => Some(stuck_reader(path)),
        "stuck-writer" => Some(stuck_writer(path)),
        "no-descriptors" => Some(run_out_of_descriptors()),
        _ => None,
    }
}

pub fn start(role: &str, place: &Place) -> io::Result<Child> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(role).arg(&place.path).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()
}

pub fn wait_for_line(child: &mut Child) -> Outcome {
    let output = child.stdout.as_mut().ok_or("no pipe")?;
    assert!(BufReader::with_capacity(1, output).read_line(&mut String::new())? > 0);
    Ok(())
}

/// Stops every thread of `child`.
pub fn stop(child: &Child) -> Outcome {
    kill_process(Pid::from_child(child), Signal::STOP)?;
    Ok(waitpid(Some(Pid::from_child(child)), WaitOptions::UNTRACED).map(drop)?)
}

/// Prints a line, and stays until it is killed or its parent ends.
pub fn stay() {
    println!();
    io::stdin().lines().for_each(drop);
}

fn stuck_reader(path: &str) -> Outcome {
    let mut subscriber = Subscriber::connect(path, Every, &Options::default())?;
    let _held = (subscriber.recv_owned()?, subscriber.recv()?);
    stay();
    Ok(())
}

fn stuck_writer(path: &str) -> Outcome {
    let mut publisher = Publisher::bind(path, &Options::default())?;
    println!();
    publisher.wait_for_subscribers(2, PATIENCE)?;
    send(&mut publisher, 0..2, SHORT)?;
    send(&mut publisher, 2..4, LONG)?;
    Ok(publisher.send_with(LONG, |bytes| {
        bytes[..LONG / 2].fill(0);
        stay();
    })?)
}

fn a_death_in_the_middle_of_a_read_frees_the_publisher() -> Outcome {
    for &wait in Wait::ALL {
        let mut place = Place::new()?;
        place.options = Options::default().wait(wait);
        let mut publisher = place.publish(Limits::default().backlog(2))?;
        let mut sizes = Vec::new();
        for round in 0..3 {
            let mut reader = start("stuck-reader", &place)?;
            publisher.wait_for_subscribers(1, PATIENCE)?;
            send(&mut publisher, 0..2, LONG)?;
            wait_for_line(&mut reader)?;
            send(&mut publisher, 2..4, LONG)?;
            assert!(!publisher.try_send(b"")?);
            reader.kill()?;
            if round == 0 {
                let deadline = Deadline::after(PATIENCE);
                while !publisher.try_send(b"")? {
                    assert!(!deadline.has_passed());
                }
            }
            send_by(&mut publisher, 4, SHORT, Deadline::after(PATIENCE))?;
            reader.wait()?;
            assert_eq!(publisher.subscribers()?, []);
            sizes.push(publisher.memory_size());
        }
        assert!(sizes.iter().all(|&size| size == sizes[0]), "{sizes:?}");
    }
    Ok(())
}

fn subscribers_get_what_a_killed_publisher_sent() -> Outcome {
    let mut place = Place::new()?;
    // Each publisher takes the address over from the dead one.
    for &wait in Wait::ALL {
        place.options = Options::default().wait(wait);
        let mut publisher = start("stuck-writer", &place)?;
        wait_for_line(&mut publisher)?;
        let (mut recorder, mut viewer) = (place.subscribe(Every)?, place.subscribe(Latest)?);
        wait_for_line(&mut publisher)?;
        publisher.kill()?;
        publisher.wait()?;
        for number in 0..4 {
            assert_eq!(next(&mut recorder)?, number);
        }
        assert_cut_off(recorder.recv());
        assert_cut_off(recorder.try_recv());
        assert_eq!((next(&mut viewer)?, viewer.missed()), (3, 3));
        let deadline = Deadline::after(PATIENCE);
        while matches!(viewer.try_recv(), Ok(None)) && !deadline.has_passed() {}
        assert_cut_off(viewer.try_recv());
    }
    Ok(())
}

fn a_newcomer_to_a_killed_publisher_is_cut_off() -> Outcome {
    let place = Place::new()?;
    let mut publisher = start("stuck-writer", &place)?;
    wait_for_line(&mut publisher)?;
    let _others = (place.subscribe(Every)?, place.subscribe(Every)?);
    wait_for_line(&mut publisher)?;
    stop(&publisher)?;
    let mut newcomer = place.subscribe(Every)?;
    publisher.kill()?;
    publisher.wait()?;
    (0..2).for_each(|_| assert_cut_off(newcomer.recv()));
    Ok(())
}

fn a_publisher_that_panics_has_not_finished() -> Outcome {
    let (place, mut publisher) = bound(Limits::default())?;
    let mut recorder = place.subscribe(Every)?;
    send(&mut publisher, 0..1, LONG)?;
    let work = move || publisher.send_with(LONG, |_| panic::resume_unwind(Box::new(())));
    assert!(thread::spawn(work).join().is_err());
    assert_eq!(next(&mut recorder)?, 0);
    (0..2).for_each(|_| assert_cut_off(recorder.recv()));
    Ok(())
}

fn run_out_of_descriptors() -> Outcome {
    setrlimit(Resource::Nofile, Rlimit { current: Some(128), maximum: Some(128) })?;
    let (place, mut publisher) = bound(Limits::default())?;
    let mut recorder = place.subscribe(Every)?;
    send(&mut publisher, 0..1, SHORT)?;
    assert_eq!(next(&mut recorder)?, 0);
    let stall = Stall::begin()?;
    let mut newcomer = place.subscribe(Every)?;
    let hoard = Vec::from_iter(iter::from_fn(|| File::open("/dev/null").ok()));
    send(&mut publisher, 1..2, SHORT)?;
    assert_eq!(recorder.recv().map(pattern::number)?, 1);
    drop((hoard, stall));
    assert_eq!(next(&mut newcomer)?, 1);
    Ok(())
}

fn a_publisher_with_no_descriptors_serves_those_that_it_has() -> Outcome {
    assert!(start("no-descriptors", &Place::new()?)?.wait()?.success());
    Ok(())
}

fn a_short_soak_finds_no_fault() -> Outcome {
    for summary in [soak::run(25, 1)?, soak::topic::run(25, 1)?] {
        assert!(!summary.contains(" 0 "), "{summary}");
    }
    Ok(())
}
