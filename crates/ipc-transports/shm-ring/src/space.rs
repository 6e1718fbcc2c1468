//! Where the sender's next records go. The receiver only follows its jumps.
//!
//! Records cycle through the ring while they fit. Then they cycle through the overflow, of which
//! only as much is used as the backlog needs. They return to the ring once the receiver has given
//! the overflow's memory back.

use std::collections::VecDeque;

use crate::layout::{LAP_START, LEASE, LEAST_LAP, RING_CAPACITY};
use crate::word::{Area, Spot, WORD};

/// Free bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Gap {
    pub(crate) spot: Spot,
    pub(crate) len: u32,
}

/// Records that lie one after the other, from a position up to the jump to the next stretch.
#[derive(Clone, Copy, Debug)]
struct Stretch {
    position: u32,
    spot: Spot,
}

/// The parts of the ring and the overflow that the receiver has yet to give back.
#[derive(Debug)]
pub(crate) struct Space {
    /// Oldest first, and never empty. The first starts at the receiver's tail.
    stretches: VecDeque<Stretch>,
    overflow_size: u32,
}

impl Space {
    /// An empty space, with the head at `position` and `spot`.
    pub(crate) fn new(position: u32, spot: Spot, overflow_size: u32) -> Self {
        Self { stretches: [Stretch { position, spot }].into(), overflow_size }
    }

    /// The receiver's tail, as it was last [given](Self::free_up_to).
    pub(crate) fn tail(&self) -> u32 {
        self.stretches[0].position
    }

    /// Notes a new tail, which lies between the last and the head.
    pub(crate) fn free_up_to(&mut self, tail: u32) {
        let (old, freed) = (self.tail(), tail.wrapping_sub(self.tail()));
        while self.stretches.get(1).is_some_and(|next| next.position.wrapping_sub(old) <= freed) {
            self.stretches.pop_front();
        }
        let first = &mut self.stretches[0];
        first.spot.offset += tail.wrapping_sub(first.position);
        first.position = tail;
    }

    /// Notes a jump, after which the record at `position` lies at `spot`.
    pub(crate) fn jumped(&mut self, position: u32, spot: Spot) {
        self.stretches.push_back(Stretch { position, spot });
    }

    /// The place for a record of `size` bytes. Unless that starts at the `head`, it takes a jump.
    pub(crate) fn find(&self, head: u32, size: u32, areas: Areas) -> Option<Gap> {
        let backlog = head.wrapping_sub(self.tail());
        let here = self.at_head(head);
        let in_area = |area, within| {
            let fits = |gap: &Gap| gap.len >= size + WORD;
            let stay = self.gap_at(here, head, within).filter(|gap| gap.spot.area == area);
            stay.filter(fits).or_else(|| self.largest_gap(area, head, within).filter(fits))
        };
        let ring = || areas.ring.then(|| in_area(Area::Ring, RING_CAPACITY)).flatten();
        let overflow = || {
            let needed = (backlog + backlog / 8).saturating_add(size + 2 * LEASE);
            let needed = needed.max(LEAST_LAP).min(self.overflow_size);
            let places = [needed, self.overflow_size].into_iter().filter(|_| areas.overflow);
            places.into_iter().find_map(|within| in_area(Area::Overflow, within))
        };
        if here.area == Area::Overflow && areas.overflow_has_memory {
            overflow().or_else(ring)
        } else {
            ring().or_else(overflow)
        }
    }

    /// Where the `head` is.
    pub(crate) fn at_head(&self, head: u32) -> Spot {
        let Stretch { position, spot } = self.stretches[self.stretches.len() - 1];
        Spot { offset: spot.offset + head.wrapping_sub(position), ..spot }
    }

    /// The offsets that are in use in `area`, with the word at the `head`.
    fn in_use(&self, area: Area, head: u32) -> impl Iterator<Item = (u32, u32)> {
        let later = self.stretches.iter().skip(1).map(|next| next.position);
        let stretches = self.stretches.iter().zip(later.chain([head.wrapping_add(WORD)]));
        stretches
            .filter(move |(it, _)| it.spot.area == area)
            .map(|(it, end)| (it.spot.offset, it.spot.offset + end.wrapping_sub(it.position)))
    }

    /// The free bytes from the word at the head on, below the offset `within`.
    fn gap_at(&self, here: Spot, head: u32, within: u32) -> Option<Gap> {
        let starts = self.in_use(here.area, head).map(|(start, _)| start);
        let end = starts.filter(|&start| start > here.offset).fold(within, u32::min);
        Some(Gap { spot: here, len: end.checked_sub(here.offset)? })
    }

    /// The largest gap of `area` below the offset `within`. Taking it keeps the stretches few.
    fn largest_gap(&self, area: Area, head: u32, within: u32) -> Option<Gap> {
        let gap_from = |offset: u32| {
            let ahead = self.in_use(area, head).filter(|&(_, end)| end > offset);
            let end = ahead.map(|(start, _)| start).fold(within, u32::min);
            Gap { spot: Spot { area, offset }, len: end.saturating_sub(offset) }
        };
        let ends = self.in_use(area, head).map(|(_, end)| end);
        ends.chain([LAP_START]).map(gap_from).max_by_key(|gap| gap.len)
    }
}

/// Where a record may go.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Areas {
    pub(crate) ring: bool,
    pub(crate) overflow: bool,
    pub(crate) overflow_has_memory: bool,
}
