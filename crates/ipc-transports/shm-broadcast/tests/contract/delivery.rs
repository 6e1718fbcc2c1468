//! What each kind of subscriber gets, and what it costs the publisher.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::thread;
use std::time::Duration;

use ipc_transport_shm_broadcast::Delivery::{Every, Latest, Recent};
use ipc_transport_shm_broadcast::typed::{Json, Typed};
use ipc_transport_shm_broadcast::{Deadline, Error, Limits, Options, Subscriber, Wait};

use crate::harness::Outcome;
use crate::pattern;
use crate::rig::{LONG, PATIENCE, Place, SHORT, assert_closed, bound, next, send, send_by};

crate::harness::tests![
    every_length_arrives_whole_and_aligned,
    both_kinds_keep_their_promise_in_every_wait_mode,
    the_publisher_waits_for_a_whole_backlog_of_messages,
    the_publisher_waits_for_a_whole_backlog_of_bytes,
    a_viewer_that_keeps_a_message_holds_nobody_up,
    owned_messages_outlive_both_sides,
    memory_does_not_multiply_with_subscribers,
    a_frame_that_all_have_finished_with_is_reused_at_once,
    recent_drops_only_its_own_oldest,
    recent_keeps_no_more_than_the_backlogs_bytes,
    an_oversized_message_harms_nobody,
    an_abandoned_send_delivers_nothing_and_leaks_nothing,
    a_timeout_loses_nothing,
    typed_messages_reach_everybody,
];

fn every_length_arrives_whole_and_aligned() -> Outcome {
    let (place, mut publisher) = bound(Limits::default())?;
    let (mut lent, mut copied) = (place.subscribe(Every)?, place.subscribe(Latest)?);
    let mut buffer = Vec::new();
    for len in (0..300).chain([4095, 4096, 65_537, 3 << 20]) {
        let message = ipc_core::payload::request(len as u64, len);
        if len % 3 == 0 {
            publisher.send_with(len, |bytes| {
                assert_eq!(bytes.as_ptr().addr() % 8, 0);
                bytes.copy_from_slice(&message);
            })?;
        } else {
            publisher.send(&message)?;
        }
        let received = lent.try_recv()?.ok_or("no message")?;
        assert!(received == message && received.as_ptr().addr() % 8 == 0, "{len} bytes");
        copied.recv_into(&mut buffer)?;
        assert!(buffer == message, "{len} bytes");
    }
    assert_eq!((lent.missed(), copied.missed()), (0, 0));
    Ok(())
}

fn both_kinds_keep_their_promise_in_every_wait_mode() -> Outcome {
    const COUNT: u64 = 3000;
    let follow = |mut subscriber: Subscriber| {
        let mut received = 0;
        while received + subscriber.missed() < COUNT {
            assert_eq!(next(&mut subscriber).unwrap(), received + subscriber.missed());
            received += 1;
        }
        assert_closed(next(&mut subscriber));
        received
    };
    for (ours, theirs) in Wait::ALL.iter().flat_map(|a| Wait::ALL.iter().map(move |b| (*a, *b))) {
        let mut place = Place::new()?;
        place.options = Options::default().wait(ours);
        let mut publisher = place.publish(Limits::default().backlog(100).backlog_bytes(LONG))?;
        place.options = Options::default().wait(theirs);
        let [recorder, viewer] = [place.subscribe(Every)?, place.subscribe(Latest)?]
            .map(|it| thread::spawn(move || follow(it)));
        for number in 0..COUNT {
            send_by(&mut publisher, number, pattern::mixed_len(number), Deadline::after(PATIENCE))?;
        }
        drop(publisher);
        assert_eq!(recorder.join().unwrap(), COUNT);
        assert!(viewer.join().unwrap() > 0);
    }
    Ok(())
}

/// The third message of `len` bytes must fill the backlog.
fn waits_after_three(limits: Limits, len: usize) -> Outcome {
    let (place, mut publisher) = bound(limits)?;
    let (mut quick, mut slow) = (place.subscribe(Every)?, place.subscribe(Every)?);
    send(&mut publisher, 0..3, len)?;
    for number in 0..20 {
        assert_eq!(next(&mut quick)?, number);
        assert!(!publisher.try_send(b"never delivered")?);
        assert_eq!(next(&mut slow)?, number);
        send(&mut publisher, number + 3..number + 4, len)?;
    }
    let outcome = publisher.send_timeout(b"never delivered", Duration::from_millis(5));
    assert!(matches!(outcome, Err(Error::TimedOut { .. })), "{outcome:?}");
    Ok(())
}

