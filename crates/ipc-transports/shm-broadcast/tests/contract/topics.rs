//! Any number of publishers and subscribers, in any order.

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Child;
use std::sync::{Barrier, mpsc};
use std::time::Duration;
use std::{fs, thread};

use ipc_transport_shm_broadcast::Delivery::{Every, Latest, Recent};
use ipc_transport_shm_broadcast::{
    Deadline, Error, Event, Limits, MessageType, Options, Subscriber, Topic, Wait, WaitSet, inspect,
};
use rustix::process::{Pid, Signal, kill_process};

use crate::deaths::{start, stay, stop, wait_for_line};
use crate::event_loops::run;
use crate::harness::Outcome;
use crate::pattern;
use crate::rig::{LONG, PATIENCE, Place, SHORT, assert_cut_off, next, send, send_by};

crate::harness::tests![
    members_that_start_together_meet_once,
    a_publisher_that_sends_one_line_and_exits_is_heard,
    a_restarted_publisher_is_heard_after_its_last_messages,
    a_busy_publisher_starves_no_other,
    a_late_subscriber_gets_the_retained_and_then_the_rest,
    a_blocked_publisher_retains_and_says_who_holds_it_up,
    a_stopped_publisher_keeps_nobody_from_joining,
    a_member_of_another_type_is_refused_with_both,
    strays_are_ignored_and_the_dead_are_cleared_away,
    limits_and_wrong_paths_are_named,
    a_dropped_subscriber_is_told_and_goes_on,
    a_wait_set_hears_publishers_come_and_go,
    tasks_hear_publishers_come_and_go,
];

/// Plays the role that `arguments` name, if they name one.
pub fn play(arguments: &[String]) -> Option<Outcome> {
    let [role, path] = arguments else { return None };
    let publish = |then: fn(&mut _) -> Outcome| {
        let mut publisher = Topic::open(path, &Options::default())?.of::<u8>().publisher()?;
        send(&mut publisher, 0..2, LONG)?;
        then(&mut publisher)
    };
    match role.as_str() {
        "exiting-publisher" => Some(publish(|_| std::process::exit(0))),
        "staying-publisher" => Some(publish(|publisher| {
            println!();
            std::io::stdin().read_line(&mut String::new())?;
            send(publisher, 2..4, SHORT)?;
            stay();
            Ok(())
        })),
        _ => None,
    }
}

fn topic(wait: Wait) -> Outcome<(Place, Topic)> {
    let place = Place::new()?;
    let topic = Topic::open(&place.path, &Options::default().wait(wait))?;
    Ok((place, topic))
}

fn staying_publisher(place: &Place) -> Outcome<Child> {
    let mut child = start("staying-publisher", place)?;
    wait_for_line(&mut child).map(|()| child)
}

fn kill(mut child: Child) -> Outcome {
    Ok(child.kill().and_then(|()| child.wait()).map(drop)?)
}

fn files(folder: &Path) -> Outcome<usize> {
    Ok(fs::read_dir(folder)?.count())
}

#[track_caller]
fn expect(subscriber: &mut Subscriber, numbers: impl IntoIterator<Item = u64>) {
    for number in numbers {
        assert_eq!(next(subscriber).unwrap(), number);
    }
    assert_eq!(subscriber.try_recv().unwrap(), None);
}

fn members_that_start_together_meet_once() -> Outcome {
    const COUNT: u64 = 40;
    for &wait in Wait::ALL.iter().cycle().take(30) {
        let (place, topic) = topic(wait)?;
        let (topic, line) = (topic.retain(COUNT as usize), Barrier::new(6));
        let publish = || {
            line.wait();
            let mut publisher = topic.publisher().unwrap();
            for number in 0..COUNT {
                send_by(&mut publisher, number, pattern::mixed_len(number), Deadline::NEVER)
                    .unwrap();
            }
            line.wait();
        };
        let subscribe = || {
            line.wait();
            let (mut subscriber, mut counts) = (topic.subscriber(Every).unwrap(), HashMap::new());
            for _ in 0..3 * COUNT {
                let number = next(&mut subscriber).unwrap();
                let count = counts.entry(subscriber.origin().unwrap().id).or_insert(0);
                assert_eq!(std::mem::replace(count, number + 1), number);
            }
            assert_eq!((counts.len(), subscriber.try_recv().unwrap()), (3, None));
            line.wait();
        };
        thread::scope(|scope| {
            (0..3).for_each(|_| _ = (scope.spawn(publish), scope.spawn(subscribe)))
        });
        assert_eq!(files(&place.path)?, 0);
    }
    Ok(())
}

