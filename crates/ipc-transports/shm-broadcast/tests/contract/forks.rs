//! Forked children that sleep, that drop their copies, and that take over.

use std::mem;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use ipc_sys::fork::let_go_in_children;
use ipc_transport_shm_broadcast::Delivery::Every;
use ipc_transport_shm_broadcast::{
    AsyncPublisher, AsyncSubscriber, Deadline, Limits, Options, Topic, Wait,
};
use rustix::io::Errno;
use rustix::net::{SocketAddrUnix, getpeername, getsockname};
use tokio::time::timeout;

use crate::event_loops::run;
use crate::fork::{Sleeper, dropped_in_child, in_child};
use crate::harness::Outcome;
use crate::pattern;
use crate::rig::{
    LONG, PATIENCE, Place, SHORT, assert_closed, assert_cut_off, bound, next, send, send_by,
};

crate::harness::tests![
    a_sleeping_child_hides_no_close_of_a_publisher,
    a_sleeping_child_hides_no_close_of_a_subscriber,
    a_drop_in_a_child_changes_nothing,
    a_drop_in_a_child_leaves_tasks_their_wake_ups,
    a_loan_stays_the_parents,
    a_daemon_takes_over_a_publisher,
    a_daemon_takes_over_a_subscriber,
    newcomers_after_a_fork_go_to_the_child_that_takes_over,
    a_child_that_takes_over_ends_what_its_parent_admitted_since,
    a_child_that_lets_go_keeps_nothing_open,
];

fn a_sleeping_child_hides_no_close_of_a_publisher() -> Outcome {
    let (place, mut publisher) = bound(Limits::default())?;
    let mut recorder = place.subscribe(Every)?;
    send(&mut publisher, 0..1, LONG)?;
    let mut queued = place.subscribe(Every)?;
    let _sleeper = Sleeper::fork()?;
    drop(publisher);
    assert_eq!(next(&mut recorder)?, 0);
    for subscriber in [&mut recorder, &mut queued] {
        (0..2).for_each(|_| assert_closed(next(subscriber)));
    }
    Ok(place.publish(Limits::default()).map(drop)?)
}

fn a_sleeping_child_hides_no_close_of_a_subscriber() -> Outcome {
    let (place, mut publisher) = bound(Limits::default().backlog(1))?;
    let (mut joined, answered) = (place.subscribe(Every)?, place.subscribe(Every)?);
    send(&mut publisher, 0..1, LONG)?;
    let (_kept, unanswered) = (joined.recv_owned()?, place.subscribe(Every)?);
    let _sleeper = Sleeper::fork()?;
    drop((joined, answered, unanswered));
    (1..4).try_for_each(|it| send_by(&mut publisher, it, LONG, Deadline::after(PATIENCE)))?;
    assert_eq!(publisher.subscribers()?, []);
    Ok(())
}

fn a_drop_in_a_child_changes_nothing() -> Outcome {
    let (place, mut publisher) = bound(Limits::default())?;
    let mut recorder = place.subscribe(Every)?;
    send(&mut publisher, 0..1, LONG)?;
    let (kept, queued) = (recorder.recv_owned()?, place.subscribe(Every)?);
    let (mut publisher, mut recorder, kept, mut queued) =
        dropped_in_child((publisher, recorder, kept, queued))?;
    assert_eq!((recorder.try_recv()?, queued.try_recv()?), (None, None));
    let mut later = place.subscribe(Every)?;
    for number in 1..5 {
        send(&mut publisher, number..number + 1, LONG)?;
        for subscriber in [&mut recorder, &mut queued, &mut later] {
            assert_eq!(next(subscriber)?, number);
        }
    }
    assert_eq!((pattern::number(&kept), publisher.subscribers()?.len()), (0, 3));
    Ok(())
}

fn a_drop_in_a_child_leaves_tasks_their_wake_ups() -> Outcome {
    const MOMENT: Duration = Duration::from_millis(5);
    run(async {
        let (place, options) = (Place::new()?, Options::default().wait(Wait::Block));
        let limits = Limits::default().backlog(1);
        let mut publisher = AsyncPublisher::bind_with(&place.path, &options, limits)?;
        let mut recorder = AsyncSubscriber::connect(&place.path, Every, &options).await?;
        // Each side sleeps once, so that the reactor watches it.
        assert!(timeout(MOMENT, recorder.recv()).await.is_err());
        publisher.send(b"0").await?;
        assert!(timeout(MOMENT, publisher.send(b"unsent")).await.is_err());
        let (mut publisher, mut recorder) = dropped_in_child((publisher, recorder))?;
        let sender = tokio::spawn(async move {
            for message in [b"1", b"2"] {
                publisher.send(message).await.unwrap();
            }
        });
        let receiver = tokio::spawn(async move {
            for message in [b"0", b"1", b"2"] {
                assert_eq!(recorder.recv().await.unwrap(), message);
            }
        });
        Ok(sender.await.and(receiver.await)?)
    })
}

