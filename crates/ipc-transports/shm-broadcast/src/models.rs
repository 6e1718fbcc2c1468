//! Model checks of the code that ships: the writer, the reader, the roster, the allocator and the sleep flag.
//!
//! They run over loom's atomics, with the small slots of `sizes.rs`. Loom fails a model on a data
//! race in a pooled message's bytes, on a torn message, and on a sleeper that nobody wakes.

mod sides;

use loom::thread;

use self::sides::{Place, Publisher, Subscriber};
use crate::reader::LOAN_PIN;
use crate::settings::Delivery::{self, Every, Latest, Recent};

/// Runs `scene` in every order with up to two preemptions. `LOOM_MAX_PREEMPTIONS` raises that.
fn check(scene: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.max_branches = 10_000;
    builder.check(scene);
}

/// Runs a publisher against subscribers that are there before it sends.
fn model(kinds: &'static [Delivery], publish: fn(&mut Publisher), subscribe: fn(Subscriber)) {
    check(move || {
        let mut publisher = Publisher::new(0, kinds[0].window().unwrap_or(0));
        let subscribers = Vec::from_iter(kinds.iter().map(|&kind| publisher.desk.admit(kind)));
        let threads =
            Vec::from_iter(subscribers.into_iter().map(|it| thread::spawn(move || subscribe(it))));
        publish(&mut publisher);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
    });
}

/// Receives up to message `last`, which must come with no help from the publisher's end.
fn follow(mut subscriber: Subscriber, last: u64) {
    let mut received = 0;
    while received + subscriber.missed() < last {
        let number = subscriber.recv(LOAN_PIN).unwrap();
        received += 1;
        assert_eq!(number, received + subscriber.missed());
    }
}

#[test]
fn every_gets_each_message_of_a_ring_that_wraps() {
    let publish = |it: &mut Publisher| (0..3).for_each(|_| it.send(Place::Slot));
    model(&[Every], publish, |mut it| (1..=3).for_each(|n| assert_eq!(it.recv(LOAN_PIN), Some(n))));
}

#[test]
fn every_reads_pooled_messages_while_others_are_reused() {
    let publish = |it: &mut Publisher| (0..3).for_each(|_| it.send(Place::Pool));
    model(&[Every], publish, |mut it| (1..=3).for_each(|n| assert_eq!(it.recv(LOAN_PIN), Some(n))));
}

#[test]
fn latest_never_sees_a_torn_slot() {
    model(&[Latest], |it| (0..3).for_each(|_| it.send(Place::Slot)), |it| follow(it, 3));
}

#[test]
fn latest_never_reads_a_reused_buffer() {
    model(&[Latest], |it| (0..3).for_each(|_| it.send(Place::Pool)), |it| follow(it, 3));
}

#[test]
fn recent_counts_what_it_skips() {
    model(&[Recent(2)], |it| (0..3).for_each(|_| it.send(Place::Slot)), |it| follow(it, 3));
}

#[test]
fn a_newcomer_gets_the_retained_and_all_later_messages() {
    for (retain, place) in [(0, Place::Slot), (1, Place::Slot), (1, Place::Pool)] {
        check(move || {
            let mut publisher = Publisher::new(retain, 0);
            publisher.send(place);
            let desk = publisher.desk.clone();
            let newcomer = thread::spawn(move || {
                let mut it = desk.admit(Every);
                assert!(it.first + retain as u64 <= 4);
                (it.first..=3).for_each(|n| assert_eq!(it.recv(LOAN_PIN), Some(n)));
            });
            (0..2).for_each(|_| publisher.send(place));
            newcomer.join().unwrap();
        });
    }
}

#[test]
fn the_publisher_waits_for_each_of_two() {
    let publish = |it: &mut Publisher| {
        it.send(Place::Slot);
        it.wait_for_room();
    };
    model(&[Every, Every], publish, |mut it| assert_eq!(it.recv(LOAN_PIN), Some(1)));
}

#[test]
fn the_last_message_comes_before_the_end() {
    fn publish(publisher: &mut Publisher) {
        publisher.send(Place::Slot);
        publisher.end();
    }
    for kinds in [&[Every], &[Latest]] {
        model(kinds, publish, |mut it| {
            assert_eq!((it.recv(LOAN_PIN), it.recv(LOAN_PIN)), (Some(1), None));
        });
    }
}

#[test]
fn a_dropped_subscriber_reads_nothing_that_is_reused() {
    let publish = |it: &mut Publisher| {
        it.send(Place::Pool);
        it.drop_subscriber();
        (0..2).for_each(|_| it.send(Place::Pool));
    };
    model(&[Every], publish, |mut it| {
        if it.recv(LOAN_PIN).is_some() {
            assert_eq!(it.recv(LOAN_PIN), None);
        }
    });
}

#[test]
fn an_owned_message_outlives_its_subscriber() {
    let publish = |it: &mut Publisher| {
        for _ in 0..3 {
            it.send(Place::Pool);
            it.forget_departed();
        }
    };
    model(&[Every], publish, |mut it| {
        assert_eq!(it.recv(LOAN_PIN + 1), Some(1));
        it.leave();
        it.read_pool(0, 1);
        it.unpin(LOAN_PIN + 1);
    });
}
