//! Model checks of a shutdown against a send and a receive, in the steps that a bell takes.

use std::sync::Arc;

use loom::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use loom::sync::atomic::{AtomicU32, fence};
use loom::thread;

use super::ending::Ending;
use super::flag::SleepFlag;

#[test]
fn a_send_succeeds_exactly_if_it_is_delivered() {
    loom::model(|| {
        let shared = Arc::new((AtomicU32::new(0), SleepFlag::default(), Ending::default()));
        let theirs = Arc::clone(&shared);
        let sender = thread::spawn(move || {
            let (published, flag, ending) = &*theirs;
            published.store(1, Release);
            fence(SeqCst);
            !flag.is_closed() || ending.delivers(1)
        });
        let (published, flag, ending) = &*shared;
        let poll = |taken| (published.load(Acquire) > taken).then_some(());
        let mut taken = u32::from(poll(0).is_some());
        flag.close();
        fence(SeqCst);
        while ending.last_look(taken, || poll(taken)).is_some() {
            taken += 1;
        }
        assert_eq!(u32::from(sender.join().unwrap()), taken);
    });
}

#[test]
fn a_closed_flag_never_opens_again() {
    loom::model(|| {
        let flag = Arc::new(SleepFlag::default());
        let theirs = Arc::clone(&flag);
        let sleeper = thread::spawn(move || {
            theirs.raise();
            theirs.lower();
        });
        flag.close();
        assert!(flag.is_closed());
        sleeper.join().unwrap();
        assert!(flag.is_closed());
    });
}
