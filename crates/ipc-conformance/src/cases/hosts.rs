//! Limits and odd hosts. Under each, a transport works or gives an error that names the cause.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use ipc_core::AddressKind;

use crate::case::{Case, KB, MB, Needs, case};
use crate::message::Run;
use crate::order::{Order, Refusal};
use crate::peer::Peer;
use crate::rig::{self, Rig};
use crate::sys;
use crate::sys::condition::{self, Condition};
use crate::users::{GROUP, GUEST, OWNER, change_user, peer_as};

pub(super) const CASES: &[Case] = &[
    case!(a_limit_on_file_size_raises_no_signal, [8], Crowded).needs(Needs::Address),
    case!(little_address_space_works_or_is_named, [8], Crowded).needs(Needs::Address),
    case!(a_message_past_the_address_space_is_an_error, [8], Crowded).needs(Needs::Address),
    case!(locked_memory_works_or_is_named, [8], Crowded).needs(Needs::Address),
    case!(a_limit_on_threads_works_or_is_named, [8], Crowded).needs(Needs::Address),
    case!(a_host_without_proc_works_or_is_named, [5], Crowded).needs(Needs::Address),
    case!(any_umask_works_or_is_named, [5, 6], Crowded).needs(Needs::Address),
    case!(any_temporary_folder_works_or_is_named, [5], Crowded),
    case!(an_emptied_temporary_folder_keeps_nobody_out, [5], Crowded).needs(Needs::HostPort),
    case!(a_listener_may_change_its_user, [5], Crowded).needs(Needs::Address),
    case!(another_users_dead_socket_is_named, [5], Crowded).needs(Needs::Path),
];

pub(super) fn impose(rig: &Rig, peer: &mut Peer, condition: &Condition) {
    if !peer.ask::<bool>(Order::Impose(condition.clone())) {
        rig.skip(&format!("needs the right to set {condition:?}"));
    }
}

/// Has two peers do their parts of one step. If it fails, one of them must say `words`.
fn together(steps: [(&mut Peer, Order); 2], words: &str) -> Result<(), Refusal> {
    let mut unexplained = Vec::new();
    for peer in steps.map(|(peer, order)| {
        peer.request(order);
        peer
    }) {
        match peer.answer::<()>() {
            Err(refusal) if refusal.text.contains(words) => return Err(refusal),
            outcome => unexplained.extend(outcome.err()),
        }
    }
    assert!(unexplained.is_empty(), "{unexplained:?} does not say {words:?}");
    Ok(())
}

/// Connects to a peer that listens and sends `run` each way, unless an error says `words`. The
/// `limited` one is asked first: a listener that is short of something keeps its client waiting.
fn talk(
    [listener, client]: &mut [Peer; 2],
    limited: usize,
    address: String,
    run: &Run,
    words: &str,
) -> Result<(), Refusal> {
    let (send, expect) = (|| Order::Send(run.clone()), || Order::Expect(run.clone()));
    let mut meeting = [(&mut *listener, Order::Accept), (&mut *client, Order::Connect(address))];
    meeting.swap(0, limited);
    together(meeting, words)?;
    together([(listener, expect()), (client, send())], words)?;
    together([(client, expect()), (listener, send())], words)
}

/// Puts the listener, and then the client, under `condition`.
fn works_or_says(rig: &Rig, start: impl Fn() -> Peer, condition: Condition, words: &str) {
    for limited in 0..2 {
        let mut peers = [start(), start()];
        impose(rig, &mut peers[limited], &condition);
        peers[0].request(Order::Listen(rig.address()));
        let outcome = peers[0].answer();
        let run = Run::of([4, 300 * KB]);
        if let Err(refusal) =
            outcome.and_then(|address| talk(&mut peers, limited, address, &run, words))
        {
            assert!(refusal.text.contains(words), "{refusal:?} does not say {words:?}");
        }
        peers.iter_mut().for_each(Peer::kill);
    }
}

fn a_limit_on_file_size_raises_no_signal(rig: &Rig) {
    for bytes in [0, 100 * MB as u64] {
        works_or_says(rig, || rig.peer(), Condition::FileSize(bytes), "`ulimit -f`");
    }
}