fn a_publisher_that_sends_one_line_and_exits_is_heard() -> Outcome {
    let (place, topic) = topic(Wait::Adaptive)?;
    let mut subscribers = [topic.subscriber(Every)?, topic.subscriber(Recent(2))?];
    let mut child = start("exiting-publisher", &place)?;
    assert!(child.wait()?.success());
    let count = if cfg!(target_os = "linux") { 100 } else { 10 };
    for number in 2..count {
        send(&mut topic.publisher()?, number..number + 1, SHORT)?;
    }
    for subscriber in &mut subscribers {
        assert_eq!(subscriber.try_recv()?.map(pattern::number), Some(0));
        let pid = cfg!(all(target_os = "linux", not(ipc_portable))).then_some(child.id());
        assert_eq!(subscriber.origin().map(|it| it.pid), Some(pid));
        (1..count).for_each(|it| {
            assert_eq!(subscriber.try_recv().unwrap().map(pattern::number), Some(it))
        });
        assert_eq!((subscriber.missed(), subscriber.try_recv()?), (0, None));
        assert_eq!(subscriber.publishers(), []);
    }
    Ok(())
}

fn a_restarted_publisher_is_heard_after_its_last_messages() -> Outcome {
    for &wait in Wait::ALL {
        let (place, topic) = topic(wait)?;
        let (mut recorder, mut viewer) = (topic.subscriber(Every)?, topic.subscriber(Latest)?);
        let first = staying_publisher(&place)?;
        assert_eq!(next(&mut recorder)?, 0);
        kill(first)?;
        let mut second = topic.publisher()?;
        send(&mut second, 2..100, SHORT)?;
        expect(&mut recorder, 1..100);
        expect(&mut viewer, [1, 99]);
        assert_eq!((viewer.missed(), viewer.origin().map(|it| it.id)), (98, Some(second.id())));
        drop(second);
        let asleep = thread::spawn(move || next(&mut recorder));
        send(&mut topic.publisher()?, 7..8, LONG)?;
        assert_eq!(asleep.join().unwrap()?, 7);
    }
    Ok(())
}

fn a_busy_publisher_starves_no_other() -> Outcome {
    let (_place, topic) = topic(Wait::Adaptive)?;
    let (mut busy, mut recorder) = (topic.publisher()?, topic.subscriber(Every)?);
    send(&mut busy, 0..1000, SHORT)?;
    let (mut quiet, deadline) = (topic.publisher()?, Deadline::after(PATIENCE));
    // The recorder never finds the busy one's backlog empty.
    let mut until_heard = || {
        send(&mut quiet, u64::MAX - 1..u64::MAX, SHORT).unwrap();
        let others = (0..).take_while(|_| {
            assert!(!deadline.has_passed());
            next(&mut recorder).unwrap() < 1000 && send(&mut busy, 0..1, SHORT).is_ok()
        });
        others.count()
    };
    until_heard();
    (0..10).for_each(|_| assert!(until_heard() <= 16));
    Ok(())
}

fn a_late_subscriber_gets_the_retained_and_then_the_rest() -> Outcome {
    for (retain, len) in [(1, LONG), (3, SHORT), (3, LONG), (2500, SHORT)] {
        let (_place, topic) = topic(Wait::Adaptive)?;
        let (mut publisher, sent) = (topic.clone().retain(retain).publisher()?, 3 * retain as u64);
        send(&mut publisher, 0..1, len)?;
        expect(&mut topic.subscriber(Every)?, [0]);
        send(&mut publisher, 1..sent, len)?;
        let (mut recorder, mut viewer) = (topic.subscriber(Every)?, topic.subscriber(Latest)?);
        expect(&mut viewer, [sent - 1]);
        send(&mut publisher, sent..sent + 20, len)?;
        expect(&mut recorder, sent - retain as u64..sent + 20);
        assert_eq!((recorder.missed(), viewer.missed()), (0, 0));
    }
    Ok(())
}

