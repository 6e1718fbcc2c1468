//! `Options::wait_for_listener`: the client may start first.

use std::fs;
use std::time::{Duration, Instant};

use ipc_core::AddressKind;

use crate::case::{Case, Needs, case};
use crate::link::fails_with;
use crate::order::Order;
use crate::rig::{Rig, path};

pub(super) const CASES: &[Case] =
    &[case!(a_client_may_wait_for_its_listener, [5], Sleepy).needs(Needs::MeetingOptions)];

/// Long enough for a client to reach its longest pause.
const A_WHILE: Duration = Duration::from_millis(150);

fn a_client_may_wait_for_its_listener(rig: &Rig) {
    let rig = rig.with(|setup| setup.wait_for_listener = true);
    let is_path = rig.subject().info.address == AddressKind::Path;
    let address = if is_path {
        path("later/app.sock")
    } else {
        rig.listen(&rig.address()).unwrap().address()
    };
    let mut client = rig.peer();
    client.tell(Order::Connect(address.clone()));
    client.tell(Order::Echo);

    // This side gives up meanwhile, and not before its time.
    let start = Instant::now();
    fails_with!(rig.with(|it| it.connect_timeout = Some(A_WHILE)).connect(&address), NoListener);
    assert!(start.elapsed() >= A_WHILE, "it gave up after {:?}", start.elapsed());

    // No other error is tried again. That would outlast the case's deadline.
    let patient = rig.with(|setup| setup.connect_timeout = Some(Duration::from_secs(3600)));
    fs::write(path("file"), "").unwrap();
    let wrong = if is_path { path("file/app.sock") } else { "127.0.0.1:port".into() };
    fails_with!(patient.connect(&wrong), InvalidAddress);

    fs::create_dir(path("later")).unwrap();
    let mut link = rig.listen(&address).unwrap().accept().unwrap();
    link.ping().unwrap();
    client.part(link);
}
