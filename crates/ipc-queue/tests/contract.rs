//! What a queue promises, between real processes.

#![cfg(target_os = "linux")]
#![allow(unsafe_code)]

use std::collections::{BTreeSet, VecDeque};
use std::os::fd::OwnedFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use std::{fs, thread};

use ipc_queue::{Deadline, Error, Limits, Options, Queue, Result};
use ipc_wait::{Event, WaitSet};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};

const PATIENCE: Duration = Duration::from_secs(30);
const LONG: usize = 300_000;

fn queue(limits: Limits) -> Queue {
    Queue::with_limits(limits, &Options::default()).unwrap()
}

/// A message that shows its `id` and its length in every word.
fn message(id: u32, words: usize) -> Vec<u8> {
    [id.to_le_bytes(), (words as u32).to_le_bytes()].concat().repeat(words)
}

fn id_of(bytes: &[u8]) -> u32 {
    let id = u32::from_le_bytes(bytes[..4].try_into().unwrap());
    assert!(bytes == message(id, bytes.len() / 8), "message {id} is torn");
    id
}

fn memory_of(queue: &Queue) -> usize {
    rustix::fs::fstat(queue.fds()[0]).unwrap().st_blocks as usize * 512
}

/// A forked process, which a drop kills. It must not have ended in any other way.
struct Child(Pid);