fn the_publisher_waits_for_a_whole_backlog_of_messages() -> Outcome {
    waits_after_three(Limits::default().backlog(3), SHORT)?;
    waits_after_three(Limits::default().backlog(3), LONG)
}

fn the_publisher_waits_for_a_whole_backlog_of_bytes() -> Outcome {
    waits_after_three(Limits::default().backlog_bytes(3 * LONG), LONG)
}

fn a_viewer_that_keeps_a_message_holds_nobody_up() -> Outcome {
    for len in [SHORT, LONG] {
        let (place, mut publisher) = bound(Limits::default().backlog(4))?;
        let (mut viewer, mut idle) = (place.subscribe(Latest)?, place.subscribe(Latest)?);
        send(&mut publisher, 0..1, len)?;
        let kept = viewer.recv()?;
        send(&mut publisher, 1..500, len)?;
        assert_eq!(pattern::number(kept), 0);
        assert!(publisher.memory_size() < 4 * LONG, "{}", publisher.memory_size());
        drop(publisher);
        assert_eq!((next(&mut viewer)?, viewer.missed()), (499, 498));
        assert_eq!((next(&mut idle)?, idle.missed()), (499, 499));
        assert_closed(viewer.try_recv());
    }
    Ok(())
}

fn owned_messages_outlive_both_sides() -> Outcome {
    let (place, mut publisher) = bound(Limits::default().backlog(1))?;
    let mut recorder = place.subscribe(Every)?;
    let mut kept = Vec::new();
    for number in 0..7 {
        // The lengths grow, so that the subscriber has to map the memory anew.
        send(&mut publisher, number..number + 1, 20_000 << number)?;
        kept.push(recorder.recv_owned()?);
    }
    assert_eq!(kept.iter().filter(|message| message.is_lent()).count(), 4);
    kept.remove(0);
    send(&mut publisher, 7..8, LONG)?;
    kept.push(recorder.recv_owned()?);
    assert!(kept[6].is_lent());
    drop(recorder);
    assert_eq!(publisher.subscribers()?, []);
    send(&mut publisher, 8..100, LONG)?;
    drop(publisher);
    let numbers = thread::spawn(move || Vec::from_iter(kept.iter().map(|it| pattern::number(it))));
    assert_eq!(numbers.join().unwrap(), [1, 2, 3, 4, 5, 6, 7]);
    Ok(())
}

fn memory_does_not_multiply_with_subscribers() -> Outcome {
    let memory_with = |count| -> Outcome<usize> {
        let (place, mut publisher) = bound(Limits::default())?;
        let kinds = [Every, Latest].into_iter().cycle().take(count);
        let mut all = kinds.map(|kind| place.subscribe(kind)).collect::<Result<Vec<_>, _>>()?;
        for number in 0..20 {
            send(&mut publisher, number..number + 1, 1 << 20)?;
            for subscriber in &mut all {
                assert_eq!(next(subscriber)?, number);
            }
        }
        Ok(publisher.memory_size())
    };
    let alone = memory_with(1)?;
    assert!(alone < 3 << 20, "{alone}");
    assert_eq!(memory_with(12)?, alone);
    Ok(())
}

fn a_frame_that_all_have_finished_with_is_reused_at_once() -> Outcome {
    const FRAME: usize = 1 << 20;
    let (place, mut publisher) = bound(Limits::default())?;
    let (mut recorder, mut viewer) = (place.subscribe(Every)?, place.subscribe(Latest)?);
    for number in 0..3 {
        send(&mut publisher, number..number + 1, FRAME)?;
        for subscriber in [&mut recorder, &mut viewer] {
            assert_eq!(next(subscriber)?, number);
            assert_eq!(subscriber.try_recv()?, None);
        }
    }
    assert!(publisher.memory_size() < 2 * FRAME, "{}", publisher.memory_size());
    // A send that is given up must not spoil the final frame for a viewer that has yet to take it.
    send(&mut publisher, 3..4, FRAME)?;
    assert_eq!((next(&mut recorder)?, recorder.try_recv()?), (3, None));
    publisher.send_up_to_by(FRAME, Deadline::NOW, |bytes| {
        bytes.fill(0);
        None
    })?;
    assert_eq!(next(&mut viewer)?, 3);
    Ok(())
}

