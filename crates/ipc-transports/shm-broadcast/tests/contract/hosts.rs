//! The habits of programs that embed a broadcast.

#![allow(unsafe_code)]

use std::time::Duration;

use ipc_transport_shm_broadcast::Delivery::Every;
use ipc_transport_shm_broadcast::readiness::Source;
use ipc_transport_shm_broadcast::{Deadline, Interest, Limits, Options, Readiness, Wait};
use rustix::io::ioctl_fionbio;
use rustix::time::{ClockId, clock_gettime};

use crate::fork::in_child;
use crate::harness::Outcome;
use crate::rig::{LONG, PATIENCE, Place, SHORT, bound, next, send};

crate::harness::tests![
    closed_standard_streams_stay_closed,
    a_wake_up_for_a_closed_peer_raises_no_signal,
    the_housekeeper_takes_no_signal_and_ends_with_the_last_publisher,
    a_descriptor_that_does_not_block_still_sleeps,
];

fn closed_standard_streams_stay_closed() -> Outcome {
    in_child((), |()| {
        // SAFETY: nothing in this child uses them.
        (0..3).for_each(|number| _ = unsafe { libc::close(number) });
        let (place, mut publisher) = bound(Limits::default().backlog(1))?;
        let mut recorder = place.subscribe(Every)?;
        send(&mut publisher, 0..1, LONG)?;
        assert!(!publisher.arm(Interest::Send)?.is_ready());
        assert_eq!(publisher.subscribers()?.len(), 1);
        assert!(!publisher.arm(Interest::Recv)?.is_ready());
        assert_eq!(next(&mut recorder)?, 0);
        // SAFETY: the call only asks.
        assert!((0..3).all(|number| unsafe { libc::fcntl(number, libc::F_GETFD) } < 0));
        Ok(())
    })
}

fn a_wake_up_for_a_closed_peer_raises_no_signal() -> Outcome {
    in_child((), |()| {
        // SAFETY: the default action is no handler of ours.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        let (place, mut publisher) = bound(Limits::default().backlog(1))?;
        drop(place.subscribe(Every)?);
        let mut recorder = place.subscribe(Every)?;
        send(&mut publisher, 0..1, SHORT)?;
        assert!(!publisher.arm(Interest::Send)?.is_ready());
        drop(publisher);
        assert_eq!(next(&mut recorder)?, 0);
        Ok(())
    })
}

fn the_housekeeper_takes_no_signal_and_ends_with_the_last_publisher() -> Outcome {
    in_child((), |()| {
        let others = || -> Outcome<Vec<String>> {
            let mut tasks = std::fs::read_dir("/proc/self/task")?.collect::<Result<Vec<_>, _>>()?;
            tasks.retain(|task| task.file_name() != *std::process::id().to_string());
            Ok(tasks
                .iter()
                .flat_map(|task| std::fs::read_to_string(task.path().join("status")))
                .collect())
        };
        let (first, second) = (bound(Limits::default())?, bound(Limits::default())?);
        let [status] = &others()?[..] else { panic!("not one thread") };
        let blocked = status.lines().find_map(|line| line.strip_prefix("SigBlk:\t")).unwrap();
        assert_ne!(u64::from_str_radix(blocked, 16)? & 1 << (libc::SIGTERM - 1), 0);
        drop((first, second));
        // A thread that has been joined is listed for a moment longer.
        let deadline = Deadline::after(PATIENCE);
        while !others()?.is_empty() {
            assert!(!deadline.has_passed());
        }
        Ok(())
    })
}

fn a_descriptor_that_does_not_block_still_sleeps() -> Outcome {
    const IDLE: Duration = Duration::from_millis(200);
    let mut place = Place::new()?;
    place.options = Options::default().wait(Wait::Block);
    let mut publisher = place.publish(Limits::default())?;
    let mut recorder = place.subscribe(Every)?;
    send(&mut publisher, 0..1, SHORT)?;
    assert_eq!(next(&mut recorder)?, 0);
    let Readiness::Wait { descriptors, .. } = recorder.arm(Interest::Recv)? else {
        panic!("ready")
    };
    descriptors.into_iter().try_for_each(|(fd, _)| ioctl_fionbio(fd, true))?;
    let sender = std::thread::spawn(move || {
        std::thread::sleep(IDLE);
        publisher.send(b"late")
    });
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime));
    let before = cpu_time()?;
    assert_eq!(recorder.recv()?, b"late");
    assert!(cpu_time()? - before < IDLE / 10);
    Ok(sender.join().unwrap()?)
}
