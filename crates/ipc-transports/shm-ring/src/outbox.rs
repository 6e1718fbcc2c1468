//! The sending side of the [protocol](crate::protocol). Nothing here waits, and only allocating or
//! releasing memory makes a system call.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ipc_core::{Error, Result};
use ipc_sys::SharedBytesMut;

use crate::inbox::TAIL_STEP;
use crate::kept;
use crate::layout::{
    BUFFERS, LAP_START, LEASE, MAX_INLINE_RECORD, MAX_OVERFLOW_RECORD, RING_CAPACITY,
};
use crate::overflow::{self, Holder};
use crate::pool::Buffer;
use crate::region::Region;
use crate::space::{Areas, Gap, Space};
use crate::word::{Area, BufferId, Spot, WORD, Word, record_size};

/// How far ahead of the head the ring's cache lines are fetched.
const FETCH_AHEAD: u32 = 1 << 10;
/// The longest record that is fetched whole. glibc copies more than this with `rep movsb`, which is
/// several times slower on some processors while its destination is being prefetched.
const MOST_FETCHED: u32 = 2112;

/// The place of a record that is past the outbox's `end`.
#[derive(Clone, Copy, Debug)]
struct Detour {
    gap: Gap,
    /// Whether it holds the overflow's lock.
    is_locked: bool,
    /// How much of the overflow keeps its memory if the send is abandoned.
    kept: u32,
}

#[derive(Debug)]
pub(crate) struct Outbox {
    pub(crate) region: Region,
    pub(crate) limit: usize,
    /// The longest message that goes in a record before `end`.
    record_limit: usize,

    /// The buffer that was last taken for the ring.
    last: Option<BufferId>,
    /// How many messages this side has put on the line, modulo 2.
    sent: bool,
    /// The `sent` and `seen` bits, as this side's next words carry them.
    counts: Word,
    head: u32,
    /// Records can go in up to here with no further check.
    end: u32,
    /// Where the record that is being written goes, if it does not fit before `end`.
    detour: Option<Detour>,
    space: Space,
    /// See [`Options::capacity`](ipc_core::Options::capacity).
    capacity: usize,
    /// The length of the last message in each buffer.
    buffered: [u32; BUFFERS],
}

impl Outbox {
    pub(crate) fn new(mut region: Region, limit: usize, capacity: usize) -> Self {
        let head = region.head().load(Relaxed) & !7;
        let spot = Spot { area: Area::Ring, offset: head % RING_CAPACITY };
        region.enter(head, spot);
        Self {
            space: Space::new(head, spot, region.size_of(Area::Overflow)),
            region,
            limit,
            record_limit: limit.min(MAX_INLINE_RECORD),
            last: None,
            sent: false,
            counts: Word::count(false),
            head,
            end: head,
            detour: None,
            capacity,
            buffered: [0; BUFFERS],
        }
    }

    /// The acknowledgement of a peer that has taken all that this side has sent, and so is done
    /// with the line.
    #[inline(always)]
    pub(crate) fn full_ack(&self) -> Word {
        Word::ack(self.sent, self.head)
    }

    /// Whether the peer's `word` shows that it had taken all of this side's records.
    #[inline(always)]
    pub(crate) fn is_drained_by(&self, word: Word) -> bool {
        word.acks_tail(self.head)
    }

    /// How many messages this side has put on the line, modulo 2.
    pub(crate) fn sent(&self) -> bool {
        self.sent
    }

    /// See [`Bell::reached`](crate::Bell::reached).
    #[inline(always)]
    pub(crate) fn position(&self) -> u32 {
        self.head | u32::from(self.sent)
    }

    /// Sets what the next messages report as taken from the line.
    #[inline(always)]
    pub(crate) fn report(&mut self, seen: bool) {
        self.counts = Word::count(self.sent).with(Word::ack(seen, 0));
    }

    /// Sets whether the next records say that their message has descriptors.
    pub(crate) fn flag_fds(&mut self, has_fds: bool) {
        self.counts = self.counts.with_fds(has_fds);
    }

    /// The word for a message from a side that has taken `tail` bytes from the other ring.
    #[inline(always)]
    fn word(&self, len: usize, buffer: Option<BufferId>, tail: u32) -> Word {
        Word::new(len, buffer).with(self.counts).with(Word::ack(false, tail))
    }

    /// Puts a message on the line, which must be free. Its bytes are in `buffer` or the slot.
    #[inline(always)]
    pub(crate) fn publish_on_line(
        &mut self,
        len: usize,
        buffer: Option<BufferId>,
        seen: bool,
        tail: u32,
    ) {
        self.sent = !self.sent;
        self.report(seen);
        self.region.line().store(self.word(len, buffer, tail).0, Release);
    }

