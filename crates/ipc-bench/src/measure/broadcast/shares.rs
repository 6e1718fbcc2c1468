//! Which of a part's messages each of several publishers sends.
//!
//! Sequence numbers are dealt to the publishers in turn, and each sends its own at its own pace. So
//! a message's sequence number tells a subscriber whose it is, and what that publisher's next must
//! be.

use std::iter::StepBy;
use std::ops::Range;

use ipc_consumer::series::Series;

use crate::measure::parts::Pace;

/// How many of `publishers` send at this `pace`. Single messages come from the first, while the others idle.
pub(super) fn senders(publishers: u32, pace: Pace) -> u32 {
    if let Pace::OneByOne = pace { 1 } else { publishers }
}

/// The indices, among `count` messages, of those that the publisher with this `index` sends.
pub(super) fn share(index: u32, senders: u32, count: u64) -> StepBy<Range<u64>> {
    (if index < senders { index.into() } else { count }..count).step_by(senders as usize)
}

/// For a subscriber: the place of each sender's next message.
pub(super) struct Due {
    first: u32,
    places: Vec<u32>,
}

impl Due {
    /// For a part whose `first` message has this sequence number.
    pub(super) fn new(first: u32, senders: u32) -> Self {
        Self { first, places: (0..senders).collect() }
    }

    /// Makes `series` go on with the next message of whoever `message` claims to be from, and returns its
    /// place. A message that is nobody's next then fails the check.
    #[inline(always)]
    pub(super) fn seek(&mut self, series: &mut Series, message: &[u8]) -> usize {
        let claimed = series.sequence_of(message).map(|it| it.wrapping_sub(self.first));
        let (senders, sender) =
            (self.places.len(), self.places.iter().position(|&it| Some(it) == claimed));
        let due = &mut self.places[sender.unwrap_or(0)];
        let place = std::mem::replace(due, due.wrapping_add(senders as u32));
        series.seek(self.first.wrapping_add(place));
        place as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn publishers_may_overtake_each_other_but_not_themselves() {
        let accepts = |places: &[u32]| {
            let (mut sent, mut series, mut due) =
                (Series::requests(8), Series::requests(8), Due::new(9, 2));
            places.iter().all(|place| {
                sent.seek(9 + place);
                let message = sent.stamped();
                due.seek(&mut series, message) == *place as usize && series.matches(message)
            })
        };
        assert!(accepts(&[1, 3, 0, 2, 5]));
        assert!(!accepts(&[1, 5]) && !accepts(&[0, 0]) && !accepts(&[2]));
    }
}
