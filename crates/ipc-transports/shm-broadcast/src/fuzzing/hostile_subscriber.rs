//! A writer with two honest readers, and a third subscriber that writes anything to its page.

use std::ops::Range;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use crate::layout::{InlineBuffer, Page};
use crate::memory::{ReadOnlyMemory, SealedFile, WritableMemory, pool_start};
use crate::reader::{LOAN_PIN, Reader};
use crate::settings::{Delivery, Limits};
use crate::sizes::{INLINE, PINS};
use crate::writer::{Link, Writer};

const LONGEST: usize = 40_000;

impl Link for Rc<Page> {
    fn page(&self) -> &Page {
        self
    }

    fn wake(&self) -> ipc_core::Result<()> {
        Ok(())
    }
}

struct Honest {
    reader: Reader,
    memory: ReadOnlyMemory,
    page: Rc<Page>,
    received: u64,
    /// The pooled message that it holds, and its number.
    loan: Option<(Range<usize>, u64)>,
}

impl Honest {
    /// Takes a message if there is one. `lens` are those of all that were sent.
    fn receive(&mut self, lens: &[usize]) -> bool {
        if let Some((range, number)) = self.loan.take() {
            assert!(self.memory.view().bytes(range).lend() == message(number, lens));
        }
        self.reader.end_loan(&self.page);
        let found = self.reader.look(self.memory.view().ring(), &self.page, LOAN_PIN).unwrap();
        let Some(found) = found else { return false };
        self.reader.take(&self.page, &found, true);
        self.received += 1;
        let number = self.received + self.reader.missed();
        match found.pooled() {
            Some(range) => {
                self.memory.reach(range.end).unwrap();
                self.loan = Some((range, number));
            }
            None => assert_eq!(self.reader.inline(&found), message(number, lens)),
        }
        true
    }
}

fn message(number: u64, lens: &[usize]) -> Vec<u8> {
    vec![number as u8; lens[number as usize - 1]]
}

/// Each step is a choice of action and its argument. The honest readers must get what was sent,
/// and the memory must stay within its bound.
pub fn hostile_subscriber(backlog: u8, steps: &[(u8, u64)]) {
    let limits = Limits::default().backlog(usize::from(backlog % 8));
    let mut memory = WritableMemory::create(limits.slots()).unwrap();
    let mut writer = Writer::new(limits, pool_start(limits.slots()));
    let mut admit = |delivery| {
        let page = Rc::<Page>::default();
        writer.admit(Rc::clone(&page), delivery, true, 1);
        page
    };
    let hostile = admit(if backlog < 128 { Delivery::Every } else { Delivery::Latest });
    let mut honest = [Delivery::Every, Delivery::Latest].map(|delivery| {
        let file = memory.for_subscriber(true).unwrap().as_fd().try_clone_to_owned().unwrap();
        let file = SealedFile::check(file).unwrap();
        let memory = ReadOnlyMemory::open(&file, limits.slots()).unwrap();
        let (reader, page) = (Reader::new(delivery, 1), admit(delivery));
        Honest { reader, memory, page, received: 0, loan: None }
    });
    let mut lens = Vec::new();
    for &(choice, word) in steps {
        let which = usize::from(choice / 16);
        let flag = &hostile.subscriber_flag.0;
        match (choice % 16, which) {
            (0 | 1, _) => hostile.cursor.0.store(word, Relaxed),
            (2, _) => hostile.pins.0[which % PINS].store(word, Relaxed),
            (3, 0) => flag.close(),
            (3, 1) if writer.members().len() == 3 => writer.disconnect(0),
            (3, 2..6) => flag.raise(),
            (3, 6..10) => flag.lower(),
            (3, 10) => hostile.publisher_flag.0.close(),
            (3, 11) => hostile.status.0.store(word as u32, Relaxed),
            (3, _) => writer.forget(|_| false),
            (4..8, _) => _ = honest[0].receive(&lens),
            (8, _) => _ = honest[1].receive(&lens),
            _ if writer.has_room() || writer.arm(memory.ring()) => {
                lens.push(word as usize % LONGEST);
                send(&mut writer, &mut memory, &lens);
            }
            _ => assert!(writer.slowest().is_some()),
        }
        // The backlog, the newest, the pins and the next, each beside a gap that is too small.
        let in_use = limits.backlog + 1 + (PINS + 2) + 1;
        assert!(memory.size() <= (256 << 10) + 2 * in_use * LONGEST);
    }
    for reader in &mut honest {
        while reader.receive(&lens) {}
        assert_eq!(reader.received + reader.reader.missed(), lens.len() as u64);
    }
    assert_eq!(honest[0].reader.missed(), 0);
}

fn send(writer: &mut Writer<Rc<Page>>, memory: &mut WritableMemory, lens: &[usize]) {
    let message = message(writer.next(), lens);
    if message.len() <= INLINE {
        let buffer = InlineBuffer([writer.next() as u8; INLINE]);
        writer.publish_inline(memory.ring(), &buffer, message.len());
        return;
    }
    let offset = writer.find_space(memory.ring(), message.len());
    memory.bytes_mut(offset, message.len()).unwrap().copy_from(&message);
    writer.publish_pooled(memory.ring(), offset, message.len());
}