fn a_blocked_publisher_retains_and_says_who_holds_it_up() -> Outcome {
    let (place, topic) = topic(Wait::Block)?;
    let mut publisher = topic.clone().retain(2).limits(Limits::default().backlog(5)).publisher()?;
    let (stuck, id) = (topic.subscriber(Every)?, publisher.id());
    let blocked = thread::spawn(move || {
        (0..8).try_for_each(|number| send_by(&mut publisher, number, LONG, Deadline::NEVER))
    });
    let deadline = Deadline::after(PATIENCE);
    while !topic.status(Duration::ZERO)?.subscribers[0].holds_up {
        assert!(!deadline.has_passed());
    }
    let mut late = topic.subscriber(Recent(9))?;
    expect(&mut late, 3..5);
    let [status] = &inspect(place.path.parent().unwrap(), Duration::from_millis(1))?[..] else {
        panic!("not one topic")
    };
    let culprit = status.subscribers.iter().find(|it| it.delivery == Every).unwrap();
    assert_eq!((culprit.pid, culprit.lag, status.publishers[0].id), (std::process::id(), 5, id));
    let activity = status.publishers[0].activity.clone().unwrap();
    assert_eq!(
        (activity.sent, activity.rate, activity.held_up_by),
        (5, Some(0.0), vec![culprit.id])
    );
    drop(stuck);
    blocked.join().unwrap()?;
    expect(&mut late, 5..8);
    Ok(())
}

fn a_stopped_publisher_keeps_nobody_from_joining() -> Outcome {
    let (place, topic) = topic(Wait::Adaptive)?;
    let mut stopped = staying_publisher(&place)?;
    stop(&stopped)?;
    let (mut recorder, mut other) = (topic.subscriber(Every)?, topic.publisher()?);
    send(&mut other, 9..10, SHORT)?;
    expect(&mut recorder, [9]);
    let publishers = topic.status(Duration::ZERO)?.publishers;
    assert!(publishers.iter().all(|it| it.activity.is_none() == (it.pid == stopped.id())));
    stopped.stdin.as_mut().unwrap().write_all(b"\n")?;
    kill_process(Pid::from_child(&stopped), Signal::CONT)?;
    expect(&mut recorder, 2..4);
    kill(stopped)
}

fn a_member_of_another_type_is_refused_with_both() -> Outcome {
    let (place, untyped) = topic(Wait::Adaptive)?;
    let pose = untyped.clone().message_type(MessageType::new("Pose <v1>", 24, 8));
    let first = pose.subscriber(Every)?;
    for (name, size, align) in [("Twist", 24, 8), ("Pose <v1>", 32, 8), ("Pose <v1>", 24, 4)] {
        let other = untyped.clone().message_type(MessageType::new(name, size, align));
        for refusal in [other.publisher().err(), other.subscriber(Latest).err()] {
            let (refusal, ours) =
                (refusal.unwrap().to_string(), MessageType::new(name, size, align));
            assert!(refusal.contains("Pose <v1> (24 bytes, aligned to 8)"), "{refusal}");
            assert!(refusal.contains(&ours.to_string()), "{refusal}");
        }
    }
    let others = (pose.publisher()?, untyped.publisher()?, untyped.subscriber(Every)?);
    assert_eq!(untyped.status(Duration::ZERO)?.message_type.unwrap().size, 24);
    drop((first, others));
    kill(staying_publisher(&place)?)?;
    Ok(pose.publisher().map(drop)?)
}

fn strays_are_ignored_and_the_dead_are_cleared_away() -> Outcome {
    let (place, (report, reports)) = (Place::new()?, mpsc::channel());
    let options = Options::default().on_refusal(move |why| drop(report.send(why.to_string())));
    let topic = Topic::open(&place.path, &options)?;
    let mut recorder = topic.subscriber(Every)?;
    let door = fs::read_dir(&place.path)?.next().unwrap()?.path();
    let (_silent, mut garbler) = (UnixStream::connect(&door)?, UnixStream::connect(&door)?);
    garbler.write_all(b"GET /")?;
    for stray in ["notes.txt", "pub-1-00000000000a.sock", "sub-1-00000000000b-every.sock"] {
        fs::write(place.path.join(stray), "mine")?;
    }
    fs::create_dir(place.path.join("below"))?;
    drop(std::os::unix::net::UnixListener::bind(place.path.join("other.sock"))?);
    kill(staying_publisher(&place)?)?;
    assert_eq!((topic.status(Duration::ZERO)?.publishers.len(), files(&place.path)?), (0, 8));
    expect(&mut recorder, 0..2);
    assert!(reports.try_recv()?.contains("GET /"));
    // No process has this id.
    for ending in ["sock.lock", "type"] {
        fs::write(place.path.join(format!("pub-{}-00000000000c.{ending}", i32::MAX)), "")?;
    }
    drop((recorder, topic.subscriber(Latest)?));
    assert_eq!(files(&place.path)?, 5);
    Ok(())
}

