//! `peer_credentials` tells who the other process is.

use rustix::process::{getegid, geteuid};

use crate::case::{Case, Needs, case};
use crate::order::Order;
use crate::rig::Rig;
use crate::users::{GROUP, GUEST, OWNER, peer_as};

pub(super) const CASES: &[Case] = &[
    case!(credentials_name_the_other_process, [6], OneWait),
    case!(halves: credentials_name_the_other_process, [6], OneWait).needs(Needs::Path),
    case!(credentials_tell_users_apart, [6], OneWait).needs(Needs::Path),
];

fn credentials_name_the_other_process(rig: &Rig) {
    for rig in rig.sides() {
        let (mut peer, mut link) = rig.pair();
        let found = rig.if_offered(link.peer_credentials());
        assert_eq!((found.uid, found.gid), (geteuid().as_raw(), getegid().as_raw()));
        let tells_pid = cfg!(all(target_os = "linux", not(ipc_portable)));
        assert_eq!(found.pid, tells_pid.then_some(peer.child().id()));
        peer.finish();
        assert_eq!(link.peer_credentials().unwrap(), found, "after the peer has gone");
    }
}

fn credentials_tell_users_apart(rig: &Rig) {
    let rig = &rig.between_users();
    let mut owner = peer_as(&rig.with(|setup| setup.group = Some(GROUP)), OWNER, GROUP);
    let mut guest = peer_as(rig, GUEST, GROUP);
    let address = owner.listen(rig.address());
    owner.tell(Order::Accept);
    guest.ask::<()>(Order::Connect(address));
    for (asker, user) in [(&mut owner, GUEST), (&mut guest, OWNER)] {
        asker.request(Order::Identify);
        match asker.answer::<(u32, u32)>() {
            Err(refusal) if refusal.kind == "Unsupported" => rig.skip(&refusal.text),
            found => assert_eq!(found.unwrap(), (user, GROUP)),
        }
    }
    guest.finish();
    owner.finish();
}
