//! Giving memory back.

use std::time::Duration;

use super::pair;
use crate::{Deadline, Error, Transport, pool};

#[test]
fn a_waiting_receiver_gives_back_what_a_burst_took() {
    let [mut host, mut guest] = pair(8 << 20);
    let memory = host.0.sender.outbox.region.clone();
    let message = vec![7; 8 << 20];
    for _ in 0..2 {
        (0..3).for_each(|_| host.send(&message).unwrap());
        (0..3).for_each(|_| assert!(guest.recv().unwrap() == message));
        assert!(pool::backed_bytes(&memory, &[0, 1]) >= 3 * (8 << 20));
        let give_up = Deadline::after(Duration::from_secs(60));
        while pool::backed_bytes(&memory, &[0, 1]) > 0 {
            assert!(!give_up.has_passed());
            let waited = guest.recv_timeout(Duration::from_millis(50));
            assert!(matches!(waited, Err(Error::TimedOut { .. })));
        }
    }
}
