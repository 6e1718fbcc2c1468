//! Paths, abstract names, and waiting for a publisher to appear.

use std::os::unix::fs::PermissionsExt;
use std::pin::pin;
use std::time::{Duration, Instant};
use std::{fs, thread};

use ipc_transport_shm_broadcast::Delivery::Every;
use ipc_transport_shm_broadcast::{AsyncSubscriber, Error, Limits, Options};
use tokio::time::timeout;

use crate::event_loops::run;
use crate::harness::Outcome;
use crate::pattern;
use crate::rig::{LONG, PATIENCE, Place, SHORT, assert_closed, bound, next, send};

crate::harness::tests![
    the_address_is_guarded_and_freed,
    an_abstract_name_works_or_is_unsupported,
    a_subscriber_waits_for_its_publisher_until_the_timeout,
    a_task_waits_for_its_publisher,
];

const MOMENT: Duration = Duration::from_millis(10);

fn the_address_is_guarded_and_freed() -> Outcome {
    let (place, publisher) = bound(Limits::default())?;
    assert_eq!(fs::metadata(&place.path)?.permissions().mode() & 0o777, 0o600);
    assert!(matches!(place.publish(Limits::default()), Err(Error::AddrInUse { .. })));
    drop(publisher);
    assert_eq!(fs::read_dir(place.path.parent().unwrap())?.count(), 0);
    assert!(matches!(place.subscribe(Every), Err(Error::NoListener { .. })));
    Ok(())
}

fn an_abstract_name_works_or_is_unsupported() -> Outcome {
    for prefix in ['@', '\0'] {
        let mut place = Place::new()?;
        // The temporary folder makes the name unique.
        place.path = format!("{prefix}{}", place.path.display()).into();
        place.options = Options::default().at_is_abstract(prefix == '@');
        if !cfg!(all(target_os = "linux", not(ipc_portable))) {
            assert!(matches!(place.publish(Limits::default()), Err(Error::Unsupported { .. })));
            assert!(matches!(place.subscribe(Every), Err(Error::Unsupported { .. })));
            continue;
        }
        let mut publisher = place.publish(Limits::default())?;
        assert!(matches!(place.publish(Limits::default()), Err(Error::AddrInUse { .. })));
        let mut recorder = place.subscribe(Every)?;
        send(&mut publisher, 0..1, LONG)?;
        drop(publisher);
        assert_eq!(next(&mut recorder)?, 0);
        assert_closed(recorder.recv());
        assert!(matches!(place.subscribe(Every), Err(Error::NoListener { .. })));
    }
    Ok(())
}

fn patient(limit: Duration) -> Options {
    Options::default().wait_for_listener(true).connect_timeout(limit)
}

fn a_subscriber_waits_for_its_publisher_until_the_timeout() -> Outcome {
    let (mut place, start) = (Place::new()?, Instant::now());
    place.options = patient(MOMENT);
    assert!(matches!(place.subscribe(Every), Err(Error::NoListener { .. })));
    assert!(start.elapsed() >= MOMENT);
    place.options = patient(PATIENCE);
    thread::scope(|scope| {
        let early = scope.spawn(|| next(&mut place.subscribe(Every)?));
        let mut publisher = place.publish(Limits::default())?;
        publisher.wait_for_subscribers(1, PATIENCE)?;
        send(&mut publisher, 7..8, SHORT)?;
        assert_eq!(early.join().unwrap()?, 7);
        Ok(())
    })
}

fn a_task_waits_for_its_publisher() -> Outcome {
    run(async {
        let (place, options) = (Place::new()?, patient(PATIENCE));
        let mut connecting = pin!(AsyncSubscriber::connect(&place.path, Every, &options));
        assert!(timeout(MOMENT, &mut connecting).await.is_err());
        let mut publisher = place.publish(Limits::default())?;
        let mut recorder = connecting.await?;
        send(&mut publisher, 7..8, SHORT)?;
        assert_eq!(pattern::number(recorder.recv().await?), 7);
        Ok(())
    })
}
