//! Topics between users. The process changes its user, and its housekeeper with it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::sync::mpsc;

use ipc_transport_shm_broadcast::Delivery::Every;
use ipc_transport_shm_broadcast::{Error, Options, Topic};

use crate::harness::Outcome;
use crate::privacy::{NOBODY, as_nobody, in_child_of_root};
use crate::rig::{LONG, Place, next, send};

crate::harness::tests![
    a_topic_is_closed_to_other_users,
    a_publisher_calls_on_no_stranger,
    a_group_shares_a_topic_whoever_names_it,
    root_is_a_guest_in_a_users_topic,
];

fn place() -> Outcome<Place> {
    let place = Place::new()?;
    fs::set_permissions(place.path.parent().unwrap(), Permissions::from_mode(0o777))?;
    Ok(place)
}

fn a_topic_is_closed_to_other_users() -> Outcome {
    in_child_of_root(|| {
        let place = place()?;
        let _publisher = Topic::open(&place.path, &place.options)?.publisher()?;
        assert_eq!(fs::metadata(&place.path)?.mode() & 0o7777, 0o700);
        let join = || Topic::open(&place.path, &place.options)?.subscriber(Every);
        for mode in [0o700, 0o777] {
            fs::set_permissions(&place.path, Permissions::from_mode(mode))?;
            assert!(matches!(as_nobody(join)?, Err(Error::PermissionDenied { .. })));
        }
        Ok(())
    })
}

fn a_publisher_calls_on_no_stranger() -> Outcome {
    in_child_of_root(|| {
        let (place, (report, reports)) = (place()?, mpsc::channel());
        let options = Options::default().on_refusal(move |why| drop(report.send(why.to_string())));
        let topic = Topic::open(&place.path, &options)?;
        fs::set_permissions(&place.path, Permissions::from_mode(0o777))?;
        let mut stranger = as_nobody(|| topic.subscriber(Every))??;
        send(&mut topic.publisher()?, 0..1, LONG)?;
        assert!(reports.try_recv()?.contains("another user") && stranger.try_recv()?.is_none());
        Ok(())
    })
}

fn a_group_shares_a_topic_whoever_names_it() -> Outcome {
    in_child_of_root(|| {
        // The process keeps its group when it changes its user.
        let (place, group) = (place()?, rustix::process::getegid().as_raw());
        let mut early = Topic::open(&place.path, &Options::default().group(group))?.publisher()?;
        let topic = Topic::open(&place.path, &place.options)?;
        let mut guest = as_nobody(|| topic.subscriber(Every))??;
        send(&mut early, 0..1, LONG)?;
        assert_eq!(next(&mut guest)?, 0);
        send(&mut topic.publisher()?, 1..2, LONG)?;
        assert_eq!(next(&mut guest)?, 1);
        Ok(())
    })
}

fn root_is_a_guest_in_a_users_topic() -> Outcome {
    in_child_of_root(|| {
        let place = place()?;
        fs::create_dir(&place.path)?;
        chown(&place.path, Some(NOBODY), None)?;
        let topic = Topic::open(&place.path, &place.options)?;
        let (mut roots, mut users) =
            (topic.subscriber(Every)?, as_nobody(|| topic.subscriber(Every))??);
        as_nobody(|| send(&mut topic.publisher()?, 0..1, LONG))??;
        send(&mut topic.publisher()?, 1..2, LONG)?;
        for subscriber in [&mut roots, &mut users] {
            assert_eq!((next(subscriber)?, next(subscriber)?), (0, 1));
        }
        Ok(())
    })
}
