//! A burst's memory goes back. These wait for the housekeeper's timer, which no event tells of.

use std::thread;
use std::time::Duration;

use ipc_transport_shm_broadcast::Delivery::{Every, Latest};
use ipc_transport_shm_broadcast::{Deadline, Publisher, Topic};

use crate::harness::Outcome;
use crate::pattern;
use crate::rig::{LONG, PATIENCE, Place, next, send};

crate::harness::tests![an_idle_publisher_shrinks_and_loses_nothing, a_busy_publisher_shrinks];

const FRAME: usize = 8 << 20;

fn has_shrunk(publisher: &Publisher) -> bool {
    publisher.memory_size() < FRAME / 4
}

fn an_idle_publisher_shrinks_and_loses_nothing() -> Outcome {
    let place = Place::new()?;
    let topic = Topic::open(&place.path, &place.options)?.retain(1);
    let mut publisher = topic.publisher()?;
    let [mut lagging, mut asleep] = [topic.subscriber(Every)?, topic.subscriber(Every)?];
    let mut viewer = topic.subscriber(Latest)?;
    send(&mut publisher, 0..3, FRAME)?;
    send(&mut publisher, 3..6, LONG)?;
    (0..3).try_for_each(|_| next(&mut lagging).map(drop))?;
    let kept = lagging.recv_owned()?;
    let asleep = thread::spawn(move || (0..7).all(|number| next(&mut asleep).unwrap() == number));
    let deadline = Deadline::after(PATIENCE);
    while !has_shrunk(&publisher) {
        assert!(!deadline.has_passed());
        thread::sleep(Duration::from_millis(10));
    }
    assert_eq!((next(&mut topic.subscriber(Every)?)?, next(&mut viewer)?), (5, 5));
    send(&mut publisher, 6..7, LONG)?;
    (4..7).for_each(|number| assert_eq!(next(&mut lagging).unwrap(), number));
    assert!(asleep.join().unwrap() && pattern::number(&kept) == 3);
    #[cfg(all(target_os = "linux", not(ipc_portable)))]
    assert!(crate::privacy::pools()?.iter().all(|pool| pool.len() < FRAME));
    Ok(())
}

fn a_busy_publisher_shrinks() -> Outcome {
    let place = Place::new()?;
    let topic = Topic::open(&place.path, &place.options)?;
    let (mut publisher, mut recorder) = (topic.publisher()?, topic.subscriber(Every)?);
    send(&mut publisher, 0..1, FRAME)?;
    let (deadline, mut number) = (Deadline::after(PATIENCE), 0);
    while !has_shrunk(&publisher) {
        send(&mut publisher, number + 1..number + 2, LONG)?;
        assert_eq!(next(&mut recorder)?, number);
        assert!(!deadline.has_passed());
        number += 1;
    }
    assert_eq!(next(&mut recorder)?, number);
    Ok(())
}