fn little_address_space_works_or_is_named(rig: &Rig) {
    for spare in [4 * MB, 400 * MB] {
        works_or_says(rig, || rig.peer(), Condition::AddressSpace(spare as u64), "`ulimit -v`");
    }
}

/// The last message of each run is the large one. Its number picks `recv`, `send_with` and
/// `recv_into` in turn.
fn a_message_past_the_address_space_is_an_error(rig: &Rig) {
    let large = 8 * MB;
    let runs = [Run::of([large]), Run::of([4, large]), Run::of([4, 4, 4, large])];
    for (run, limited) in runs.into_iter().zip([0, 1, 0]) {
        let mut peers = [rig.peer(), rig.peer()];
        let address = peers[0].listen(rig.address());
        talk(&mut peers, 1, address, &Run::of([4]), "").unwrap();
        // A thread maps its signal stack as it starts, and Rust aborts if that fails.
        sys::wait_until_asleep(peers[limited].child().id());
        impose(rig, &mut peers[limited], &Condition::AddressSpace(2 * MB as u64));
        peers[0].request(Order::Expect(run.clone()));
        peers[1].request(Order::Send(run));
        if let Err(refusal) = peers[limited].answer::<()>() {
            assert!(refusal.text.contains("`ulimit -v`"), "{refusal:?}");
        }
        peers.iter_mut().for_each(Peer::kill);
    }
}

/// Root may lock any amount, so these are another user.
fn locked_memory_works_or_is_named(rig: &Rig) {
    let condition = Condition::LockedMemory(4 * MB as u64);
    works_or_says(rig, || peer_as(rig, OWNER, GROUP), condition, "`ulimit -l`");
}

fn a_limit_on_threads_works_or_is_named(rig: &Rig) {
    works_or_says(rig, || peer_as(rig, OWNER, GROUP), Condition::NoMoreThreads, "`ulimit -u`");
    if rig.subject().info.address == AddressKind::HostPort {
        // An async client looks a name up on another thread.
        let mut peers = [(); 2].map(|()| peer_as(rig, OWNER, GROUP));
        impose(rig, &mut peers[1], &Condition::NoMoreThreads);
        let bound: SocketAddr = peers[0].listen("localhost:0".into()).parse().unwrap();
        let name = format!("localhost:{}", bound.port());
        if let Err(refusal) = talk(&mut peers, 1, name, &Run::of([4]), "`ulimit -u`") {
            assert_eq!(refusal.kind, "Io");
        }
    }
}

fn a_host_without_proc_works_or_is_named(rig: &Rig) {
    let empty = rig.home.join("empty");
    fs::create_dir(&empty).unwrap();
    // The commands are made first, because this program finds its own path in `/proc`.
    let casts =
        [(); 2].map(|()| rig.cast(None)).map(|(role, awaited)| (role.command(&[]), awaited));
    if !condition::mount_over(&empty, "/proc") {
        rig.skip("needs the right to mount");
    }
    condition::refuse_auxiliary_vector();
    let mut peers = casts.map(|(mut it, awaited)| awaited.meet(Some(it.spawn().unwrap().into())));
    peers[0].request(Order::Listen(rig.address()));
    let outcome = peers[0].answer();
    if let Err(refusal) = outcome.and_then(|at| talk(&mut peers, 1, at, &Run::of([4]), "/proc")) {
        assert!(refusal.text.contains("needs /proc"), "{refusal:?}");
    }
}

/// Root may open any file, so these are another user.
fn any_umask_works_or_is_named(rig: &Rig) {
    for mask in [0o177, 0o377] {
        let mut peers = [(); 2].map(|()| peer_as(rig, OWNER, GROUP));
        peers.iter_mut().for_each(|peer| impose(rig, peer, &Condition::Umask(mask)));
        let address = peers[0].listen(rig.address());
        talk(&mut peers, 1, address, &Run::of([4, 2 * MB]), "").unwrap();
        peers.into_iter().for_each(Peer::finish);
    }
    works_or_says(rig, || peer_as(rig, OWNER, GROUP), Condition::Umask(0o777), "umask");
}

