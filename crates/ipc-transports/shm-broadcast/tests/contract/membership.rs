//! Joining, leaving, and being turned away.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use ipc_core::{AddressKind, Info};
use ipc_link::rendezvous;
use ipc_transport_shm_broadcast::Delivery::{Every, Latest};
use ipc_transport_shm_broadcast::{Deadline, Error, Limits, Options, Topic, Wait};

use crate::harness::Outcome;
use crate::pattern;
use crate::rig::{
    LONG, PATIENCE, Place, SHORT, Stall, assert_closed, assert_cut_off, bound, next, send, send_by,
};

crate::harness::tests![
    a_send_with_no_subscriber_succeeds,
    a_newcomer_to_an_idle_publisher_gets_exactly_the_later_messages,
    a_newcomer_to_a_busy_publisher_misses_nothing,
    a_late_answer_costs_a_newcomer_nothing,
    visits_to_an_idle_publisher_lock_nobody_out,
    a_subscriber_that_leaves_wakes_the_publisher,
    subscribers_are_listed_with_their_lag,
    a_dropped_subscriber_keeps_what_it_holds,
    a_subscriber_past_the_limit_and_its_publisher_are_told_so,
    strangers_hold_nobody_up,
    a_point_to_point_client_is_told_what_this_is,
];

fn a_send_with_no_subscriber_succeeds() -> Outcome {
    let (_place, mut publisher) = bound(Limits::default().backlog(2))?;
    send(&mut publisher, 0..100, SHORT)?;
    send(&mut publisher, 100..200, LONG)?;
    assert!(publisher.memory_size() < 3 * LONG);
    let outcome = publisher.wait_for_subscribers(1, Duration::from_millis(5));
    assert!(matches!(outcome, Err(Error::TimedOut { .. })), "{outcome:?}");
    Ok(())
}

fn a_newcomer_to_an_idle_publisher_gets_exactly_the_later_messages() -> Outcome {
    let (place, mut publisher) = bound(Limits::default())?;
    for number in 0..20 {
        let mut newcomers = [place.subscribe(Every)?, place.subscribe(Latest)?];
        send(&mut publisher, number..number + 1, [SHORT, LONG][number as usize % 2])?;
        for newcomer in &mut newcomers {
            assert_eq!(newcomer.try_recv()?.map(pattern::number), Some(number));
            assert_eq!((newcomer.missed(), newcomer.try_recv()?), (0, None));
        }
    }
    let mut last = place.subscribe(Every)?;
    drop(publisher);
    assert_closed(last.recv());
    Ok(())
}

fn a_newcomer_to_a_busy_publisher_misses_nothing() -> Outcome {
    let (place, mut publisher) = bound(Limits::default())?;
    let begun = AtomicU64::new(0);
    thread::scope(|scope| {
        let newcomers = scope.spawn(|| {
            for _ in 0..20 {
                let mut newcomer = place.subscribe(Every).unwrap();
                let due = begun.load(SeqCst);
                let first = next(&mut newcomer).unwrap();
                assert!(first <= due, "{due} was sent after it joined, and it began with {first}");
                (1..50).for_each(|later| assert_eq!(next(&mut newcomer).unwrap(), first + later));
            }
        });
        while !newcomers.is_finished() {
            send_by(&mut publisher, begun.fetch_add(1, SeqCst), SHORT, Deadline::after(PATIENCE))?;
        }
        Ok(())
    })
}

fn a_late_answer_costs_a_newcomer_nothing() -> Outcome {
    for len in [SHORT, LONG] {
        let (place, mut publisher) = bound(Limits::default().backlog(8))?;
        send(&mut publisher, 0..3, len)?;
        let (stall, mut recorder) = (Stall::begin()?, place.subscribe(Every)?);
        send(&mut publisher, 3..7, len)?;
        (3..7).for_each(|number| assert_eq!(next(&mut recorder).unwrap(), number));
        drop(stall);
        assert_eq!((recorder.missed(), recorder.try_recv()?), (0, None));
    }
    Ok(())
}

/// Each visitor leaves with a message of the publisher's, where the system lets that move out.
fn visits_to_an_idle_publisher_lock_nobody_out() -> Outcome {
    let place = Place::new()?;
    let topic = Topic::open(&place.path, &place.options)?.retain(1);
    let (mut publisher, mut kept) = (topic.publisher()?, Vec::new());
    send(&mut publisher, 0..1, 1000)?;
    for visit in 0..4200 {
        let message = topic.subscriber(Every)?.recv_owned_by(Deadline::after(PATIENCE))?;
        kept.extend(
            (visit < 600 && cfg!(all(target_os = "linux", not(ipc_portable)))).then_some(message),
        );
    }
    assert!(kept.iter().all(|message| pattern::number(message) == 0));
    assert_eq!(publisher.subscribers()?, []);
    Ok(())
}

fn a_subscriber_that_leaves_wakes_the_publisher() -> Outcome {
    let mut place = Place::new()?;
    place.options = Options::default().wait(Wait::Block);
    let mut publisher = place.publish(Limits::default().backlog(1))?;
    let mut recorder = place.subscribe(Every)?;
    send(&mut publisher, 0..1, LONG)?;
    // It keeps the socket open.
    let kept = recorder.recv_owned()?;
    send(&mut publisher, 1..2, LONG)?;
    let sender = thread::spawn(move || send_by(&mut publisher, 2, LONG, Deadline::NEVER));
    // A publisher that waits for room admits newcomers too.
    let mut witness = place.subscribe(Latest)?;
    drop(recorder);
    sender.join().unwrap()?;
    assert_eq!((next(&mut witness)?, pattern::number(&kept)), (2, 0));
    Ok(())
}