    /// Whether a record with `len` bytes in it is known to fit.
    #[inline(always)]
    pub(crate) fn has_record(&self, len: usize) -> bool {
        len <= self.record_limit && record_size(len) <= self.end.wrapping_sub(self.head)
    }

    /// Takes a free buffer for `len` bytes, as [`Buffer::take`] does.
    pub(crate) fn take_buffer(&mut self, len: usize, last: Option<BufferId>) -> Option<Buffer> {
        let buffer = Buffer::take(&self.region, len, last)?;
        self.buffered[buffer.id().index()] = len as u32;
        Some(buffer)
    }

    /// Finds a place for a message of `len` bytes, and returns its buffer if it gets one. `None`
    /// means that there is no room yet. Unless it is then published, [`cancel`](Self::cancel) must
    /// follow.
    pub(crate) fn reserve(&mut self, len: usize) -> Option<Result<Option<Buffer>>> {
        let (mut buffer, gap) = match self.find_room(len, self.last)? {
            Ok(room) => room,
            Err(refusal) => return Some(Err(refusal)),
        };
        let size = record_size(if buffer.is_some() { 0 } else { len });
        let mut prepared = gap.map_or(Some(Ok(())), |gap| self.prepare(gap, size))?;
        if let Some(buffer) = &mut buffer {
            self.last = Some(buffer.id());
            prepared = prepared.and_then(|()| buffer.grow(len));
        }
        Some(prepared.map(|()| buffer).inspect_err(|_| self.cancel(true)))
    }

    /// Whether [`reserve`](Self::reserve) would return a place or an error, and not `None`.
    pub(crate) fn has_room(&mut self, len: usize) -> bool {
        match self.find_room(len, None) {
            Some(Ok((_, Some(gap)))) if self.needs_lock(gap) => {
                Holder::Sender.can_lock(&self.region)
            }
            room => room.is_some(),
        }
    }

    /// The message's buffer if it gets one, and its record's gap if that is not before `end`. A
    /// long message goes in its record only when the buffers have run out, or in a burst that has
    /// filled the ring.
    fn find_room(
        &mut self,
        len: usize,
        last: Option<BufferId>,
    ) -> Option<Result<(Option<Buffer>, Option<Gap>)>> {
        let overflow_has_memory = self.region.overflow_extent().load(Relaxed) > 0;
        let is_inline = len <= MAX_INLINE_RECORD
            || len <= self.record_limit && overflow_has_memory && self.may_overflow(len);
        let buffer = (!is_inline).then(|| self.take_buffer(len, last)).flatten();
        let inline = if buffer.is_some() { 0 } else { len };
        if self.has_record(inline) {
            return Some(Ok((buffer, None)));
        }
        let (tail, known) = (self.region.tail().load(Acquire), self.space.tail());
        if tail % WORD != 0 || tail.wrapping_sub(known) > self.head.wrapping_sub(known) {
            return Some(Err(Error::protocol("the peer's tail is outside the ring's contents")));
        }
        self.space.free_up_to(tail);
        let areas = Areas {
            ring: inline <= MAX_INLINE_RECORD,
            overflow: self.may_overflow(inline),
            overflow_has_memory,
        };
        Some(Ok((buffer, Some(self.space.find(self.head, record_size(inline), areas)?))))
    }

    /// Whether less than the capacity is waiting. Only the backlog's size with headers and padding
    /// is known, so the payload is estimated: the messages are assumed to be as long as this one,
    /// but from 8 to 64 bytes.
    fn may_overflow(&self, len: usize) -> bool {
        let backlog = u64::from(self.head.wrapping_sub(self.space.tail()));
        let typical = len.clamp(8, 64);
        let waiting = backlog * typical as u64 / u64::from(record_size(typical));
        // The receiver may hold a message, and has not yet given back all that it has read.
        let most = (self.capacity + len) as u64 + u64::from(TAIL_STEP);
        if len <= MAX_INLINE_RECORD {
            return waiting < most;
        }
        let in_use = self.region.in_use(self.region.side()).load(Relaxed);
        // Kept messages do not count as waiting, and nothing tells which buffers they are in. So
        // while any is kept, no buffer is counted.
        let out = (0..BUFFERS).filter(|index| in_use >> index & 1 != 0 && !kept::any(in_use));
        let in_buffers: u64 = out.map(|index| u64::from(self.buffered[index])).sum();
        // For longer messages, the large buffers alone hold the capacity.
        len <= self.capacity / 2 && waiting + in_buffers < most
    }

    fn needs_lock(&self, gap: Gap) -> bool {
        [gap.spot, self.space.at_head(self.head)].iter().any(|spot| spot.area == Area::Overflow)
    }

