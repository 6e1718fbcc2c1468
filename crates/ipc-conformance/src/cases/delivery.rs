//! Point 1: messages of every length arrive whole, once and in order.

use ipc_core::{ALIGNMENT, Error, Options};
use serde_json::json;

use crate::case::{Case, KB, MB, Needs, case};
use crate::link::fails_with;
use crate::message::{self, Run};
use crate::order::Order;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(messages_come_back_whole, [1], EveryWait).main(),
    case!(sizes_around_every_likely_boundary, [1], Crowded),
    case!(a_megabyte_crosses_small_socket_buffers, [1], OneWait),
    case!(the_default_limit_passes_and_no_more, [1], Crowded),
    case!(the_smaller_limit_holds_for_both_sides, [1], OneWait).main(),
    case!(lent_bytes_stay_while_the_peer_sends_on, [1], OneWait),
    case!(send_with_lends_aligned_bytes, [1], OneWait),
    case!(recv_lends_aligned_bytes, [1], OneWait).needs(Needs::Bundled).main(),
    case!(send_up_to_sends_only_what_was_written, [1], OneWait).main(),
    case!(a_message_that_does_not_decode_spoils_no_other, [1], OneWait),
    #[cfg(target_os = "linux")]
    case!(the_limit_reserves_no_memory, [1], OneWait),
];

fn messages_come_back_whole(rig: &Rig) {
    let (peer, mut link) = rig.echoing_pair();
    link.bounce(&Run::of([0, 1, 4, 0, 0, KB, 4 * KB, 65_507, 65_508, MB + 1, 3, MB, 0])).unwrap();
    // Framing must not give any byte a meaning.
    for message in [[0; 300], [0xff; 300], [b'\n'; 300]] {
        link.send(&message).unwrap();
        assert_eq!(link.recv().unwrap(), message);
    }
    peer.part(link);
}

/// A transport's own boundaries lie at a round number or a datagram's size, less some header.
fn sizes_around_every_likely_boundary(rig: &Rig) {
    let below = |edge: usize, headers: usize| edge - headers - 1..=edge + 1;
    let mut sizes = Vec::from_iter(0..=130);
    sizes.extend((8..=16).flat_map(|power| below(1 << power, 32)));
    sizes.extend([1200, 1452, 1472, 65_507].into_iter().flat_map(|edge| below(edge, 40)));
    for edge in [128 * KB, 212_992 - 32, 256 * KB, 512 * KB, MB] {
        sizes.extend([0, 8, 16].into_iter().flat_map(|header| below(edge - header, 0)));
    }
    let run = Run::of(sizes);

    // Once in turns, and once in a row: a transport may have a path for each.
    let (mut peer, mut link) = rig.pair();
    for bursts in [vec![1], vec![u32::MAX]] {
        peer.tell(Order::Converse { run: run.clone(), bursts: bursts.clone() });
        link.converse(&run, &bursts, true).unwrap();
    }
    peer.part(link);
}

fn a_megabyte_crosses_small_socket_buffers(rig: &Rig) {
    let (mut peer, mut link) = rig.with(|setup| setup.socket_buffer = Some(212_992)).pair();
    let run = Run::of([MB, MB, 1, MB + 1]);
    peer.tell(Order::Expect(run.clone()));
    peer.tell(Order::Send(run.clone()));
    link.put_all(&run).unwrap();
    link.get_all(&run).unwrap();
    peer.part(link);
}

fn the_default_limit_passes_and_no_more(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let limit = Options::default().get_max_message();
    assert_eq!(link.max_message(), limit);
    let run = Run::of([limit, 1]);
    peer.tell(Order::Expect(run.clone()));
    fails_with!(link.send(&vec![0; limit + 1]), TooLarge);
    link.put_all(&run).unwrap();
    peer.ask::<()>(Order::Report);
    peer.part(link);
}

fn the_smaller_limit_holds_for_both_sides(rig: &Rig) {
    for (near, far) in [(100_001, MB), (MB, 1000), (0, 5)] {
        let mut rig = rig.clone();
        (rig.near.max_message, rig.far.max_message) = (Some(near), Some(far));
        let (mut peer, mut link) = rig.pair();
        let limit = near.min(far);
        assert_eq!((link.max_message(), peer.ask(Order::Limit)), (limit, limit));

        peer.request(Order::Send(Run::of([limit + 1])));
        assert_eq!(peer.answer::<()>().unwrap_err().kind, "TooLarge");
        let too_long = vec![0; limit + 1];
        match link.send(&too_long) {
            Err(Error::TooLarge { size, limit: named, .. }) => {
                assert_eq!((size, named), (limit + 1, limit));
            }
            other => panic!("expected TooLarge, and got {other:?}"),
        }
        fails_with!(link.try_send(&too_long), TooLarge);
        for len in [limit + 1, usize::MAX] {
            fails_with!(
                link.send_with(len, &mut |_| panic!("bytes past the limit were lent")),
                TooLarge
            );
        }

        peer.tell(Order::Echo);
        link.bounce(&Run::of([limit, limit, limit.saturating_sub(1), 0])).unwrap();
        peer.part(link);
    }
}

