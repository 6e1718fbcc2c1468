//! Point 5: claiming an address, and connecting to one.

use std::fs;
use std::time::{Duration, Instant};

use ipc_core::Result;

use crate::case::{Case, Needs, case};
use crate::link::fails_with;
use crate::message::Run;
use crate::order::Order;
use crate::peer::Peer;
use crate::rig::{Rig, path};

pub(super) const CASES: &[Case] = &[
    case!(one_listener_keeps_its_clients_apart, [1, 5], Crowded).needs(Needs::Address),
    case!(a_connection_outlives_its_listener, [5], OneWait).needs(Needs::Address).main(),
    case!(accept_and_connect_time_out, [4, 5], Sleepy).needs(Needs::Address),
    case!(nobody_listens_at_a_freed_address, [5], Crowded).needs(Needs::Address),
    case!(a_live_address_is_in_use, [5], OneWait).needs(Needs::Address),
    case!(a_killed_listener_is_replaced, [5], Crowded).needs(Needs::Address),
    case!(one_of_several_racing_listeners_wins, [5], Crowded).needs(Needs::Address),
    case!(an_ordinary_file_is_left_alone, [5], OneWait).needs(Needs::Path),
    case!(a_missing_folder_is_named, [5], OneWait).needs(Needs::Path),
    case!(a_path_may_have_spaces_and_accents, [5], OneWait).needs(Needs::Path),
    case!(a_long_path_works_or_the_limit_is_named, [5], OneWait).needs(Needs::Path),
    #[cfg(unix)]
    case!(another_programs_socket_is_left_alone, [5], OneWait).needs(Needs::Path),
];

#[track_caller]
fn expect_error_naming<T: std::fmt::Debug>(outcome: Result<T>, address: &str) -> String {
    let text = outcome.expect_err("an error").to_string();
    assert!(text.contains(address), "{text:?} does not name {address}");
    text
}

fn one_listener_keeps_its_clients_apart(rig: &Rig) {
    let mut door = rig.listen(&rig.address()).unwrap();
    assert_eq!(door.endpoint.transport(), rig.subject().info.name);
    // They all connect at once, and each says which it is by the length of its first message.
    let mut peers: Vec<Peer> = (0..4).map(|_| rig.peer()).collect();
    for (number, peer) in peers.iter_mut().enumerate() {
        peer.tell(Order::Connect(door.address()));
        peer.tell(Order::Send(Run::of([number])));
    }
    let mut links = Vec::from_iter((0..4).map(|_| {
        let mut link = door.accept().unwrap();
        (link.recv().unwrap().len(), link)
    }));
    links.sort_by_key(|(number, _)| *number);
    for (number, peer) in peers.iter_mut().enumerate() {
        peer.tell(Order::Send(Run::of([100 + number, 70_000 + number])));
        peer.tell(Order::Echo);
    }
    for ((number, mut link), peer) in links.into_iter().zip(peers).rev() {
        link.get_all(&Run::of([100 + number, 70_000 + number])).unwrap();
        link.ping().unwrap();
        peer.part(link);
    }
}

fn a_connection_outlives_its_listener(rig: &Rig) {
    let mut door = rig.listen(&rig.address()).unwrap();
    let (mut peer, mut link) = rig.admit(&mut door);
    peer.tell(Order::Echo);
    let address = door.address();
    drop(door);
    link.bounce(&Run::of([12, 2_000_000])).unwrap();
    // The address is free while the connection lives, and its next listener outlives that.
    let mut successor = rig.listen(&address).unwrap();
    link.ping().unwrap();
    peer.part(link);
    rig.expect_service(&mut successor);
}

fn accept_and_connect_time_out(rig: &Rig) {
    let timeout = Duration::from_millis(100);
    let mut door = rig.listen(&rig.address()).unwrap();
    fails_with!(door.accept_timeout(Duration::ZERO), TimedOut);
    let start = Instant::now();
    fails_with!(door.accept_timeout(timeout), TimedOut);
    assert!(start.elapsed() >= timeout);
    rig.expect_service(&mut door);
    drop(door);

    let mut busy = rig.peer();
    let address = busy.listen(rig.address());
    let start = Instant::now();
    fails_with!(
        rig.with(|setup| setup.connect_timeout = Some(timeout)).connect(&address),
        TimedOut
    );
    assert!(start.elapsed() >= timeout);

    // The client that gave up holds nobody up.
    busy.tell(Order::Serve);
    rig.connect(&address).unwrap().ping().unwrap();
}