fn limits_and_wrong_paths_are_named() -> Outcome {
    let (place, topic) = topic(Wait::Adaptive)?;
    let topic = topic.limits(Limits::default().max_subscribers(1));
    let names = |error: Option<Error>, text: &str| {
        assert!(error.as_ref().is_some_and(|it| it.to_string().contains(text)), "{error:?}");
    };
    let (publisher, _first) = (topic.publisher()?, topic.subscriber(Every)?);
    names(topic.subscriber(Every).and_then(|mut it| next(&mut it)).err(), "max_subscribers");
    drop(publisher);
    let _second = topic.subscriber(Every)?;
    names(topic.publisher().err(), "max_subscribers");
    names(topic.clone().retain(usize::MAX).publisher().err(), "choose up to");
    let long = MessageType::new("x".repeat(1000), 1, 1);
    names(topic.clone().message_type(long).subscriber(Every).err(), "900 bytes");
    assert_eq!(files(&place.path)?, 2);
    fs::write(place.path.join("file"), "")?;
    for path in ["file", "file/below"] {
        names(Topic::open(place.path.join(path), &place.options).err(), "a file is in the way");
    }
    names(Topic::open("", &place.options).err(), "not a folder's path");
    names(inspect(place.path.join("missing"), Duration::ZERO).err(), "does not exist");
    if cfg!(all(target_os = "linux", not(ipc_portable))) {
        let deep = Topic::open(place.path.join("a long name/".repeat(20)), &place.options)?;
        let mut recorder = deep.subscriber(Every)?;
        send(&mut deep.publisher()?, 0..1, SHORT)?;
        expect(&mut recorder, [0]);
    }
    Ok(())
}

fn a_dropped_subscriber_is_told_and_goes_on() -> Outcome {
    let (_place, topic) = topic(Wait::Adaptive)?;
    let (mut recorder, mut strict) = (topic.subscriber(Every)?, topic.publisher()?);
    let id = strict.subscribers()?[0].id;
    assert!(strict.disconnect(id));
    assert_cut_off(next(&mut recorder));
    send(&mut strict, 0..1, SHORT)?;
    send(&mut topic.publisher()?, 1..2, SHORT)?;
    expect(&mut recorder, [1]);
    assert!(recorder.was_dropped());
    Ok(())
}

fn a_wait_set_hears_publishers_come_and_go() -> Outcome {
    for &wait in Wait::ALL {
        let (_place, topic) = topic(wait)?;
        let mut set = WaitSet::new(&Options::default().wait(wait))?;
        let key = set.insert(topic.subscriber(Every)?)?;
        let (heard, hears) = mpsc::channel();
        let publishers = thread::spawn(move || {
            let mut steady = topic.publisher().unwrap();
            for number in (0..60).step_by(2) {
                send(&mut topic.publisher().unwrap(), number..number + 1, LONG).unwrap();
                hears.recv().unwrap();
                send(&mut steady, number + 1..number + 2, SHORT).unwrap();
                hears.recv().unwrap();
            }
        });
        let mut number = 0;
        while number < 60 {
            assert!(matches!(set.wait_timeout(PATIENCE)?, Event::Ready(ready) if ready == key));
            if let Some(message) = set[key].try_recv()? {
                assert_eq!(pattern::number(message), number);
                heard.send(())?;
                number += 1;
            }
        }
        publishers.join().unwrap();
    }
    Ok(())
}

fn tasks_hear_publishers_come_and_go() -> Outcome {
    Wait::ALL.iter().try_for_each(|&wait| {
        run(async {
            let (_place, topic) = topic(wait)?;
            let topic = topic.limits(Limits::default().backlog(2));
            let mut recorder = topic.async_subscriber(Every).await?;
            let receiver = tokio::spawn(async move {
                for number in 0..50 {
                    assert_eq!(recorder.recv().await.map(pattern::number).unwrap(), number);
                }
            });
            for first in (0..50).step_by(10) {
                let mut publisher = topic.async_publisher()?;
                for number in first..first + 10 {
                    publisher.send_with(LONG, |bytes| pattern::fill(bytes, number)).await?;
                }
            }
            Ok(receiver.await?)
        })
    })
}
