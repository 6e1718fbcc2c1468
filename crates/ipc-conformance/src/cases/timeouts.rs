//! Point 4: a call that gives up loses nothing and delivers nothing.

use std::thread;
use std::time::{Duration, Instant};

use ipc_core::{Deadline, Error};

use crate::case::{Case, MB, case};
use crate::link::{FULL, Link, fails_with};
use crate::message::{self, Run};
use crate::order::Order;
use crate::rig::Rig;
use crate::role::PATIENCE;

pub(super) const CASES: &[Case] = &[
    case!(an_idle_receive_times_out_on_time, [4], EveryWait).main(),
    case!(a_receive_resumes_halfway_through_a_message, [4], EveryWait),
    case!(try_recv_alone_gets_a_large_message, [4], OneWait),
    case!(a_send_that_timed_out_is_never_delivered, [4], EveryWait).main(),
    case!(a_send_that_timed_out_is_not_delivered_by_a_close, [3, 4], OneWait),
    #[cfg(unix)]
    case!(a_signal_every_millisecond_harms_nothing, [4, 8], EveryWait),
];

/// Larger than most channels, once their socket buffers are small.
const LARGE: usize = 3 * MB;

fn narrow(rig: &Rig) -> Rig {
    rig.with(|setup| setup.socket_buffer = Some(212_992))
}

#[track_caller]
fn expect_silence(link: &mut Link, timeout: Duration) {
    let start = Instant::now();
    fails_with!(link.recv_timeout(timeout).map(<[u8]>::len), TimedOut);
    let took = start.elapsed();
    assert!(timeout <= took && took < PATIENCE, "a timeout of {timeout:?} took {took:?}");
}

fn an_idle_receive_times_out_on_time(rig: &Rig) {
    let (peer, mut link) = rig.echoing_pair();
    for micros in [0, 1, 700, 30_000] {
        assert_eq!(link.try_recv().unwrap(), None);
        expect_silence(&mut link, Duration::from_micros(micros));
        link.send_timeout(b"ping", Duration::MAX).unwrap();
        assert_eq!(link.recv_timeout(Duration::MAX).unwrap(), b"ping");
    }
    peer.part(link);
}

fn a_receive_resumes_halfway_through_a_message(rig: &Rig) {
    let (mut peer, mut link) = narrow(rig).pair();
    // Unless the channel takes it all, the peer is now idle with a part of the message sent.
    if !peer.ask::<bool>(Order::Offer(LARGE)) {
        expect_silence(&mut link, FULL);
        peer.tell(Order::Send(Run::of([LARGE])));
    }
    let rest = Run::of([9, LARGE + 1, 0]);
    peer.tell(Order::Send(rest.clone()));
    for (id, len) in [(1, LARGE)].into_iter().chain(rest.messages()) {
        loop {
            match link.recv_timeout(Duration::from_micros(50)) {
                Err(Error::TimedOut { .. }) => {}
                outcome => break message::check(id, len, outcome.unwrap()),
            }
        }
    }
    peer.part(link);
}

fn try_recv_alone_gets_a_large_message(rig: &Rig) {
    let (mut peer, mut link) = narrow(rig).pair();
    let run = Run::of([LARGE, 0, 9, LARGE]);
    peer.tell(Order::Send(run.clone()));
    for (id, len) in run.messages() {
        loop {
            match link.try_recv().unwrap() {
                Some(bytes) => break message::check(id, len, bytes),
                None => thread::yield_now(),
            }
        }
    }
    peer.part(link);
}

/// Sends large messages from one buffer until one times out. Returns those that went before it.
fn abandon_one(link: &mut Link, buffer: &mut [u8], in_place: bool) -> Run {
    let sizes = Run::of([buffer.len()]);
    for (id, len) in sizes.times(1000).messages() {
        message::write(id, buffer);
        let outcome = if in_place {
            link.send_up_to_by(len, Deadline::after(FULL), &mut |bytes| {
                bytes.copy_from_slice(buffer);
                Some(len)
            })
        } else {
            link.send_timeout(buffer, FULL)
        };
        match outcome {
            Err(Error::TimedOut { .. }) => return sizes.times(id - 1),
            outcome => outcome.unwrap(),
        }
    }
    panic!("no send timed out, though nobody reads");
}

fn a_send_that_timed_out_is_never_delivered(rig: &Rig) {
    let (mut peer, mut link) = narrow(rig).pair();
    let mut buffer = vec![0; LARGE];

    let sent = abandon_one(&mut link, &mut buffer, true);
    peer.tell(Order::Expect(sent));
    peer.tell(Order::Expect(Run::of([5])));
    link.put(1, 5).unwrap();
    peer.ask::<()>(Order::Report);

    // The next message looks like a second try: it comes from the same buffer, and differs only
    // in one early byte, which may have left already.
    let sent = abandon_one(&mut link, &mut buffer, false);
    buffer[5000] ^= 0xff;
    peer.tell(Order::Expect(sent));
    peer.tell(Order::Echo);
    link.send(&buffer).unwrap();
    assert!(link.recv().unwrap() == buffer, "a part of the abandoned message was delivered");
    link.ping().unwrap();
    peer.part(link);
}

fn a_send_that_timed_out_is_not_delivered_by_a_close(rig: &Rig) {
    let (mut peer, mut link) = narrow(rig).pair();
    let sent = abandon_one(&mut link, &mut vec![0; LARGE], false);
    peer.tell(Order::Expect(sent));
    peer.tell(Order::ExpectEnd);
    peer.part(link);
}

#[cfg(unix)]
fn a_signal_every_millisecond_harms_nothing(rig: &Rig) {
    use crate::sys::{Errand, signals};

    signals::start_storm();
    let handlers = signals::dispositions();
    for rig in narrow(rig).sides() {
        let (mut peer, mut link) = rig.pair();
        peer.tell(Order::Unix(Errand::StartSignals));
        // A wait that starts afresh after each signal would never end.
        expect_silence(&mut link, FULL);
        let sent = link.fill(&Run::of([MB / 8]), FULL).unwrap();
        peer.tell(Order::Expect(sent));
        peer.tell(Order::Echo);
        let enough = signals::caught() + 20;
        while signals::caught() < enough {
            link.bounce(&Run::of([MB + 1, 4, 0, 5000])).unwrap();
        }
        peer.part(link);
    }
    assert_eq!(signals::dispositions(), handlers);
}
