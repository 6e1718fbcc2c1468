//! Points 5 and 6 at a name in Linux's abstract namespace, which has no file and no permissions.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, process};

use ipc_core::Error;

use crate::case::{Case, MB, Needs, case};
use crate::link::fails_with;
use crate::message::Run;
use crate::order::Order;
use crate::peer::introduce;
use crate::residue::Residue;
use crate::rig::Rig;
use crate::users::{GROUP, GUEST, OWNER, expect_denial, peer_as};

pub(super) const CASES: &[Case] = &[
    case!(an_abstract_name_makes_no_file, [5], OneWait).needs(Needs::AbstractNames),
    case!(both_sides_check_the_user_at_an_abstract_name, [6], OneWait).needs(Needs::AbstractNames),
];

/// A name that no other case has, after `prefix`.
fn name(prefix: char) -> String {
    format!("{prefix}ipc-conformance-{}", process::id())
}

fn an_abstract_name_makes_no_file(rig: &Rig) {
    env::set_current_dir(env::temp_dir()).unwrap();
    let (nul, at) = (name('\0'), name('@'));
    let mut door = rig.if_offered(rig.listen(&nul));
    assert_eq!(Residue::now(rig).paths, [] as [&Path; 0]);
    rig.expect_service(&mut door);
    fails_with!(rig.listen(&nul.repeat(20)), InvalidAddress);

    // `@` means the same abstract name only with `at_is_abstract`.
    let like_systemd = rig.with(|setup| setup.at_is_abstract = true);
    fails_with!(like_systemd.listen(&at), AddrInUse);
    fails_with!(rig.connect(&at), NoListener);
    let file = rig.listen(&at).unwrap();
    assert!(Path::new(&at).exists(), "{at} is no longer a file");
    drop((door, file));
    fails_with!(rig.connect(&nul), NoListener);
    like_systemd.expect_service(&mut like_systemd.listen(&at).unwrap());
}

fn both_sides_check_the_user_at_an_abstract_name(rig: &Rig) {
    let address = name('\0');
    let (report, reports) = mpsc::channel();
    let options =
        rig.near.options().on_refusal(move |why: &Error| _ = report.send(why.to_string()));
    let mut door = rig.if_offered(rig.subject().near.listen(&address, &options));

    // A client trusts root, so here it is the listener that refuses.
    let mut stranger = peer_as(rig, GUEST, GUEST);
    stranger.request(Order::Connect(address.clone()));
    let why = loop {
        fails_with!(door.accept_timeout(Duration::from_millis(5)), TimedOut);
        if let Ok(why) = reports.try_recv() {
            break why;
        }
    };
    assert!(why.contains(&format!("client runs as user {GUEST}")), "{why}");
    assert_eq!(stranger.answer::<()>().unwrap_err().kind, "PermissionDenied");
    drop(door);

    // This listener never accepts, so here it is the client that refuses.
    let in_group = rig.between_users().with(|setup| setup.group = Some(GROUP));
    let mut owner = peer_as(&in_group, OWNER, GROUP);
    owner.listen(address.clone());
    expect_denial(stranger, address.clone());
    owner.ask::<()>(Order::StopListening);

    let mut guest = peer_as(&in_group, GUEST, GROUP);
    introduce(&mut owner, &mut guest, address, &Run::of([4, MB / 8]));
    guest.finish();
    owner.finish();
}