fn subscribers_are_listed_with_their_lag() -> Outcome {
    let (place, mut publisher) = bound(Limits::default())?;
    send(&mut publisher, 0..10, SHORT)?;
    let mut all = [place.subscribe(Every)?, place.subscribe(Latest)?, place.subscribe(Latest)?];
    publisher.wait_for_subscribers(3, PATIENCE)?;
    send(&mut publisher, 10..15, SHORT)?;
    assert_eq!((next(&mut all[0])?, next(&mut all[1])?), (10, 14));
    let listed = publisher.subscribers()?;
    let lags = Vec::from_iter(listed.iter().map(|it| (it.id.0, it.delivery, it.lag)));
    assert_eq!(lags, [(1, Every, 4), (2, Latest, 0), (3, Latest, 5)]);
    assert_eq!(
        listed[0].pid,
        cfg!(all(target_os = "linux", not(ipc_portable))).then(std::process::id)
    );
    drop(all);
    assert_eq!(publisher.subscribers()?, []);
    Ok(())
}

fn a_dropped_subscriber_keeps_what_it_holds() -> Outcome {
    for len in [SHORT, LONG] {
        let (place, mut publisher) = bound(Limits::default().backlog(2).max_subscribers(2))?;
        let (mut stuck, mut asleep) = (place.subscribe(Every)?, place.subscribe(Latest)?);
        send(&mut publisher, 0..2, len)?;
        let kept = stuck.recv()?;
        assert_eq!(next(&mut asleep)?, 1);
        let asleep = thread::spawn(move || (next(&mut asleep), asleep.was_dropped()));
        for subscriber in publisher.subscribers()? {
            assert!(publisher.disconnect(subscriber.id) && !publisher.disconnect(subscriber.id));
        }
        let (outcome, was_dropped) = asleep.join().unwrap();
        assert_cut_off(outcome);
        let mut successor = place.subscribe(Latest)?;
        send(&mut publisher, 2..100, len)?;
        assert_eq!((pattern::number(kept), next(&mut successor)?), (0, 99));
        assert_cut_off(stuck.recv());
        drop(publisher);
        assert!(was_dropped && stuck.was_dropped() && !successor.was_dropped());
    }
    Ok(())
}

fn a_subscriber_past_the_limit_and_its_publisher_are_told_so() -> Outcome {
    let (mut place, (report, reports)) = (Place::new()?, mpsc::channel());
    place.options = Options::default().on_refusal(move |why| drop(report.send(why.to_string())));
    let mut publisher = place.publish(Limits::default().max_subscribers(1))?;
    let mut first = place.subscribe(Every)?;
    let (stall, mut late) = (Stall::begin()?, place.subscribe(Every)?);
    drop(stall);
    send(&mut publisher, 0..1, SHORT)?;
    for refusal in [next(&mut late), place.subscribe(Every).and_then(|mut it| next(&mut it))] {
        let refusal = refusal.unwrap_err().to_string();
        assert!(
            refusal.contains("limit of 1 ") && refusal.contains("max_subscribers"),
            "{refusal}"
        );
        assert!(reports.recv_timeout(PATIENCE)?.contains("limit of 1 "));
    }
    assert_cut_off(late.recv());
    assert_eq!(next(&mut first)?, 0);
    drop(first);
    let mut third = place.subscribe(Every)?;
    send(&mut publisher, 1..2, SHORT)?;
    assert_eq!(next(&mut third)?, 1);
    Ok(())
}

fn strangers_hold_nobody_up() -> Outcome {
    let (place, mut publisher) = bound(Limits::default())?;
    let _silent = UnixStream::connect(&place.path)?;
    let mut garbler = UnixStream::connect(&place.path)?;
    garbler.write_all(b"GET / HTTP/1.1\r\n")?;
    // More than one look at the listening socket passes over. Other systems queue no more than that.
    for _ in 0..if cfg!(target_os = "linux") { 300 } else { 100 } {
        UnixStream::connect(&place.path)?;
    }
    let mut recorder = place.subscribe(Every)?;
    send(&mut publisher, 0..1, SHORT)?;
    assert_eq!(recorder.try_recv()?.map(pattern::number), Some(0));
    assert_eq!(publisher.subscribers()?.len(), 1);
    assert_eq!(garbler.read(&mut [0; 100])?, 64);
    Ok(())
}

fn a_point_to_point_client_is_told_what_this_is() -> Outcome {
    let (place, mut publisher) = bound(Limits::default())?;
    thread::scope(|scope| {
        let waiting = scope.spawn(|| publisher.wait_for_subscribers(1, PATIENCE));
        let ring = Info::new("shm_ring", "", AddressKind::Path);
        let options = Options::default().connect_timeout(PATIENCE);
        let error = rendezvous::connect(&ring, &place.path, &options).unwrap_err().to_string();
        assert!(error.contains("shm_ring") && error.contains("shm_broadcast"), "{error}");
        let _subscriber = place.subscribe(Every)?;
        Ok(waiting.join().unwrap()?)
    })
}
