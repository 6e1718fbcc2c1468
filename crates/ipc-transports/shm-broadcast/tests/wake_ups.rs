//! The system refuses the byte that wakes a sleeping publisher or subscriber.

#![cfg(target_os = "linux")]

use std::fmt::Debug;
use std::time::Duration;

use ipc_core::readiness::Source;
use ipc_core::{Interest, Readiness};
use ipc_sys::check_now;
use ipc_transport_conformance::refusing_single_bytes;
use ipc_transport_shm_broadcast::{
    Delivery, Error, Limits, Options, Publisher, Result, Subscriber,
};

/// One message fills the backlog.
fn pair() -> Result<(Publisher, Subscriber)> {
    let folder = tempfile::tempdir().unwrap();
    let (path, options) = (folder.path().join("test.sock"), Options::default());
    let mut publisher = Publisher::bind_with(&path, &options, Limits::default().backlog(1))?;
    let mut subscriber = Subscriber::connect(&path, Delivery::Every, &options)?;
    publisher.wait_for_subscribers(1, Duration::from_secs(30))?;
    publisher.send(b"first")?;
    assert_eq!(subscriber.recv()?, b"first");
    Ok((publisher, subscriber))
}

fn refusing<T, R: Send>(side: &mut T, body: impl FnOnce(&mut T) -> R + Send) -> R {
    refusing_single_bytes(side, body).expect("a kernel with seccomp filters")
}

#[track_caller]
fn assert_refused(outcome: Result<impl Debug>) {
    let Err(Error::Io { cause, .. }) = outcome else { panic!("{outcome:?}") };
    assert_eq!(cause.raw_os_error(), Some(libc::ENOBUFS));
}

fn is_woken(sleep: Readiness<'_>) -> bool {
    matches!(check_now(sleep), Ok(Readiness::Ready))
}

#[test]
fn a_publisher_reports_it_and_tries_again_before_it_waits() -> Result<()> {
    for in_event_loop in [false, true] {
        let (mut publisher, mut subscriber) = pair()?;
        let sleep = subscriber.arm(Interest::Recv)?;
        refusing(&mut publisher, |it| it.send(b"second"))?;
        assert_refused(refusing(&mut publisher, |it| it.try_send(b"unsent")));
        assert!(!is_woken(sleep));
        if in_event_loop {
            assert!(!is_woken(publisher.arm(Interest::Send)?));
        } else {
            assert!(!publisher.try_send(b"unsent")?);
        }
        assert!(is_woken(sleep));
        assert_eq!(subscriber.recv()?, b"second");
        assert_eq!(subscriber.try_recv()?, None);
    }
    Ok(())
}

#[test]
fn a_subscriber_reports_it_and_tries_again_before_it_waits() -> Result<()> {
    let (mut publisher, mut subscriber) = pair()?;
    publisher.send(b"second")?;
    let sleep = publisher.arm(Interest::Send)?;
    assert_eq!(refusing(&mut subscriber, |it| it.recv().map(<[u8]>::to_vec))?, b"second");
    assert_refused(refusing(&mut subscriber, |it| it.try_recv().map(drop)));
    assert_refused(refusing(&mut subscriber, |it| it.arm(Interest::Recv).map(drop)));
    assert!(!is_woken(sleep));
    assert_eq!(subscriber.try_recv()?, None);
    assert!(is_woken(sleep));
    Ok(())
}

#[test]
fn a_subscriber_that_leaves_with_a_message_wakes_even_so() -> Result<()> {
    let (mut publisher, mut subscriber) = pair()?;
    publisher.send(&[7; 1000])?;
    let kept = subscriber.recv_owned()?;
    publisher.send(b"unread")?;
    let sleep = publisher.arm(Interest::Send)?;
    // Elsewhere a thread tries again, and it would inherit the filter.
    if cfg!(not(ipc_portable)) {
        refusing(&mut Some(subscriber), |it| drop(it.take()));
    } else {
        drop(subscriber);
    }
    assert!(is_woken(sleep));
    (0..3).try_for_each(|_| publisher.send(&[8; 1 << 20]))?;
    assert_eq!(*kept, [7; 1000]);
    Ok(())
}

#[test]
fn a_dropped_subscriber_wakes_even_so() -> Result<()> {
    let (mut publisher, mut subscriber) = pair()?;
    let id = publisher.subscribers()?[0].id;
    let sleep = subscriber.arm(Interest::Recv)?;
    assert!(refusing(&mut publisher, |it| it.disconnect(id)));
    assert!(is_woken(sleep));
    assert!(matches!(subscriber.recv(), Err(Error::Disconnected { .. })));
    assert!(subscriber.was_dropped());
    Ok(())
}