fn recent_drops_only_its_own_oldest() -> Outcome {
    for (window, len) in [(1, SHORT), (8, 1000), (1024, SHORT), (5000, SHORT), (3000, 200)] {
        let (place, mut publisher) = bound(Limits::default())?;
        let (mut slow, mut quick) = (place.subscribe(Recent(window))?, place.subscribe(Recent(2))?);
        for round in 1..=2 {
            for number in (round - 1) * 7000..round * 7000 {
                send(&mut publisher, number..number + 1, len)?;
                assert_eq!(next(&mut quick)?, number);
            }
            let kept = round * 7000 - window as u64..round * 7000;
            kept.for_each(|number| assert_eq!(next(&mut slow).unwrap(), number));
            assert_eq!((slow.missed(), quick.missed()), (round * (7000 - window as u64), 0));
            assert_eq!(slow.try_recv()?, None);
        }
        for count in [0, Limits::BACKLOG_CEILING + 1] {
            assert!(place.subscribe(Recent(count)).unwrap_err().to_string().contains("from 1 to"));
        }
    }
    Ok(())
}

fn recent_keeps_no_more_than_the_backlogs_bytes() -> Outcome {
    let (place, mut publisher) = bound(Limits::default().backlog_bytes(5 * LONG))?;
    let mut slow = place.subscribe(Recent(1024))?;
    send(&mut publisher, 0..100, LONG)?;
    assert!(publisher.memory_size() < 9 * LONG, "{}", publisher.memory_size());
    let first = next(&mut slow)?;
    assert!((94..=96).contains(&first) && slow.missed() == first, "{first}");
    (first + 1..100).for_each(|number| assert_eq!(next(&mut slow).unwrap(), number));
    Ok(())
}

fn an_oversized_message_harms_nobody() -> Outcome {
    let mut place = Place::new()?;
    place.options = Options::default().max_message(LONG);
    let mut publisher = place.publish(Limits::default())?;
    let mut roomy = place.subscribe(Every)?;
    place.options = Options::default().max_message(SHORT);
    let mut narrow = place.subscribe(Every)?;
    let size = publisher.memory_size();
    let refused = send(&mut publisher, 9..10, LONG + 1);
    assert!(matches!(refused, Err(Error::TooLarge { limit: LONG, .. })), "{refused:?}");
    assert_eq!(publisher.memory_size(), size);
    send(&mut publisher, 0..1, LONG)?;
    send(&mut publisher, 1..2, SHORT)?;
    assert_eq!((next(&mut roomy)?, next(&mut roomy)?), (0, 1));
    assert!(matches!(narrow.recv(), Err(Error::TooLarge { size: LONG, limit: SHORT, .. })));
    assert_eq!((next(&mut narrow)?, narrow.missed()), (1, 1));
    Ok(())
}

fn an_abandoned_send_delivers_nothing_and_leaks_nothing() -> Outcome {
    let (place, mut publisher) = bound(Limits::default())?;
    let mut recorder = place.subscribe(Every)?;
    for len in [SHORT, LONG].repeat(10) {
        publisher.send_up_to_by(len, Deadline::NOW, |_| None)?;
        assert!(publisher.send_up_to_by(len, Deadline::NOW, |_| Some(len + 1)).is_err());
        let panicking = || publisher.send_with(len, |_| resume_unwind(Box::new(())));
        assert!(catch_unwind(AssertUnwindSafe(panicking)).is_err());
    }
    assert!(publisher.memory_size() < 3 * LONG, "{}", publisher.memory_size());
    publisher.send_up_to_by(LONG, Deadline::NOW, |_| Some(0))?;
    assert_eq!(recorder.recv()?, b"");
    assert_eq!(recorder.try_recv()?, None);
    Ok(())
}

fn a_timeout_loses_nothing() -> Outcome {
    let (place, mut publisher) = bound(Limits::default())?;
    let mut recorder = place.subscribe(Every)?;
    // First before the publisher has answered the subscriber, and then after.
    for number in 0..2 {
        assert_eq!(recorder.try_recv()?, None);
        let outcome = recorder.recv_timeout(Duration::from_millis(5));
        assert!(matches!(outcome, Err(Error::TimedOut { .. })), "{outcome:?}");
        send(&mut publisher, number..number + 1, SHORT)?;
        assert_eq!(next(&mut recorder)?, number);
    }
    Ok(())
}

fn typed_messages_reach_everybody() -> Outcome {
    let (place, publisher) = bound(Limits::default())?;
    let mut publisher = Typed::new(publisher, Json);
    let mut recorder = Typed::new(place.subscribe(Every)?, Json);
    let mut viewer = Typed::new(place.subscribe(Latest)?, Json);
    publisher.send(&("tick", 1))?;
    publisher.send(&("tock", 2))?;
    assert!(matches!(recorder.recv::<bool>(), Err(Error::Codec { .. })));
    assert_eq!(recorder.recv::<(&str, u8)>()?, ("tock", 2));
    assert_eq!(viewer.try_recv::<(&str, u8)>()?, Some(("tock", 2)));
    assert_eq!(viewer.get_mut().missed(), 1);
    Ok(())
}
