//! A writer with honest readers of each kind, who come late and follow it to other memory, and with
//! a subscriber that writes anything to its page.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::layout::{InlineBuffer, Page, Stamp};
use crate::memory::{ReadOnlyMemory, WritableMemory, pool_start};
use crate::outlet::copy_kept;
use crate::reader::{LOAN_PIN, Reader};
use crate::roster::{Link, Member, Roster};
use crate::settings::{Delivery, Limits};
use crate::sizes::{INLINE, PINS};
use crate::writer::Writer;

const LONGEST: usize = 40_000;
const WINDOW: usize = 3;
const KINDS: [Delivery; 3] = [Delivery::Every, Delivery::Latest, Delivery::Recent(WINDOW)];

impl Link for Rc<Page> {
    fn page(&self) -> &Page {
        self
    }

    fn wake(&self) -> ipc_core::Result<()> {
        Ok(())
    }

    fn is_trusted(&self) -> bool {
        true
    }
}

struct Honest {
    reader: Reader,
    delivery: Delivery,
    memory: ReadOnlyMemory,
    /// What it moves to at its next receive.
    new_memory: Option<ReadOnlyMemory>,
    page: Rc<Page>,
    /// The last message that it has received or was not there for, and how many it must have
    /// missed.
    last: u64,
    missed: u64,
    /// The pooled message that it holds.
    loan: Option<Range<usize>>,
}

impl Honest {
    /// Takes a message if there is one, and checks that it is the right one.
    fn receive(&mut self, lens: &[usize]) -> bool {
        if let Some(range) = self.loan.take() {
            assert!(self.memory.view().bytes(range).lend() == message(self.last, lens));
        }
        self.reader.end_loan(&self.page);
        if let Some(memory) = self.new_memory.take() {
            self.memory = memory;
        }
        let (sent, found) =
            (lens.len() as u64, self.reader.look(self.memory.ring(), &self.page, LOAN_PIN));
        let Some(found) = found.unwrap() else {
            assert_eq!(self.last, sent);
            return false;
        };
        self.reader.take(&self.page, &found, true);
        let before = self.last.max(sent.saturating_sub(self.delivery.window().unwrap_or(sent)));
        (self.missed, self.last) = (self.missed + before - self.last, before + 1);
        assert_eq!(self.reader.missed(), self.missed);
        match found.pooled() {
            Some(range) => {
                self.memory.reach(range.end).unwrap();
                self.loan = Some(range);
            }
            None => assert_eq!(self.reader.inline(&found), message(self.last, lens)),
        }
        true
    }
}

fn message(number: u64, lens: &[usize]) -> Vec<u8> {
    vec![number as u8; lens[number as usize - 1]]
}

struct Publisher {
    limits: Limits,
    writer: Writer<Rc<Page>>,
    roster: Arc<Roster<Rc<Page>>>,
    memory: WritableMemory,
    /// The lengths of all that it has sent.
    lens: Vec<usize>,
}

impl Publisher {
    #[allow(clippy::arc_with_non_send_sync, reason = "a writer takes its roster in an `Arc`")]
    fn new(limits: Limits) -> Self {
        let (roster, slots) = (Arc::new(Roster::new()), limits.slots(WINDOW as u64));
        let writer = Writer::new(limits, pool_start(slots), Arc::clone(&roster));
        let memory = WritableMemory::create(1, slots, 0).unwrap();
        Self { limits, writer, roster, memory, lens: Vec::new() }
    }

    fn admit(&self, delivery: Delivery) -> Honest {
        let (page, retain) = (Rc::<Page>::default(), self.limits.retain as u64);
        let member = Member::new(Rc::clone(&page), delivery, true);
        let first = self.roster.admit(self.memory.ring(), member, retain, |_| false);
        let retained = retain.min(delivery.window().unwrap_or(retain));
        let last = (self.lens.len() as u64).saturating_sub(retained);
        let (reader, memory) = (Reader::new(delivery, first), self.memory.files().map().unwrap());
        Honest { reader, delivery, memory, new_memory: None, page, last, missed: 0, loan: None }
    }

    fn reclaim(&mut self) -> bool {
        self.writer.release_newcomers();
        self.writer.reclaim(self.memory.ring())
    }

    fn send(&mut self, len: usize) {
        if !self.writer.has_room() && !self.reclaim() {
            return assert!(self.writer.arm().is_some());
        }
        self.lens.push(len);
        let (number, stamp) = (self.writer.next(), Stamp::default());
        if len <= INLINE {
            let buffer = InlineBuffer([number as u8; INLINE]);
            self.writer.publish_inline(self.memory.ring(), &buffer, len, stamp);
            return;
        }
        if self.writer.reclaim_is_due(len) {
            self.reclaim();
        }
        let offset = self.writer.find_space(len);
        self.memory.bytes_mut(offset, len).unwrap().copy_from(&message(number, &self.lens));
        self.writer.publish_pooled(self.memory.ring(), offset..offset + len, stamp);
    }

    fn move_on(&mut self) {
        self.writer.follow_roster();
        self.memory = copy_kept(&mut self.writer, &self.memory, |_| Ok(())).unwrap().0;
    }
}

/// Each step is a choice of action and its argument. The honest readers must get exactly what their
/// kind promises, and the memory must stay within its bound.
pub fn hostile_subscriber(settings: u8, steps: &[(u8, u64)]) {
    let (settings, limits) = (usize::from(settings), Limits::default());
    let limits = Limits { retain: settings / 8 % 4, ..limits.backlog(settings % 8) };
    let mut publisher = Publisher::new(limits);
    let hostile = publisher.admit(KINDS[settings / 32 % 3]).page;
    let mut honest = KINDS.map(|delivery| publisher.admit(delivery));
    for &(choice, word) in steps {
        let which = usize::from(choice / 16);
        let flag = &hostile.subscriber_flag.0;
        match (choice % 16, which) {
            (0, _) => hostile.cursor.0.store(word, Relaxed),
            (1, 0..12) => {
                let leaving = &honest[which % 3];
                publisher.roster.forget(|page| Rc::ptr_eq(page, &leaving.page));
                honest[which % 3] = publisher.admit(leaving.delivery);
            }
            (1, _) => {
                publisher.move_on();
                honest
                    .iter_mut()
                    .for_each(|it| it.new_memory = publisher.memory.files().map().ok());
            }
            (2, _) => hostile.pins.0[which % PINS].store(word, Relaxed),
            (3, 0) => flag.close(),
            (3, 1) => _ = publisher.roster.disconnect(|page| Rc::ptr_eq(page, &hostile)),
            (3, 2..6) => flag.raise(),
            (3, 6..10) => flag.lower(),
            (3, 10) => hostile.publisher_flag.0.close(),
            (3, 11) => hostile.status.0.store(word as u32, Relaxed),
            (3, _) => _ = publisher.roster.forget(|_| false),
            (4..8, _) => _ = honest[0].receive(&publisher.lens),
            (8, _) => _ = honest[1 + which % 2].receive(&publisher.lens),
            _ => publisher.send(word as usize % LONGEST),
        }
        // The backlog, the retained or recent, the pins and the next, each beside a gap that is too
        // small.
        let in_use = limits.backlog + WINDOW + (PINS + 3) + 1;
        assert!(publisher.memory.size() <= (256 << 10) + 2 * in_use * LONGEST);
    }
    honest.iter_mut().for_each(|reader| while reader.receive(&publisher.lens) {});
    assert_eq!(honest[0].reader.missed(), 0);
}
