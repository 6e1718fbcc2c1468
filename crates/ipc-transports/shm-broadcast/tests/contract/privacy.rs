//! What each side can see of the other's memory, keep of it, and do to it.

#![allow(unsafe_code)]

use std::fs::{self, File, Permissions};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, PermissionsExt, chroot};
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::{env, io, thread};

use ipc_core::{AddressKind, Info};
use ipc_link::rendezvous;
use ipc_transport_shm_broadcast::Delivery::Every;
use ipc_transport_shm_broadcast::{
    AsyncSubscriber, Deadline, Error, Limits, Options, Publisher, Topic,
};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::process::geteuid;

use crate::event_loops::run;
use crate::fork::in_child;
use crate::harness::Outcome;
use crate::pattern;
use crate::rig::{LONG, PATIENCE, Place, SHORT, Stall, bound, next, send};

crate::harness::tests![
    another_users_messages_are_copied_unless_it_is_trusted,
    another_user_cannot_add_memory_to_the_publisher,
    without_proc_only_trusted_subscribers_are_admitted,
    bytes_that_were_not_sent_cannot_be_read,
    owned_messages_do_not_keep_the_pool,
    a_topic_goes_on_without_a_publisher_that_garbles,
];

pub const NOBODY: u32 = 65_534;

fn succeeded(status: i32) -> Outcome {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error().into()) }
}

/// Gives up root for good, if this process has it.
pub fn become_nobody() -> Outcome {
    // SAFETY: the call has no preconditions.
    if geteuid().is_root() { succeeded(unsafe { libc::setuid(NOBODY) }) } else { Ok(()) }
}

pub fn as_nobody<T>(body: impl FnOnce() -> T) -> Outcome<T> {
    // SAFETY: the call has no preconditions.
    let switch = |user| succeeded(unsafe { libc::seteuid(user) });
    switch(NOBODY)?;
    let answer = body();
    switch(0).map(|()| answer)
}

pub fn in_child_of_root(test: impl FnOnce() -> Outcome) -> Outcome {
    if !geteuid().is_root() {
        println!("skipped: only root can play two users");
        return Ok(());
    }
    in_child((), |()| test())
}

fn open_to_all(place: &Place) -> io::Result<()> {
    let paths = [&place.path, place.path.parent().unwrap()];
    paths.iter().try_for_each(|path| fs::set_permissions(path, Permissions::from_mode(0o777)))
}

/// The addresses at which this process has a publisher's memory mapped.
pub fn pools() -> Outcome<Vec<Range<usize>>> {
    let maps = fs::read_to_string("/proc/self/maps")?;
    let ranges = maps.lines().filter(|line| line.contains("memfd:ipc-broadcast")).map(|line| {
        let mut ends = line.split(['-', ' ']).map(|it| usize::from_str_radix(it, 16).unwrap());
        ends.next().unwrap()..ends.next().unwrap()
    });
    Ok(ranges.collect())
}

fn is_in_pool(message: &[u8]) -> Outcome<bool> {
    pattern::number(message);
    Ok(pools()?.iter().any(|pool| pool.contains(&message.as_ptr().addr())))
}

/// Asks for the publisher's memory and a page, as a subscriber does.
fn descriptors_from(place: &Place, publisher: &mut Publisher) -> Outcome<[File; 2]> {
    let info = Info::new("shm_broadcast", "", AddressKind::Path);
    let options = Options::default().connect_timeout(PATIENCE);
    thread::scope(|scope| {
        let (layout, path) = (2u128.to_le_bytes(), place.path.as_os_str());
        let joining = scope
            .spawn(move || rendezvous::connect_with(&info, path, &options, || Ok((layout, Ok))));
        publisher.wait_for_subscribers(1, PATIENCE)?;
        let mut session = joining.join().unwrap()?;
        Ok([session.take_handle()?.into(), session.take_handle()?.into()])
    })
}

fn another_users_messages_are_copied_unless_it_is_trusted() -> Outcome {
    in_child_of_root(|| {
        let (mut place, mut publisher) = as_nobody(|| bound(Limits::default()))??;
        for trusts in [false, true] {
            place.options = Options::default().trust_peer(trusts);
            run(async {
                let mut blocking = place.subscribe(Every)?;
                let mut task = AsyncSubscriber::connect(&place.path, Every, &place.options).await?;
                send(&mut publisher, 0..2, LONG)?;
                assert_eq!(is_in_pool(blocking.recv()?)?, trusts);
                assert_eq!(is_in_pool(&blocking.recv_owned()?)?, trusts);
                assert_eq!(is_in_pool(task.recv().await?)?, trusts);
                assert_eq!(is_in_pool(&task.recv_owned().await?)?, trusts);
                Ok(())
            })?;
        }
        Ok(())
    })
}

