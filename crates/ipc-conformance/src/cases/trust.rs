//! Points 6 and 7: another user is neither trusted nor admitted by accident.

use std::time::Duration;

use crate::case::{Case, KB, MB, Needs, case};
use crate::link::{Link, fails_with};
use crate::message;
use crate::order::Order;
use crate::peer::Peer;
use crate::rig::Rig;
use crate::sys::is_shared;
use crate::users::{GROUP, GUEST, OWNER, change_user, peer_as};

pub(super) const CASES: &[Case] = &[
    case!(another_user_is_lent_nothing_or_refused, [7], Crowded).needs(Needs::AbstractNames).main(),
    case!(halves: another_user_is_lent_nothing_or_refused, [7], Crowded)
        .needs(Needs::AbstractNames),
    case!(a_listener_that_gave_up_root_is_another_user, [7], Crowded).needs(Needs::InPlace),
    #[cfg(not(ipc_portable))]
    case!(a_user_with_no_id_is_unknown, [6], Crowded).needs(Needs::AbstractNames),
];

/// Exchanges messages by each call that lends, and says whether any was lent shared memory.
fn lends_shared_memory(rig: &Rig, mut peer: Peer, mut link: Link) -> bool {
    if rig.halves {
        link = rig.if_offered(link.into_halves());
    }
    peer.tell(Order::Echo);
    let mut shared = false;
    for len in [8, 1000, 100 * KB, MB] {
        for call in 0..3 + u64::from(rig.subject().info.passes_fds) {
            let mut fill = |bytes: &mut [u8]| {
                shared |= is_shared(bytes);
                message::write(call, bytes);
            };
            link.send_with(len, &mut fill).unwrap();
            let mut bytes = Vec::new();
            let mut read = |piece: &[u8]| {
                shared |= is_shared(piece);
                bytes.extend_from_slice(piece);
            };
            match call {
                0 => read(link.recv().unwrap()),
                1 => read(&link.recv_owned().unwrap()),
                2 => _ = link.recv_pieces(&mut |_, piece| read(piece)).unwrap(),
                _ => read(link.recv_with_fds(&mut Vec::new()).unwrap()),
            }
            message::check(call, len, &bytes);
        }
    }
    peer.part(link);
    shared
}

fn another_user_is_lent_nothing_or_refused(rig: &Rig) {
    let rig = rig.with(|setup| setup.group = Some(GROUP));
    for trusts in [false, true] {
        let rig = &rig.with(|setup| setup.trust_peer = trusts);
        let mut door = rig.listen(&rig.address()).unwrap();
        let mut guest = peer_as(rig, GUEST, GROUP);
        guest.request(Order::Connect(door.address()));
        if rig.subject().must_trust() && !trusts {
            let refusal = std::thread::scope(|scope| {
                let answer = scope.spawn(|| guest.answer::<()>().unwrap_err());
                while !answer.is_finished() {
                    fails_with!(door.accept_timeout(Duration::from_millis(5)), TimedOut);
                }
                answer.join().unwrap()
            });
            assert!(
                refusal.kind == "PermissionDenied" && refusal.text.contains("trust_peer"),
                "{refusal:?}"
            );
            continue;
        }
        let link = door.accept().unwrap();
        guest.answer::<()>().unwrap();

        let lends = lends_shared_memory(rig, guest, link);
        assert_eq!(lends, trusts && rig.subject().info.in_place, "with trust_peer({trusts})");
    }
}

/// The kernel gives the credentials from when it began to listen.
fn a_listener_that_gave_up_root_is_another_user(rig: &Rig) {
    let mut rig = rig.with(|setup| setup.group = Some(GROUP));
    rig.far.trust_peer = true;
    let mut owner = rig.peer();
    let address = owner.listen(rig.address());
    change_user(&rig, &mut owner, OWNER, GROUP);
    owner.request(Order::Accept);
    match rig.connect(&address) {
        Ok(link) => {
            owner.answer::<()>().unwrap();
            assert!(!lends_shared_memory(&rig, owner, link));
        }
        Err(error) => assert!(
            rig.subject().must_trust() && error.to_string().contains("trust_peer"),
            "{error}"
        ),
    }
}

/// In the listener's namespace, it and every other user appear under one id.
#[cfg(not(ipc_portable))]
fn a_user_with_no_id_is_unknown(rig: &Rig) {
    use super::hosts::impose;
    use crate::sys::condition::Condition;
    use crate::users::expect_denial;

    let rig = &rig.between_users();
    let confined = || {
        let mut peer = rig.peer();
        impose(rig, &mut peer, &Condition::UserNamespace);
        peer
    };
    let (mut listener, name) = (confined(), format!("\0ipc-conformance-{}", std::process::id()));
    listener.request(Order::Listen(name.clone()));
    if listener.answer::<String>().is_ok() {
        listener.tell(Order::Serve);
        expect_denial(peer_as(rig, GUEST, GUEST), name);
    }

    let (mut door, mut client) = (rig.listen(&rig.address()).unwrap(), confined());
    client.tell(Order::Connect(door.address()));
    client.request(Order::Identify);
    let link = door.accept().unwrap();
    let refusal = client.answer::<(u32, u32)>().unwrap_err();
    assert!(refusal.text.contains("unknown"), "{refusal:?}");
    client.part(link);
}
