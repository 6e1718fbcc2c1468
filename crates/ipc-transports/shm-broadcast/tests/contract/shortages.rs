//! Either side short of descriptors or memory. Each test runs in a child, whose limits it lowers.

use std::fmt::Debug;
use std::fs::{self, File};
use std::sync::mpsc;
use std::time::Duration;
use std::{iter, thread};

use ipc_sys::linger;
use ipc_transport_shm_broadcast::Delivery::{Every, Latest, Recent};
use ipc_transport_shm_broadcast::readiness::Source;
use ipc_transport_shm_broadcast::{Interest, Limits, Publisher, Result, Subscriber, Topic};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::fork::in_child;
use crate::harness::Outcome;
use crate::pattern;
use crate::privacy::become_nobody;
use crate::rig::{LONG, PATIENCE, Place, SHORT, Stall, assert_closed, bound, next, send};

crate::harness::tests![
    a_subscriber_with_no_descriptors_loses_nothing,
    a_subscriber_with_no_memory_loses_nothing,
    a_subscriber_with_no_descriptors_follows_a_move_later,
    a_topics_subscriber_with_no_descriptors_hears_the_publishers_that_it_has,
    a_hundred_topics_fit_in_the_usual_limit,
    a_subscriber_that_never_receives_leaves_other_topics_working,
    a_publisher_with_no_descriptors_keeps_a_backlog_for_newcomers,
    a_publisher_with_no_descriptors_serves_newcomers_as_it_closes,
    too_many_descriptors_in_flight_lose_nobody,
    too_many_mappings_are_named,
];

fn limit(resource: Resource, most: Option<u64>) -> Outcome {
    Ok(setrlimit(resource, Rlimit { current: most, ..getrlimit(resource) })?)
}

fn take_all_descriptors() -> Outcome<Vec<File>> {
    limit(Resource::Nofile, Some(128))?;
    Ok(iter::from_fn(|| File::open("/dev/null").ok()).collect())
}

fn subscribe_many(place: &Place, count: usize) -> Result<Vec<Subscriber>> {
    (0..count).map(|_| place.subscribe(Every)).collect()
}

/// A subscriber whose answer waits in its socket.
fn unanswered(place: &Place, publisher: &mut Publisher) -> Outcome<Subscriber> {
    let (_stall, subscriber) = (Stall::begin()?, place.subscribe(Every)?);
    assert_eq!(publisher.subscribers()?.len(), 1);
    Ok(subscriber)
}

#[track_caller]
fn assert_names(outcome: Result<impl Debug>, remedy: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(remedy), "{error}");
}

fn a_subscriber_with_no_descriptors_loses_nothing() -> Outcome {
    in_child((), |()| {
        let (place, mut publisher) = bound(Limits::default())?;
        let mut recorder = unanswered(&place, &mut publisher)?;
        send(&mut publisher, 0..1, LONG)?;
        let mut hoard = take_all_descriptors()?;
        for _ in 0..2 {
            assert_names(recorder.recv(), "ulimit -n");
            hoard.pop();
        }
        assert_eq!(next(&mut recorder)?, 0);
        Ok(())
    })
}

fn a_subscriber_with_no_descriptors_follows_a_move_later() -> Outcome {
    in_child((), |()| {
        let (place, mut publisher) = bound(Limits::default())?;
        let mut recorder = place.subscribe(Recent(5000))?;
        send(&mut publisher, 0..3000, SHORT)?;
        let hoard = take_all_descriptors()?;
        (0..2).for_each(|_| assert_names(recorder.recv(), "ulimit -n"));
        drop((publisher, hoard));
        (0..3000).for_each(|number| assert_eq!(next(&mut recorder).unwrap(), number));
        assert_closed(next(&mut recorder));
        Ok(())
    })
}

