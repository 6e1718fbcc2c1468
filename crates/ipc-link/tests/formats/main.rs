//! The two ways to carry messages, against a plain list of what was sent.

mod fragment;
mod frame;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Messages from a small set, so that the next often repeats, or nearly repeats, an abandoned one.
fn message() -> impl Strategy<Value = Vec<u8>> {
    let len = prop::sample::select(vec![0, 1, 7, 8, 9, 40, 41, 200]);
    (len, prop::option::of(0..200usize)).prop_map(|(len, changed)| {
        (0..len).map(|at| if Some(at) == changed { 0xff } else { at as u8 }).collect()
    })
}

/// `len` bytes in which no stretch repeats soon.
fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|at| (at % 251) as u8).collect()
}