impl Child {
    fn start(work: impl FnOnce() -> Result<()>) -> Self {
        // SAFETY: the child uses only queues and the allocator, and never returns.
        match Pid::from_raw(unsafe { libc::fork() }) {
            Some(pid) => Self(pid),
            None => {
                if let Ok(Ok(())) = catch_unwind(AssertUnwindSafe(work)) {
                    thread::sleep(4 * PATIENCE);
                }
                // SAFETY: it only ends the process.
                unsafe { libc::_exit(1) }
            }
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        kill_process(self.0, Signal::KILL).unwrap();
        let (_, status) = waitpid(Some(self.0), WaitOptions::empty()).unwrap().unwrap();
        assert!(thread::panicking() || status.signaled(), "a child has failed");
    }
}

#[test]
fn kills_tear_nothing_repeat_nothing_and_stop_nobody() -> Result<()> {
    let (mut jobs, mut seen) = (queue(Limits::NONE.messages(3)), queue(Limits::NONE));
    let producer = |round: u32| {
        let mut jobs = jobs.clone();
        Child::start(move || {
            let words = |id| [1, 200, 2000, 3000, 9000][id as usize % 5];
            (round << 20..).try_for_each(|id| jobs.send(&message(id, words(id))))
        })
    };
    let reports = seen.clone();
    let consumer = || {
        let (mut jobs, mut reports) = (jobs.clone(), reports.clone());
        Child::start(move || {
            loop {
                reports.send(&id_of(jobs.recv()?).to_le_bytes())?;
            }
        })
    };
    let (mut members, mut ids) =
        ([producer(0), consumer(), producer(1), consumer()], BTreeSet::new());
    for round in 2..300 {
        for _ in 0..seen.waiting()? + 1 + round as usize % 7 {
            let id = u32::from_le_bytes(seen.recv_timeout(PATIENCE)?.try_into().unwrap());
            assert!(ids.insert(id), "message {id} came twice");
        }
        members[round as usize % 4] = if round % 2 == 0 { producer(round) } else { consumer() };
    }
    drop(members);
    while jobs.try_recv()?.map(id_of).is_some() {}
    assert_eq!([(); 4].map(|()| jobs.try_send(b"").unwrap()), [true, true, true, false]);
    Ok(())
}

#[test]
fn messages_outlive_their_sender() -> Result<()> {
    let (mut jobs, mut done) = (queue(Limits::NONE), queue(Limits::NONE));
    let words = |id| if id % 1000 == 0 { LONG / 8 } else { 3 };
    let child = Child::start(|| {
        (0..10_000).try_for_each(|id| jobs.send(&message(id, words(id))))?;
        done.send(b"")
    });
    done.recv_timeout(PATIENCE)?;
    drop(child);
    assert_eq!(jobs.waiting()?, 10_000);
    (0..10_000).for_each(|id| assert_eq!(jobs.try_recv().unwrap().map(id_of), Some(id)));
    Ok(())
}

#[test]
fn what_the_dead_held_and_what_a_burst_took_is_given_back() -> Result<()> {
    let (mut jobs, mut done) = (queue(Limits::NONE), queue(Limits::NONE));
    (0..8).try_for_each(|_| jobs.send(&message(0, LONG)))?;
    let child = Child::start(|| {
        let kept = Vec::from_iter((0..8).map(|_| jobs.recv_owned()));
        std::mem::forget((kept, jobs.reserve(8 * LONG)?));
        done.send(b"")
    });
    done.recv_timeout(PATIENCE)?;
    (0..2000).try_for_each(|_| jobs.send(&[0; 4000]))?;
    while jobs.try_recv()?.is_some() {}
    assert!(memory_of(&jobs) > 9 * 8 * LONG);
    drop(child);
    let deadline = Deadline::after(PATIENCE);
    while memory_of(&jobs) > 128 << 10 {
        assert!(!deadline.has_passed(), "{} bytes stay", memory_of(&jobs));
        assert!(matches!(jobs.recv_timeout(PATIENCE / 300), Err(Error::TimedOut { .. })));
    }
    Ok(())
}

#[test]
fn free_memory_is_bounded_and_goes_when_a_process_leaves() -> Result<()> {
    let mut jobs = queue(Limits::NONE);
    (0..5).try_for_each(|_| jobs.reserve(20 << 20)?.commit(20 << 20))?;
    jobs.send(&message(7, LONG / 8))?;
    (0..5).try_for_each(|_| jobs.recv_owned().map(drop))?;
    assert!((20 << 20..65 << 20).contains(&memory_of(&jobs)));
    let (kept, file) =
        (jobs.recv_owned()?, fs::File::from(jobs.fds()[0].try_clone_to_owned().unwrap()));
    drop(jobs);
    assert!(std::os::unix::fs::MetadataExt::blocks(&file.metadata().unwrap()) * 512 < 1 << 20);
    assert_eq!(id_of(&kept), 7);
    Ok(())
}

#[test]
fn a_forked_childs_copy_of_a_kept_message_frees_nothing() -> Result<()> {
    let (mut jobs, mut done) = (queue(Limits::NONE), queue(Limits::NONE));
    jobs.send(&message(1, LONG / 8))?;
    let mut kept = Some(jobs.recv_owned()?);
    let _child = Child::start(|| {
        kept.take();
        jobs.send(&message(2, LONG / 8))?;
        done.send(b"")
    });
    done.recv_timeout(PATIENCE)?;
    assert_eq!((id_of(&kept.unwrap()), id_of(jobs.recv()?)), (1, 2));
    Ok(())
}

#[test]
fn finishing_ends_waits_after_the_last_message() -> Result<()> {
    let mut jobs = queue(Limits::NONE.messages(1));
    jobs.send(b"last")?;
    let mut blocked = jobs.clone();
    let blocked = thread::spawn(move || blocked.send_timeout(b"late", PATIENCE));
    jobs.finish()?;
    assert!(matches!(blocked.join().unwrap(), Err(Error::Disconnected { .. })));
    assert_eq!(jobs.recv()?, b"last");
    assert!(matches!(jobs.recv(), Err(Error::Disconnected { .. })));
    Ok(())
}

#[test]
fn default_options_bound_the_bytes_and_the_length() -> Result<()> {
    let mut jobs = Queue::new(&Options::default().max_message(8 << 20))?;
    assert!(matches!(jobs.reserve((8 << 20) + 1), Err(Error::TooLarge { .. })));
    assert_eq!((0..9).filter(|_| jobs.try_send(&[0; 1 << 20]).unwrap()).count(), 4);
    Ok(())
}

#[test]
fn descriptors_open_the_same_queue_and_others_are_refused() -> Result<()> {
    let (mut jobs, options) = (queue(Limits::NONE.messages(1)), Options::default());
    let copies = |jobs: &Queue| jobs.fds().map(|fd| fd.try_clone_to_owned().unwrap());
    let mut other = Queue::from_fds(copies(&jobs), &options)?;
    assert!(other.try_send(b"one")? && !other.try_send(b"two")?);
    assert_eq!(jobs.recv()?, b"one");

    let [file, bell] = copies(&jobs);
    let foreign: OwnedFd = ipc_sys::create_memory(1 << 20)?;
    for fds in [vec![], vec![bell, file], vec![foreign.try_clone().unwrap(), foreign]] {
        assert!(matches!(Queue::from_fds(fds, &options), Err(Error::Protocol { .. })));
    }
    Ok(())
}

#[test]
fn a_wait_set_hears_of_a_message() -> Result<()> {
    let mut jobs = queue(Limits::NONE);
    let mut set = WaitSet::<Queue>::new(&Options::default())?;
    let key = set.insert(jobs.clone())?;
    assert!(matches!(set.wait_timeout(Duration::from_millis(5)), Err(Error::TimedOut { .. })));
    let _child = Child::start(|| jobs.send(b"job"));
    assert!(matches!(set.wait_timeout(PATIENCE)?, Event::Ready(ready) if ready == key));
    Ok(())
}

proptest! {
    #![proptest_config(Config { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn it_behaves_as_a_list(
        steps in prop::collection::vec((0..5u8, prop_oneof![0..40usize, 16_360..16_380usize, 0..140_000usize]), 0..200),
    ) {
        let (mut jobs, mut model, mut kept) = (queue(Limits::NONE), VecDeque::new(), Vec::new());
        for (index, (step, len)) in steps.into_iter().enumerate() {
            let bytes = vec![index as u8; len];
            match step {
                0 => jobs.send(&bytes)?,
                1 => jobs.send_up_to(len + 9000, |room| {
                    room[..len].copy_from_slice(&bytes);
                    Ok::<_, Error>(len)
                })?,
                2 => drop(jobs.reserve(len)?),
                3 => prop_assert_eq!(jobs.try_recv()?.map(<[u8]>::to_vec), model.pop_front()),
                _ => kept.extend(jobs.recv_owned_by(Deadline::NOW).ok().zip(model.pop_front())),
            }
            model.extend((step < 2).then_some(bytes));
            prop_assert_eq!(jobs.waiting()?, model.len());
        }
        prop_assert!(kept.iter().all(|(message, bytes)| **message == **bytes));
    }
}