fn a_topics_subscriber_with_no_descriptors_hears_the_publishers_that_it_has() -> Outcome {
    in_child((), |()| {
        let place = Place::new()?;
        let topic = Topic::open(&place.path, &place.options)?;
        let (mut known, mut recorder) = (topic.publisher()?, topic.subscriber(Every)?);
        let mut new = topic.publisher()?;
        send(&mut new, 100..101, LONG)?;
        send(&mut known, 0..100, SHORT)?;
        let mut hoard = take_all_descriptors()?;
        (0..100).for_each(|number| assert_eq!(next(&mut recorder).unwrap(), number));
        for _ in 0..3 {
            assert_names(next(&mut recorder), "ulimit -n");
            hoard.pop();
        }
        assert_eq!(next(&mut recorder)?, 100);
        Ok(())
    })
}

fn a_subscriber_that_never_receives_leaves_other_topics_working() -> Outcome {
    in_child((), |()| {
        become_nobody()?;
        limit(Resource::Nofile, Some(128))?;
        let place = Place::new()?;
        let open = |name| Topic::open(place.path.join(name), &place.options);
        let (strict, lossy) = (open("strict")?, open("lossy")?);
        let mut idle = strict.subscriber(Every)?;
        let sends =
            |number| strict.publisher().and_then(|mut it| send(&mut it, number..number + 1, SHORT));
        let count = (0..100).take_while(|&number| sends(number).is_ok()).count() as u64;
        assert_names(sends(count), "have it receive");
        let mut viewer = lossy.subscriber(Latest)?;
        send(&mut lossy.publisher()?, 0..1, SHORT)?;
        assert_eq!(next(&mut viewer)?, 0);
        (0..count).for_each(|number| assert_eq!(next(&mut idle).unwrap(), number));

        // A publisher that finds the viewer's queue full calls again, and what it has dropped is counted.
        (0..count).try_for_each(|_| lossy.publisher().map(drop))?;
        let mut late = lossy.publisher()?;
        send(&mut late, 0..3, SHORT)?;
        assert_eq!((next(&mut viewer)?, viewer.missed()), (2, 2));
        Ok(late.wait_for_subscribers(1, PATIENCE)?)
    })
}

fn a_hundred_topics_fit_in_the_usual_limit() -> Outcome {
    in_child((), |()| {
        become_nobody()?;
        limit(Resource::Nofile, Some(1024))?;
        let (place, mut ends) = (Place::new()?, Vec::new());
        for index in 0..100 {
            let topic = Topic::open(place.path.join(index.to_string()), &place.options)?;
            let (mut subscriber, mut publisher) = (topic.subscriber(Every)?, topic.publisher()?);
            send(&mut publisher, index..index + 1, LONG)?;
            assert_eq!(next(&mut subscriber)?, index);
            publisher.subscribers()?;
            assert!(
                !subscriber.arm(Interest::Recv)?.is_ready()
                    && !publisher.arm(Interest::Recv)?.is_ready()
            );
            ends.push((publisher, subscriber));
        }
        Ok(())
    })
}

fn a_subscriber_with_no_memory_loses_nothing() -> Outcome {
    const HUGE: usize = 64 << 20;
    in_child((), |()| {
        let (place, mut publisher) = bound(Limits::default())?;
        let mut recorder = unanswered(&place, &mut publisher)?;
        send(&mut publisher, 0..1, HUGE)?;
        let statistics = fs::read_to_string("/proc/self/statm")?;
        let pages: usize = statistics.split(' ').next().unwrap().parse()?;
        let (used, mut buffer) = (pages * rustix::param::page_size(), Vec::new());
        // There is no room for the ring, then none for the pool, and then none for the copy.
        for room in [0, HUGE / 2, 5 * HUGE / 2] {
            limit(Resource::As, Some((used + room) as u64))?;
            assert_names(recorder.recv_into(&mut buffer), "memory");
        }
        limit(Resource::As, None)?;
        assert_eq!((next(&mut recorder)?, recorder.missed()), (0, 0));
        Ok(())
    })
}

