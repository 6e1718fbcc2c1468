//! Descriptors travel with their message and with no other, and none leaks.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use ipc_core::{Deadline, Error, MAX_FDS};

use crate::calls::{RecvCall, SendCall};
use crate::case::{Case, KB, MB, Needs, case};
use crate::link::{FULL, fails_with};
use crate::message::{self, Run};
use crate::order::Order;
use crate::passing::{self, Load};
use crate::rig::Rig;
use crate::sys;

pub(super) const CASES: &[Case] = &[
    case!(descriptors_come_with_their_message, [1, 8], EveryWait).needs(Needs::Fds).main(),
    case!(halves: descriptors_come_with_their_message, [1, 8], OneWait).needs(Needs::Fds).main(),
    case!(batches_between_descriptors_carry_none, [1], OneWait).needs(Needs::Fds),
    case!(halves: batches_between_descriptors_carry_none, [1], OneWait).needs(Needs::Fds),
    case!(a_socket_that_is_passed_on_still_works, [1], OneWait).needs(Needs::Fds),
    case!(other_calls_close_descriptors, [8], OneWait).needs(Needs::Fds),
    case!(unreceived_descriptors_end_with_the_connection, [3, 8], OneWait).needs(Needs::Fds),
    case!(a_send_that_times_out_passes_no_descriptors, [2, 4], Sleepy).needs(Needs::Fds),
    case!(too_many_descriptors_are_an_error, [1], OneWait).needs(Needs::Fds),
    #[cfg(all(target_os = "linux", not(ipc_portable)))]
    case!(a_sender_waits_for_descriptors_in_flight, [1], OneWait).needs(Needs::Fds),
    #[cfg(all(target_os = "linux", not(ipc_portable)))]
    case!(a_receiver_out_of_descriptors_tries_again, [4, 8], EveryWait).needs(Needs::Fds),
    #[cfg(all(target_os = "linux", not(ipc_portable)))]
    case!(halves: a_receiver_out_of_descriptors_tries_again, [4, 8], OneWait).needs(Needs::Fds),
];

fn descriptors_come_with_their_message(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    peer.ask::<()>(Order::Report);
    let open = sys::descriptors();
    // All of these wait at once, so a receiver that reads ahead meets the first descriptor early.
    let early = Load::new(Run::of([5, 0, 700]).times(9), &[0, 0, 1, 2]);
    peer.ask::<()>(Order::Pass(early.clone()));
    early.get_all(&mut link).unwrap();

    let sizes = Run::of([0, 9, 24, 3 * KB, 40 * KB, 100, MB + 1]);
    let stream = Load::new(sizes.times(35), &[1, 0, 0, 3, 1]);
    peer.tell(Order::Collect(stream.clone()));
    peer.tell(Order::Pass(stream.clone()));
    stream.put_all(&mut link).and_then(|()| stream.get_all(&mut link)).unwrap();

    // Taking turns brings a transport's short cuts into play.
    for (len, count) in [(8, 0), (8, 0), (8, 1), (8, 0), (30 * KB, 0), (30 * KB, 2), (8, 0)] {
        let turn = Load::new(Run::of([len]), &[count]);
        peer.tell(Order::Expect(Run::of([len])));
        peer.tell(Order::Pass(turn.clone()));
        link.put(1, len).and_then(|()| turn.get_all(&mut link)).unwrap();
    }
    fails_with!(link.recv_with_fds_by(&mut Vec::new(), Deadline::NOW), TimedOut);
    assert!(sys::descriptors() <= open + SLACK_FOR_WAITING, "descriptors have leaked");
    peer.part(link);
}

/// What an event loop may open for itself on its first wait.
const SLACK_FOR_WAITING: usize = 4;

fn batches_between_descriptors_carry_none(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let (batch, load) = (Run::of([9, 0, 500]), Load::new(Run::of([9, 0]), &[1]));
    for _ in 0..3 {
        peer.tell(Order::SendBy(SendCall::Batch, batch.clone()));
        peer.tell(Order::Pass(load.clone()));
    }
    peer.ask::<()>(Order::Report);
    for _ in 0..3 {
        Load::new(batch.clone(), &[0]).get_all(&mut link).unwrap();
        load.get_all(&mut link).unwrap();
    }
    peer.part(link);
}

fn a_socket_that_is_passed_on_still_works(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let (mut near, far) = UnixStream::pair().unwrap();
    link.send_with_fds(b"accepted", &[far.as_fd()]).unwrap();
    drop(far);
    near.write_all(b"request").unwrap();
    peer.tell(Order::PassBack);
    let (mut fds, mut request) = (Vec::new(), [0; 7]);
    assert_eq!(link.recv_with_fds(&mut fds).unwrap(), b"accepted");
    let [far] = fds.try_into().expect("one descriptor");
    UnixStream::from(far).read_exact(&mut request).unwrap();
    assert_eq!(&request, b"request");
    assert_eq!(near.read(&mut [0]).unwrap(), 0, "every copy of the other end is closed");
    peer.part(link);
}

fn other_calls_close_descriptors(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let load = Load::new(Run::of([10, 300 * KB]), &[2]);
    let mut open = None;
    for call in RecvCall::ALL {
        let marked = Load::new(Run::of([7]), &[1]);
        peer.tell(Order::Pass(load.clone()));
        peer.tell(Order::Pass(marked.clone()));
        call.expect_all(&mut link, &load.run).and_then(|()| marked.get_all(&mut link)).unwrap();
        fails_with!(link.recv_timeout(Duration::from_millis(1)), TimedOut);
        assert_eq!(sys::descriptors(), *open.get_or_insert(sys::descriptors()), "after {call:?}");
    }
    // A pipe ends only once every copy of its writing end is closed.
    let (mut reader, writer) = passing::pipe();
    link.send_with_fds(&message::new(1, 4), &[writer.as_fd()]).unwrap();
    drop(writer);
    peer.tell(Order::Expect(Run::of([4])));
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
    peer.part(link);
}

