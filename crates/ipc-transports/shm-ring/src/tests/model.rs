//! Random traffic against a plain queue for each direction: random sizes, bursts, abandoned sends
//! and trims, with any capacity, with counters near their wrap, with and without `prefetchw`.

use std::collections::VecDeque;

use proptest::prelude::*;

use super::{pair_at, seeded};
use crate::layout::{
    LINE_BYTES, MAX_INLINE_RECORD, MAX_OVERFLOW_RECORD, MEDIUM, PADDED_FROM, RING_CAPACITY,
};
use crate::{Deadline, Options, Transport};

const LIMIT: usize = MEDIUM + 100;

#[derive(Clone, Debug)]
enum Step {
    /// Sends `count` messages, each written in `len + spare` lent bytes.
    Send {
        len: usize,
        spare: usize,
        count: usize,
    },
    Abandon {
        capacity: usize,
    },
    Recv {
        count: usize,
    },
    Trim,
}

fn length() -> impl Strategy<Value = usize> {
    let near = |edge: usize| edge - 1..=edge + 1;
    prop_oneof![
        0..200usize,
        near(LINE_BYTES),
        near(MAX_INLINE_RECORD),
        near(MAX_OVERFLOW_RECORD),
        near(PADDED_FROM),
        0..40_000usize,
        near(MEDIUM)
    ]
}

fn step() -> impl Strategy<Value = Step> {
    let count = || prop_oneof![3 => Just(1), 1 => 2..40usize];
    prop_oneof![
        8 => (length(), prop_oneof![Just(0), 0..50usize], count())
            .prop_map(|(len, spare, count)| Step::Send { len, spare, count }),
        8 => count().prop_map(|count| Step::Recv { count }),
        1 => length().prop_map(|capacity| Step::Abandon { capacity }),
        1 => Just(Step::Trim),
    ]
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn behaves_as_two_queues(
        steps in prop::collection::vec((0..2usize, step()), 1..200),
        before_wrap in 0..RING_CAPACITY / 8,
        portable: bool,
        capacity in prop_oneof![Just(0), 0..4 * LIMIT, Just(Options::DEFAULT_CAPACITY)],
    ) {
        let source = crate::payload::request(1, 4096).repeat(2 + LIMIT / 4096);
        let mut sides = pair_at(LIMIT, capacity, (before_wrap * 8).wrapping_neg(), portable);
        let mut sent = [VecDeque::new(), VecDeque::new()];
        let mut serial = 0;
        let drain = (0..2).map(|side| (side, Step::Recv { count: usize::MAX }));
        for (side, step) in steps.into_iter().chain(drain) {
            let link = &mut sides[side];
            match step {
                Step::Send { len, spare, count } => {
                    for _ in 0..count {
                        serial += 1;
                        let message = &source[serial % 4096..][..len];
                        let outcome = link.send_up_to_by(len + spare, Deadline::NOW, |bytes| {
                            assert_eq!(bytes.as_ptr().addr() % 8, 0);
                            bytes[..len].copy_from_slice(message);
                            Some(len)
                        });
                        match outcome {
                            Ok(()) => sent[side].push_back(message),
                            Err(error) => {
                                prop_assert!(!sent[side].is_empty(), "an empty queue said {error}");
                                prop_assert!(matches!(error, crate::Error::TimedOut { .. }), "{error}");
                            }
                        }
                    }
                }
                Step::Abandon { capacity } => {
                    let _ = link.send_up_to_by(capacity, Deadline::NOW, |bytes| {
                        bytes.fill(0xff);
                        None
                    });
                }
                Step::Recv { count } => {
                    for _ in 0..count {
                        let expected = sent[1 - side].pop_front();
                        serial += 1;
                        let mut copy = Vec::new();
                        let received = match serial % 3 {
                            0 => link.recv_into_by(&mut copy, Deadline::NOW).ok().map(|()| &*copy),
                            _ => link.try_recv().unwrap(),
                        };
                        prop_assert!(received == expected);
                        if expected.is_none() {
                            break;
                        }
                    }
                }
                Step::Trim => {
                    link.halves_mut().receiver.give_back();
                    link.halves_mut().receiver.trim();
                }
            }
        }
    }
}