fn lent_bytes_stay_while_the_peer_sends_on(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    for len in [16, 100 * KB] {
        peer.tell(Order::Send(Run::of([len + 1])));
        let lent = link.recv().unwrap();
        let behind: Run = peer.ask(Order::Fill(Run::of([len, 8, 60 * KB])));
        message::check(1, len + 1, lent);
        link.get_all(&behind).unwrap();
    }
    peer.part(link);
}

fn send_with_lends_aligned_bytes(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let run = Run::of([1, 3, 8, 0, 13, 24, 25, 7, 1001, 4099, 70_001, 5, MB + 3, 9]);
    peer.tell(Order::Expect(run.clone()));
    for (id, len) in run.messages() {
        let mut fill = |bytes: &mut [u8]| {
            assert_eq!(bytes.len(), len);
            assert!(len == 0 || bytes.as_ptr().addr() % 8 == 0, "{len} bytes are not aligned");
            message::write(id, bytes);
        };
        link.send_with(len, &mut fill).unwrap();
    }
    peer.ask::<()>(Order::Report);
    peer.part(link);
}

fn recv_lends_aligned_bytes(rig: &Rig) {
    let (mut peer, mut link) = rig.pair();
    let short = Run::of((1..=17).chain([25, 31]));
    let long = Run::of([1001, 1, 4099, 3, 20_001, 70_001, 5, 300_003, 9, MB + 3, 7]);
    for run in [short, long] {
        peer.tell(Order::Send(run.clone()));
        for (id, len) in run.messages() {
            let bytes = link.recv().unwrap();
            assert_eq!(bytes.as_ptr().addr() % ALIGNMENT, 0, "{len} bytes are not aligned");
            message::check(id, len, bytes);
        }
    }
    peer.part(link);
}

fn send_up_to_sends_only_what_was_written(rig: &Rig) {
    let (peer, mut link) = rig.echoing_pair();
    for (id, capacity) in Run::of([8, 1000, 300 * KB]).messages() {
        let mut give_up = |bytes: &mut [u8]| {
            message::write(99, bytes);
            Err(Error::unsupported("the serialiser gave up"))
        };
        fails_with!(link.send_up_to(capacity, &mut give_up), Unsupported);
        fails_with!(link.send_up_to(capacity, &mut |_| Ok(capacity + 1)), TooLarge);
        for len in [0, 5, capacity / 2, capacity] {
            let mut fill = |bytes: &mut [u8]| {
                assert_eq!(bytes.len(), capacity);
                message::write(id, bytes);
                Ok(len)
            };
            link.send_up_to(capacity, &mut fill).unwrap();
            link.get(id, len).unwrap();
        }
    }
    peer.part(link);
}

fn a_message_that_does_not_decode_spoils_no_other(rig: &Rig) {
    let (peer, link) = rig.echoing_pair();
    let mut typed = link.into_inner().typed();
    for bad in [&b""[..], b"[1, 2", b"\xff\xfe", b"\"another type\""] {
        typed.send_bytes(bad).unwrap();
        fails_with!(typed.recv_numbers(), Codec);
        typed.send_value(&json!([1, 2, 3])).unwrap();
        assert_eq!(typed.recv_numbers().unwrap(), [1, 2, 3]);
    }
    drop(typed);
    peer.finish();
}

#[cfg(target_os = "linux")]
fn the_limit_reserves_no_memory(rig: &Rig) {
    let used = || {
        let shared = rustix::fs::statvfs("/dev/shm").ok().filter(|_| rig.own_shared_memory);
        let shared = shared.map_or(0, |fs| (fs.f_blocks - fs.f_bfree) * fs.f_frsize);
        crate::sys::status("VmRSS") * 1024 + shared + crate::residue::Residue::now(rig).bytes
    };
    let before = used();
    let rig = rig.with(|setup| setup.max_message = Some(Options::MESSAGE_CEILING));
    let (peer, mut link) = rig.echoing_pair();
    link.ping().unwrap();
    assert_eq!(link.max_message(), Options::MESSAGE_CEILING);
    let grown = used().saturating_sub(before);
    assert!(grown < Options::MESSAGE_CEILING as u64 / 8, "a ping took {grown} bytes");
    peer.part(link);
}
