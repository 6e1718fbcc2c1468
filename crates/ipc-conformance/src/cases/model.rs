//! Points 1, 2 and 4 together: both sides run random scripts at once, and each direction must
//! behave as a plain queue of the sends that succeeded.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::case::{Case, case};
use crate::order::Order;
use crate::rig::Rig;
use crate::role;
use crate::script::{Log, Step, play};

pub(super) const CASES: &[Case] =
    &[case!(random_scripts_match_a_queue, [1, 2, 4], EveryWait).main()];

fn script() -> impl Strategy<Value = Vec<Step>> {
    let micros = || prop_oneof![Just(0), 1..300u64];
    let len = prop_oneof![4 => 0..64usize, 3 => 1000..9000usize, 2 => 60_000..600_000usize];
    let send = (1..6u8, len, micros(), 1..4u8, any::<bool>()).prop_map(
        |(count, len, micros, tries, in_place)| Step::Send { count, len, micros, tries, in_place },
    );
    let receive = (1..6u8, micros()).prop_map(|(count, micros)| Step::Receive { count, micros });
    proptest::collection::vec(prop_oneof![send, receive], 0..16)
}

fn random_scripts_match_a_queue(rig: &Rig) {
    // Small buffers make sends stop halfway.
    let rig = rig.with(|setup| setup.socket_buffer = Some(212_992));
    let config = Config {
        cases: if role::thorough() { 100 } else { 8 },
        rng_seed: RngSeed::Fixed(rig.random().u64(..) ^ rig.near.wait.len() as u64),
        max_shrink_time: 5000,
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&(script(), script()), |(near, far)| {
        let (mut peer, mut link) = rig.pair();
        peer.ask::<()>(Order::Report);
        peer.request(Order::Play(far));
        let near = play(&mut link, &near).unwrap();
        let far: Log = peer.answer().unwrap();
        prop_assert_eq!(near.sent, far.received);
        prop_assert_eq!(far.sent, near.received);
        peer.part(link);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
