//! Which way messages go. That decides only their speed, which the benchmark measures.

use std::sync::atomic::Ordering::Relaxed;

use super::{pair, views};
use crate::{ShmRing, Transport};

/// Plays `rounds` requests with `window` in flight, and says whether the line and the ring were used.
fn routes([client, server]: &mut [ShmRing; 2], window: usize, rounds: usize) -> (bool, bool) {
    let memory = views(client);
    let lines = || memory.each_ref().map(|region| region.line().load(Relaxed));
    let heads = || memory.each_ref().map(|region| region.head().load(Relaxed));
    let (mut last_lines, first_heads, mut line_used) = (lines(), heads(), false);
    for round in 0..rounds + window - 1 {
        if round < rounds {
            client.send(&[1; 16]).unwrap();
        }
        if round + 1 >= window {
            server.recv().unwrap();
            server.send(&[2; 16]).unwrap();
            client.recv().unwrap();
        }
        let now = lines();
        line_used |= std::mem::replace(&mut last_lines, now) != now && round > window;
    }
    (line_used, heads() != first_heads)
}

#[test]
fn turns_are_taken_on_the_line_and_a_pipeline_keeps_to_the_ring() {
    let mut sides = pair(100);
    assert_eq!(routes(&mut sides, 1, 100), (true, false));
    for window in [2, 3, 8, 64] {
        assert_eq!(routes(&mut sides, window, 10_000), (false, true), "{window} in flight");
        routes(&mut sides, 1, 2);
        assert_eq!(routes(&mut sides, 1, 100), (true, false), "after {window} in flight");
    }
}