fn unreceived_descriptors_end_with_the_connection(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let (mut reader, writer) = passing::pipe();
    (0..3).for_each(|_| link.send_with_fds(b"unread", &[writer.as_fd()]).unwrap());
    drop(writer);
    // What the dead peer had sent still comes with its descriptors.
    let load = Load::new(Run::of([10, 20 * KB, 0]), &[2]);
    peer.ask::<()>(Order::Pass(load.clone()));
    peer.kill();
    assert_eq!(reader.read(&mut [0]).unwrap(), 0);
    load.get_all(&mut link).unwrap();
    fails_with!(link.recv_with_fds(&mut Vec::new()), Disconnected);
    drop((peer, link));

    let open = sys::descriptors();
    let (mut peer, mut link) = rig.pair();
    peer.ask::<()>(Order::Pass(load));
    link.get(1, 10).unwrap();
    peer.part(link);
    assert_eq!(sys::descriptors(), open, "a dropped connection has left descriptors open");
}

fn a_send_that_times_out_passes_no_descriptors(rig: &Rig) {
    let (mut peer, mut link) = rig.with(|setup| setup.socket_buffer = Some(64 * KB)).pair();
    // Short messages fill the way that descriptors take, and long ones that of the bytes.
    for len in [8, 300 * KB] {
        let goes = |&id: &u64| match passing::put(&mut link, (id, len, 1), Deadline::after(FULL)) {
            Err(Error::TimedOut { .. }) => false,
            outcome => outcome.map(|()| true).unwrap(),
        };
        let sent = (1..).take_while(goes).count() as u64;
        // More than there was room for, so this sender must also be woken.
        let more = Load::new(Run::of([len, 9]).times(2 * sent + 4), &[0, 1, 1]);
        peer.tell(Order::Collect(Load::new(Run::of([len]).times(sent), &[1])));
        peer.request(Order::Collect(more.clone()));
        more.put_all(&mut link).unwrap();
        peer.answer::<()>().unwrap();
    }
    peer.part(link);
}

fn too_many_descriptors_are_an_error(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let file = File::open("/dev/null").unwrap();
    let error = link.send_with_fds(b"refused", &[file.as_fd(); MAX_FDS + 1]).unwrap_err();
    assert!(error.to_string().contains(&format!("at most {MAX_FDS}")), "{error}");
    let too_long = vec![0; link.max_message() + 1];
    fails_with!(link.send_with_fds(&too_long, &[file.as_fd()]), TooLarge);
    let most = Load::new(Run::of([5]), &[MAX_FDS]);
    peer.tell(Order::Collect(most.clone()));
    most.put_all(&mut link).unwrap();
    peer.part(link);
}

/// Linux counts a user's descriptors in flight against the sender's limit, except for root.
#[cfg(all(target_os = "linux", not(ipc_portable)))]
fn a_sender_waits_for_descriptors_in_flight(rig: &Rig) {
    use crate::users::{GUEST, change_user};

    let (mut peer, mut link) = rig.pair();
    // The count is per user, so this one must not be any other case's.
    let user = GUEST + 1000 + std::process::id();
    let mut bystander = rig.peer();
    for peer in [&mut peer, &mut bystander] {
        change_user(rig, peer, user, GUEST);
        peer.tell(Order::Unix(sys::Errand::LimitDescriptors(1024)));
    }
    let load = Load::new(Run::of([10]).times(12), &[MAX_FDS]);
    peer.request(Order::Pass(load.clone()));
    // Nothing is received until the sender has had every chance to pass the limit.
    if rig.far.wait != "spin" {
        sys::wait_until_asleep(peer.child().id());
    }
    let address = bystander.listen(rig.address());
    bystander.tell(Order::Accept);
    bystander.tell(Order::Echo);
    let mut other = rig.connect(&address).unwrap();
    other.ping().unwrap();
    bystander.part(other);

    load.get_all(&mut link).unwrap();
    peer.answer::<()>().unwrap();
    peer.part(link);
}

#[cfg(all(target_os = "linux", not(ipc_portable)))]
fn a_receiver_out_of_descriptors_tries_again(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    fails_with!(link.recv_timeout(Duration::from_millis(1)), TimedOut);
    let open = sys::descriptors();
    sys::limit_descriptors(64);
    for len in [0, 10, 30 * KB] {
        let (before, load) = (Run::of([5, 6]), Load::new(Run::of([len]), &[5]));
        peer.tell(Order::Send(before.clone()));
        peer.tell(Order::Pass(load.clone()));
        peer.ask::<()>(Order::Pass(load.clone()));
        let mut hoard = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
        hoard.truncate(hoard.len() - 3);

        // Neither the messages before it nor a call that closes descriptors needs any.
        link.get_all(&before).and_then(|()| link.get(1, len)).unwrap();
        let mut fds = Vec::new();
        for _ in 0..2 {
            let text = link.recv_with_fds(&mut fds).unwrap_err().to_string();
            assert!(text.contains("`ulimit -n`"), "{text}");
            assert!(fds.is_empty(), "some of the message's descriptors were handed over");
        }
        drop(hoard);
        load.get_all(&mut link).unwrap();
    }
    assert_eq!(sys::descriptors(), open, "those that fitted have leaked");
    peer.part(link);
}