fn another_user_cannot_add_memory_to_the_publisher() -> Outcome {
    in_child_of_root(|| {
        let (place, mut publisher) = bound(Limits::default())?;
        let files = descriptors_from(&place, &mut publisher)?;
        as_nobody(|| {
            for file in &files {
                for flags in [FallocateFlags::empty(), FallocateFlags::KEEP_SIZE] {
                    assert!(fallocate(file, flags, 0, 200 << 20).is_err());
                }
                assert!(file.set_len(200 << 20).is_err() && file.set_len(0).is_err());
            }
            let path = format!("/proc/self/fd/{}", files[0].as_raw_fd());
            assert!(fs::metadata(&path).is_ok());
            assert!(File::options().write(true).open(path).is_err());
            assert!(files[0].set_permissions(Permissions::from_mode(0o777)).is_err());
        })
    })
}

fn without_proc_only_trusted_subscribers_are_admitted() -> Outcome {
    let mut place = Place::new()?;
    in_child_of_root(|| {
        chroot(place.path.parent().unwrap())?;
        env::set_current_dir("/")?;
        fs::create_dir_all(env::temp_dir())?;
        place.path = PathBuf::from("/test.sock");
        let mut publisher = place.publish(Limits::default())?;
        open_to_all(&place)?;
        // The housekeeper changes its user with the rest of the process, so it must answer later.
        let (mut ours, stall) = (place.subscribe(Every)?, Stall::begin()?);
        let refusal = as_nobody(|| place.subscribe(Every))?;
        drop(stall);
        send(&mut publisher, 0..1, LONG)?;
        assert_eq!(next(&mut ours)?, 0);
        let refusal = refusal.and_then(|mut it| next(&mut it)).unwrap_err();
        assert!(matches!(refusal, Error::PermissionDenied { .. }), "{refusal}");
        assert!(refusal.to_string().contains("mount /proc"), "{refusal}");
        Ok(())
    })
}

fn bytes_that_were_not_sent_cannot_be_read() -> Outcome {
    const SECRET: u8 = 0xa5;
    let (place, mut publisher) = bound(Limits::default())?;
    let [memory, _] = descriptors_from(&place, &mut publisher)?;
    let endings: [fn() -> Option<usize>; 4] =
        [|| None, || Some(1), || Some(usize::MAX), || panic::resume_unwind(Box::new(()))];
    for (capacity, ending) in [SHORT, LONG].into_iter().flat_map(|len| endings.map(|it| (len, it)))
    {
        let fill = |bytes: &mut [u8]| {
            bytes[1..].fill(SECRET);
            ending()
        };
        let abandon = || publisher.send_up_to_by(capacity, Deadline::NOW, fill);
        let _ = panic::catch_unwind(AssertUnwindSafe(abandon));
        publisher.send(b"next")?;
        let mut all = vec![0; publisher.memory_size()];
        memory.read_exact_at(&mut all, 0)?;
        assert!(all.windows(4).any(|bytes| bytes == b"next"));
        assert!(!all.windows(2).any(|bytes| bytes == [SECRET; 2]));
    }
    Ok(())
}

fn a_topic_goes_on_without_a_publisher_that_garbles() -> Outcome {
    let (place, before) = (Place::new()?, pools()?);
    let topic = Topic::open(&place.path, &place.options)?;
    let (mut recorder, mut garbler) = (topic.subscriber(Every)?, topic.publisher()?);
    let id = garbler.id().0.to_ne_bytes();
    let writable = garbler.reserve(1000)?.as_ptr().addr();
    let pool =
        pools()?.into_iter().find(|it| it.contains(&writable) && !before.contains(it)).unwrap();
    send(&mut garbler, 0..1, 1000)?;
    // SAFETY: these are the id in the header and the offset in the first message's slot, and nothing
    // else uses them now.
    unsafe {
        assert_eq!(*((pool.start + 392) as *const [u8; 8]), id);
        *((pool.start + 4096 + 128 + 16) as *mut u64) = 1 << 40;
    }
    assert!(matches!(next(&mut recorder), Err(Error::Protocol { .. })));
    send(&mut topic.publisher()?, 1..2, SHORT)?;
    assert_eq!(next(&mut recorder)?, 1);
    Ok(())
}

fn owned_messages_do_not_keep_the_pool() -> Outcome {
    let count_open = || fs::read_dir("/proc/self/fd").map(Iterator::count);
    let before = (pools()?, count_open()?);
    let (place, mut publisher) = bound(Limits::default())?;
    let mut recorder = place.subscribe(Every)?;
    let mut kept = Vec::new();
    // The pool grows, so the messages lie in more than one mapping.
    for (number, len) in (0..).zip([LONG, 1000, 16 << 20, 16 << 10]) {
        send(&mut publisher, number..number + 1, len)?;
        kept.push(recorder.recv_owned()?);
    }
    kept.remove(2);
    assert!(is_in_pool(&kept[2])?);
    drop(recorder);
    assert_eq!(publisher.subscribers()?, []);
    send(&mut publisher, 4..8, 16 << 20)?;
    drop(publisher);
    assert_eq!((pools()?, count_open()?), before);
    assert_eq!(Vec::from_iter(kept.iter().map(|it| pattern::number(it))), [0, 1, 3]);
    Ok(())
}