fn nobody_listens_at_a_freed_address(rig: &Rig) {
    let address = rig.listen(&rig.address()).unwrap().address();
    fails_with!(rig.connect(&address), NoListener);

    let mut peer = rig.peer();
    peer.listen(address.clone());
    peer.kill();
    fails_with!(rig.connect(&address), NoListener);
}

fn a_live_address_is_in_use(rig: &Rig) {
    let mut door = rig.listen(&rig.address()).unwrap();
    let mut second = rig.peer();
    for _ in 0..2 {
        fails_with!(rig.listen(&door.address()), AddrInUse);
        second.request(Order::Listen(door.address()));
        assert_eq!(second.answer::<String>().unwrap_err().kind, "AddrInUse");
    }
    second.finish();
    rig.expect_service(&mut door);
}

fn a_killed_listener_is_replaced(rig: &Rig) {
    let mut peer = rig.peer();
    let address = peer.listen(rig.address());
    peer.tell(Order::Accept);
    peer.tell(Order::Echo);
    let mut old = rig.connect(&address).unwrap();
    old.ping().unwrap();
    peer.kill();

    let mut door = rig.listen(&address).unwrap();
    rig.expect_service(&mut door);
    old.expect_end();
}

/// Every other race is for an address whose listener was killed.
fn one_of_several_racing_listeners_wins(rig: &Rig) {
    let address = rig.listen(&rig.address()).unwrap().address();
    let mut racers: Vec<Peer> = (0..3).map(|_| rig.peer()).collect();
    for round in 0..12 {
        racers.iter_mut().for_each(|racer| racer.request(Order::Listen(address.clone())));
        let answers = Vec::from_iter(racers.iter_mut().map(Peer::answer::<String>));
        let lost = answers.iter().filter(|a| matches!(a, Err(e) if e.kind == "AddrInUse")).count();
        assert_eq!(lost, racers.len() - 1, "{answers:?}");
        let winner = &mut racers[answers.iter().position(Result::is_ok).expect("a winner")];

        winner.tell(Order::Accept);
        winner.tell(Order::Echo);
        rig.connect(&address).unwrap().ping().unwrap();
        winner.ask::<()>(Order::Drop);
        if round % 2 == 0 {
            winner.kill();
            *winner = rig.peer();
        } else {
            winner.ask::<()>(Order::StopListening);
        }
    }
}

fn an_ordinary_file_is_left_alone(rig: &Rig) {
    let (file, folder) = (path("notes.txt"), path("folder"));
    fs::write(&file, "keep me").unwrap();
    fs::create_dir(&folder).unwrap();
    for address in [&file, &folder] {
        expect_error_naming(rig.listen(address), address);
        expect_error_naming(rig.connect(address), address);
    }
    assert_eq!(fs::read_to_string(&file).unwrap(), "keep me");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    assert_eq!(fs::read_dir(path("")).unwrap().count(), 2, "something was left beside them");
}

fn a_missing_folder_is_named(rig: &Rig) {
    let folder = path("missing");
    let address = format!("{folder}/a.sock");
    expect_error_naming(rig.listen(&address), &folder);
    expect_error_naming(rig.connect(&address), &folder);
    assert!(!fs::exists(&folder).unwrap());
}

fn a_path_may_have_spaces_and_accents(rig: &Rig) {
    let folder = path("déjà vu");
    fs::create_dir(&folder).unwrap();
    rig.expect_service(&mut rig.listen(&format!("{folder}/ç a.sock")).unwrap());
}

fn a_long_path_works_or_the_limit_is_named(rig: &Rig) {
    let folder = path(&"x".repeat(150));
    fs::create_dir(&folder).unwrap();
    let address = format!("{folder}/a.sock");
    match rig.listen(&address) {
        Ok(mut door) => rig.expect_service(&mut door),
        refusal => {
            let text = expect_error_naming(refusal, &address).replace(&address, "");
            assert!(text.contains(|c: char| c.is_ascii_digit()), "{text:?} names no limit");
        }
    }
}

#[cfg(unix)]
fn another_programs_socket_is_left_alone(rig: &Rig) {
    use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};

    let (stream, datagram) = (path("stream"), path("datagram"));
    let _theirs = (UnixListener::bind(&stream).unwrap(), UnixDatagram::bind(&datagram).unwrap());
    fails_with!(rig.listen(&stream), AddrInUse);
    expect_error_naming(rig.listen(&datagram), &datagram);
    UnixStream::connect(&stream).unwrap();
    UnixDatagram::unbound().unwrap().connect(&datagram).unwrap();
}