/// A daemon's parent exits without a drop, so it is a child here too.
fn a_daemon_takes_over_a_publisher() -> Outcome {
    in_child((), |()| {
        let (place, mut publisher) = bound(Limits::default())?;
        let mut recorder = place.subscribe(Every)?;
        send(&mut publisher, 0..1, SHORT)?;
        mem::forget(in_child(publisher, |mut publisher| Ok(send(&mut publisher, 1..2, LONG)?))?);
        assert_eq!((next(&mut recorder)?, next(&mut recorder)?), (0, 1));
        assert_closed(next(&mut recorder));
        Ok(())
    })
}

fn newcomers_after_a_fork_go_to_the_child_that_takes_over() -> Outcome {
    in_child((), |()| {
        let (place, publisher) = bound(Limits::default())?;
        mem::forget(in_child(publisher, |mut publisher| {
            let mut recorder = place.subscribe(Every)?;
            send(&mut publisher, 0..1, LONG)?;
            assert_eq!((next(&mut recorder)?, publisher.subscribers()?.len()), (0, 1));
            Ok(())
        })?);
        Ok(())
    })
}

fn a_child_that_takes_over_ends_what_its_parent_admitted_since() -> Outcome {
    in_child((), |()| {
        let place = Place::new()?;
        let topic = Topic::open(&place.path, &place.options)?;
        let (publisher, mut early) = (topic.publisher()?, topic.subscriber(Every)?);
        mem::forget(in_child(publisher, |mut publisher| {
            let mut late = topic.subscriber(Every)?;
            assert_eq!(publisher.subscribers()?.len(), 1);
            assert_cut_off(next(&mut late));
            Ok(send(&mut publisher, 0..1, LONG)?)
        })?);
        assert_eq!(next(&mut early)?, 0);
        Ok(())
    })
}

fn a_daemon_takes_over_a_subscriber() -> Outcome {
    for joins_first in [false, true] {
        let (place, mut publisher) = bound(Limits::default())?;
        let mut recorder = place.subscribe(Every)?;
        send(&mut publisher, 0..2, LONG)?;
        if joins_first {
            assert_eq!(next(&mut recorder)?, 0);
        }
        let _parents = in_child(recorder, |mut recorder| {
            assert_eq!(next(&mut recorder)?, u64::from(joins_first));
            Ok(())
        })?;
        assert_eq!(publisher.subscribers()?, []);
    }
    Ok(())
}

/// The setting is for good, so all of this happens in a child.
fn a_child_that_lets_go_keeps_nothing_open() -> Outcome {
    in_child((), |()| {
        let_go_in_children();
        let before = open_files();
        let (place, mut publisher) = bound(Limits::default())?;
        let mut recorder = place.subscribe(Every)?;
        send(&mut publisher, 0..2, LONG)?;
        let kept = recorder.recv_owned()?;
        assert!(open_files() > before);
        let (_publisher, mut recorder, _kept) = in_child((publisher, recorder, kept), |_copies| {
            assert_eq!(open_files(), before);
            Ok(())
        })?;
        assert_eq!(next(&mut recorder)?, 1);
        Ok(())
    })
}

/// Counts the descriptors of files, and of sockets that are bound or connected.
#[allow(unsafe_code)]
fn open_files() -> usize {
    let is_live = |&number: &i32| {
        // SAFETY: a number that is not open only makes the calls fail.
        let fd = unsafe { BorrowedFd::borrow_raw(number) };
        // The housekeeper's selector keeps nothing else open.
        let target = std::fs::read_link(format!("/proc/self/fd/{number}")).unwrap_or_default();
        let is_file = !target.to_string_lossy().starts_with("anon_inode:");
        getpeername(fd).map_or_else(|errno| errno == Errno::NOTSOCK && is_file, |_| true)
            || getsockname(fd)
                .ok()
                .and_then(|it| SocketAddrUnix::try_from(it).ok())
                .is_some_and(|it| it.path_bytes().is_some_and(|path| !path.is_empty()))
    };
    (0..256).filter(is_live).count()
}

fn a_loan_stays_the_parents() -> Outcome {
    let (place, mut publisher) = bound(Limits::default())?;
    let mut recorder = place.subscribe(Every)?;
    let mut loan = publisher.reserve(LONG)?;
    loan.fill(7);
    let loan = in_child(dropped_in_child(loan)?, |loan| {
        assert!(loan.commit(1).is_err());
        Ok(())
    })?;
    loan.commit(LONG)?;
    assert!(recorder.recv_timeout(PATIENCE)? == vec![7; LONG]);
    Ok(())
}