fn any_temporary_folder_works_or_is_named(rig: &Rig) {
    let spawn_with = |folder: &Path| {
        let mut parent = rig.peer_by(|role| {
            let mut command = role.command(&[]);
            command.env(sys::TEMP_VARIABLE, folder).current_dir(env::temp_dir());
            command
        });
        let (role, awaited) = rig.cast(Some(Order::ConnectParent));
        parent.request(Order::StartChild { role: Box::new(role), connected: true });
        parent.answer::<()>()?;
        let mut child = awaited.meet(None);
        parent.tell(Order::Send(Run::of([4])));
        child.ask::<()>(Order::Expect(Run::of([4])));
        child.tell(Order::Leave);
        parent.finish();
        Ok::<_, Refusal>(())
    };
    let odd = env::temp_dir().join(OsStr::from_bytes(b"two words: \xff/"));
    let long = env::temp_dir().join("long/".repeat(100));
    let usable = [Path::new(""), Path::new("relative"), &odd, &long];
    for folder in &usable[..if cfg!(ipc_portable) { 3 } else { 4 }] {
        fs::create_dir_all(env::temp_dir().join(folder)).unwrap();
        spawn_with(folder).unwrap_or_else(|refusal| panic!("with {folder:?}: {refusal:?}"));
    }
    for folder in [&rig::path("missing"), "/dev/null"] {
        if let Err(refusal) = spawn_with(Path::new(folder)) {
            assert!(
                refusal.text.contains("TMPDIR") && refusal.text.contains(folder),
                "{refusal:?}"
            );
        }
    }
}

fn an_emptied_temporary_folder_keeps_nobody_out(rig: &Rig) {
    let mut door = rig.listen(&rig.address()).unwrap();
    for _ in 0..2 {
        fs::remove_dir_all(env::temp_dir()).and_then(|()| fs::create_dir(env::temp_dir())).unwrap();
        let mut peer = rig.peer();
        peer.tell(Order::Connect(door.address()));
        peer.tell(Order::Echo);
        let mut link = door.accept_timeout(crate::role::PATIENCE).unwrap();
        link.ping().unwrap();
        peer.part(link);
    }
    drop(door);
    assert_eq!(fs::read_dir(env::temp_dir()).unwrap().count(), 0);
}

/// Root listens in a folder that only root may write to, and then gives its rights up.
fn a_listener_may_change_its_user(rig: &Rig) {
    let rig = &rig.between_users();
    let folder = rig::path("root/");
    fs::create_dir(&folder).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    let serve = |rig: &Rig| {
        let mut peers = [rig.peer(), rig.peer()];
        let address = peers[0].listen(rig.address().replace(&rig::path(""), &folder));
        change_user(rig, &mut peers[0], OWNER, GROUP);
        let outcome = talk(&mut peers, 1, address, &Run::of([4, 2 * MB]), "`setuid`");
        peers.iter_mut().for_each(Peer::kill);
        outcome
    };
    if let Err(refusal) = serve(rig) {
        let mut exceptions = rig.subject().info.exceptions.iter();
        assert!(exceptions.any(|(_, how)| how.contains("`setuid`")), "undeclared: {refusal:?}");
        // Following the advice in the errors mends it.
        chown(&folder, Some(OWNER), None).unwrap();
        serve(&rig.with(|setup| setup.group = Some(GROUP))).unwrap();
    }
}

fn another_users_dead_socket_is_named(rig: &Rig) {
    // The second user cannot connect to the first socket, and cannot remove the second.
    for group in [None, Some(GROUP)] {
        let mut owner = peer_as(&rig.with(|setup| setup.group = group), OWNER, GROUP);
        let address = owner.listen(rig.address());
        owner.kill();
        let mut second = peer_as(rig, GUEST, GROUP);
        second.request(Order::Listen(address));
        let Refusal { kind, text } = second.answer::<String>().unwrap_err();
        assert_eq!(kind, "PermissionDenied", "{text}");
        for words in [&format!("user {OWNER}"), "remove it", "another path"] {
            assert!(text.contains(words), "{text:?} does not say {words:?}");
        }
        second.finish();
    }
}