    /// Makes `gap` ready for a record of `size` bytes, unless the receiver is giving memory back.
    fn prepare(&mut self, mut gap: Gap, size: u32) -> Option<Result<()>> {
        let is_locked = self.needs_lock(gap);
        if !is_locked && gap.spot == self.space.at_head(self.head) {
            self.end = self.head.wrapping_add(gap.len - WORD);
            return Some(Ok(()));
        }
        if is_locked && !Holder::Sender.try_lock(&self.region) {
            return None;
        }
        gap.len = gap.len.min(LEASE);
        let kept = match (gap.spot.area, self.space.at_head(self.head).area) {
            (Area::Ring, _) => u32::MAX,
            // The last lease may reach into the gap.
            (_, Area::Overflow) => gap.spot.offset + LEASE,
            _ if gap.spot.offset == LAP_START => 0,
            _ => gap.spot.offset,
        };
        let kept = kept.max(self.region.overflow_extent().load(Relaxed));
        self.detour = Some(Detour { gap, is_locked, kept });
        Some(match gap.spot.area {
            Area::Ring => Ok(()),
            Area::Overflow => {
                overflow::grow(&mut self.region, gap.spot.offset + gap.len.max(size + WORD))
            }
        })
    }

    /// Whether the reserved record must be published by
    /// [`publish_anywhere`](Self::publish_anywhere).
    pub(crate) fn has_detour(&self) -> bool {
        self.detour.is_some()
    }

    /// Whether the reservation holds the overflow's lock.
    pub(crate) fn holds_lock(&self) -> bool {
        self.detour.is_some_and(|detour| detour.is_locked)
    }

    /// Abandons the reservation, and releases the lock and the memory that it added, which the
    /// receiver knows nothing of. A forked child leaves both to its parent unless it `is_owned`.
    pub(crate) fn cancel(&mut self, is_owned: bool) {
        if let Some(detour) = self.detour.take().filter(|detour| detour.is_locked && is_owned) {
            overflow::shrink_to(&mut self.region, detour.kept);
            Holder::Sender.unlock(&self.region);
        }
    }

    /// The bytes of a record that [is known to fit](Self::has_record).
    #[inline(always)]
    pub(crate) fn record_bytes(&mut self, len: usize) -> SharedBytesMut<'_> {
        self.region.record_bytes_mut(self.head, len)
    }

    /// The bytes of the reserved record, wherever that is.
    pub(crate) fn reserved_bytes(&mut self, len: usize) -> SharedBytesMut<'_> {
        let spot = self.detour.map_or_else(|| self.space.at_head(self.head), |it| it.gap.spot);
        self.region.bytes_after_mut(spot, len)
    }

    /// Publishes a record that is known to fit, for a message of at most the reserved length.
    #[inline(always)]
    pub(crate) fn publish_in_ring(&mut self, len: usize, buffer: Option<Buffer>, tail: u32) {
        let (region, position) = (&self.region, self.head);
        let size = record_size(if buffer.is_none() { len } else { 0 });
        let word = self.word(len, buffer.map(|buffer| buffer.pass_on().id()), tail);
        let head = position.wrapping_add(size);
        let (end_word, header, shared_head) =
            (region.header(head), region.header(position), region.head());
        self.head = head;
        end_word.store(Word::NONE.0, Relaxed);
        header.store(word.0, Release);
        shared_head.store(head, Release);
        if self.end.wrapping_sub(head) > FETCH_AHEAD + size {
            let ahead = head.wrapping_add(FETCH_AHEAD);
            region.prefetch_ring(ahead, 1);
            // In a burst the next record is likely to be as long, and stores would fetch its lines
            // one by one.
            if (128..=MOST_FETCHED).contains(&size) && region.spot(head).area == Area::Overflow {
                region.prefetch_ring(ahead.wrapping_add(64), size - 64);
            }
        }
    }

    /// Publishes a reserved record, wherever it lies. Any jump is stored last, so that the receiver
    /// always finds a record after it.
    pub(crate) fn publish_anywhere(&mut self, len: usize, buffer: Option<Buffer>, tail: u32) {
        let Some(Detour { gap, is_locked, .. }) = self.detour.take() else {
            return self.publish_in_ring(len, buffer, tail);
        };
        let from = self.space.at_head(self.head);
        if gap.spot != from {
            self.head = self.head.wrapping_add(WORD);
            self.region.enter(self.head, gap.spot);
            self.space.jumped(self.head, gap.spot);
            let is_ring = gap.spot.area == Area::Ring;
            let longest = if is_ring { MAX_INLINE_RECORD } else { MAX_OVERFLOW_RECORD };
            self.record_limit = self.limit.min(longest);
        }
        let size = record_size(if buffer.is_none() { len } else { 0 });
        self.end = self.head.wrapping_add(size.max(gap.len - WORD));
        self.publish_in_ring(len, buffer, tail);
        if gap.spot != from {
            self.region.word_at(from).store(Word::jump(gap.spot).0, Release);
        }
        if is_locked {
            Holder::Sender.unlock(&self.region);
        }
    }
}