fn a_publisher_with_no_descriptors_keeps_a_backlog_for_newcomers() -> Outcome {
    in_child((), |()| {
        let (place, mut publisher) = bound(Limits::default().backlog(4))?;
        let _stall = Stall::begin()?;
        // This one gets the spare descriptors, and holds nobody up.
        let _viewer = place.subscribe(Latest)?;
        let mut newcomers = subscribe_many(&place, 3)?;
        let hoard = take_all_descriptors()?;
        send(&mut publisher, 0..4, LONG)?;
        assert_names(publisher.send_timeout(b"unsent", PATIENCE), "ulimit -n");
        assert_names(publisher.try_send(b"unsent"), "ulimit -n");
        drop(hoard);
        assert!(!publisher.try_send(b"unsent")?);
        for newcomer in &mut newcomers {
            (0..4).for_each(|number| assert_eq!(next(newcomer).unwrap(), number));
            assert_eq!(newcomer.try_recv()?, None);
        }
        Ok(send(&mut publisher, 4..5, SHORT)?)
    })
}

fn a_publisher_with_no_descriptors_serves_newcomers_as_it_closes() -> Outcome {
    in_child((), |()| {
        let (place, mut publisher) = bound(Limits::default())?;
        let _stall = Stall::begin()?;
        let newcomers = subscribe_many(&place, 5)?;
        let hoard = take_all_descriptors()?;
        send(&mut publisher, 0..2, LONG)?;
        drop((publisher, hoard));
        for mut newcomer in newcomers {
            assert_eq!((next(&mut newcomer)?, next(&mut newcomer)?), (0, 1));
            assert_closed(next(&mut newcomer));
        }
        Ok(())
    })
}

/// Each answer has two descriptors, so these are more than the publisher's limit lets it send.
fn too_many_descriptors_in_flight_lose_nobody() -> Outcome {
    const COUNT: usize = 45;
    in_child((), |()| {
        become_nobody()?;
        let (place, mut publisher) = bound(Limits::default())?;
        let _stall = Stall::begin()?;
        // The subscribers' descriptors lie above the publisher's limit.
        let low = take_all_descriptors()?;
        limit(Resource::Nofile, Some(256))?;
        let mut newcomers = subscribe_many(&place, COUNT)?;
        drop(low);
        limit(Resource::Nofile, Some(80))?;
        send(&mut publisher, 0..1, LONG)?;
        assert_eq!(publisher.subscribers()?.len(), COUNT);
        drop(publisher);
        assert_eq!(newcomers[COUNT - 1].try_recv()?, None);
        let (done, exit) = mpsc::channel();
        thread::spawn(move || {
            linger::finish_closes();
            done.send(())
        });
        assert!(exit.recv_timeout(Duration::from_millis(50)).is_err(), "an exit would not wait");
        for mut newcomer in newcomers {
            assert_eq!(next(&mut newcomer)?, 0);
            assert_closed(next(&mut newcomer));
        }
        Ok(exit.recv_timeout(PATIENCE)?)
    })
}

#[allow(unsafe_code)]
fn too_many_mappings_are_named() -> Outcome {
    let most: usize = fs::read_to_string("/proc/sys/vm/max_map_count")?.trim().parse()?;
    if most > 1 << 20 {
        println!("skipped: vm.max_map_count is too high to reach");
        return Ok(());
    }
    in_child((), |()| {
        let (place, mut publisher) = bound(Limits::default())?;
        let mut recorder = unanswered(&place, &mut publisher)?;
        send(&mut publisher, 0..1, SHORT)?;
        // Neighbours that differ are not merged.
        let map = |protection| {
            // SAFETY: the kernel picks the address.
            unsafe { mmap_anonymous(std::ptr::null_mut(), 1, protection, MapFlags::PRIVATE) }.ok()
        };
        let mut mappings = Vec::with_capacity(most + 1);
        mappings.extend([ProtFlags::READ, ProtFlags::empty()].into_iter().cycle().map_while(map));
        let outcome = recorder.try_recv().map(drop);
        // SAFETY: each is a page that was mapped above, and is not used.
        mappings.into_iter().try_for_each(|it| unsafe { rustix::mm::munmap(it, 1) })?;
        assert_names(outcome, "vm.max_map_count");
        assert_eq!(recorder.recv().map(pattern::number)?, 0);
        Ok(())
    })
}
