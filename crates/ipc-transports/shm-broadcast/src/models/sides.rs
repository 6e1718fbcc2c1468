//! A publisher and a subscriber that always sleep, with models of the pool and the socket.

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{
    AtomicU64,
    Ordering::{Relaxed, Release},
};

use ipc_core::Error;
use loom::cell::UnsafeCell;
use loom::sync::{Condvar, Mutex};

use crate::layout::{ENDED, Header, InlineBuffer, Page, Ring, Slot, Stamp};
use crate::reader::{self, Reader};
use crate::roster::{Link, Member, Roster};
use crate::settings::{Delivery, Limits};
use crate::sizes::INLINE;
use crate::writer::Writer;

/// A pooled message is so long that each send looks for memory to reuse.
const POOLED_LEN: usize = 1 << 20;

#[derive(Clone, Copy)]
pub enum Place {
    Slot,
    Pool,
}

/// Room for one pooled message. Loom watches the cell, and the number is not its business.
#[derive(Default)]
struct Buffer {
    bytes: UnsafeCell<()>,
    number: AtomicU64,
}

struct Memory {
    header: Header,
    slots: Vec<Slot>,
    pool: [Buffer; 4],
}

impl Memory {
    fn ring(&self) -> Ring<'_> {
        Ring { header: &self.header, slots: &self.slots }
    }
}

/// What one side sleeps on: whether a byte has come.
#[derive(Default)]
struct Input(Mutex<bool>, Condvar);

impl Input {
    fn write(&self) {
        *self.0.lock().unwrap() = true;
        self.1.notify_one();
    }

    fn read(&self) {
        let mut has_byte = self.0.lock().unwrap();
        while !std::mem::take(&mut *has_byte) {
            has_byte = self.1.wait(has_byte).unwrap();
        }
    }
}

#[derive(Default)]
struct Peer {
    page: Page,
    input: Input,
}

impl Link for Arc<Peer> {
    fn page(&self) -> &Page {
        &self.page
    }

    fn wake(&self) -> Result<(), Error> {
        self.input.write();
        Ok(())
    }

    fn is_trusted(&self) -> bool {
        true
    }
}

/// What admits subscribers, on any thread.
#[derive(Clone)]
pub struct Desk {
    roster: Arc<Roster<Arc<Peer>>>,
    memory: Rc<Memory>,
    input: Arc<Input>,
    retain: u64,
}

impl Desk {
    pub fn admit(&self, delivery: Delivery) -> Subscriber {
        let peer = Arc::<Peer>::default();
        let member = Member::new(Arc::clone(&peer), delivery, true);
        let first = self.roster.admit(self.memory.ring(), member, self.retain, |_| false);
        let (memory, publisher) = (Rc::clone(&self.memory), Arc::clone(&self.input));
        Subscriber {
            reader: Reader::new(delivery, first),
            delivery,
            first,
            memory,
            peer,
            publisher,
        }
    }
}

pub struct Publisher {
    writer: Writer<Arc<Peer>>,
    pub desk: Desk,
    memory: Rc<Memory>,
}

impl Publisher {
    /// It has a backlog of one message, and room for subscribers with this `window`.
    pub fn new(retain: usize, window: u64) -> Self {
        let limits = Limits { retain, ..Limits::default().backlog(1) };
        let slots = (0..limits.slots(window)).map(|_| Slot::default()).collect();
        let memory = Rc::new(Memory { header: Header::default(), slots, pool: Default::default() });
        let (roster, input) = (Arc::new(Roster::new()), Arc::default());
        let writer = Writer::new(limits, 0, Arc::clone(&roster));
        let desk = Desk { roster, memory: Rc::clone(&memory), input, retain: retain as u64 };
        Self { writer, desk, memory }
    }

    fn reclaim(&mut self) -> bool {
        self.writer.release_newcomers();
        self.writer.reclaim(self.memory.ring())
    }

    pub fn wait_for_room(&mut self) {
        while !self.writer.has_room() && !self.reclaim() {
            if self.writer.arm().is_some() {
                self.desk.input.read();
            }
        }
    }

    pub fn send(&mut self, place: Place) {
        self.wait_for_room();
        if matches!(place, Place::Pool) && self.writer.reclaim_is_due(POOLED_LEN) {
            self.reclaim();
        }
        let (ring, number, stamp) = (self.memory.ring(), self.writer.next(), Stamp::default());
        match place {
            Place::Slot => {
                self.writer.publish_inline(ring, &InlineBuffer([number as u8; INLINE]), 9, stamp);
            }
            Place::Pool => {
                let offset = self.writer.find_space(POOLED_LEN);
                let buffer = &self.memory.pool[offset / POOLED_LEN];
                buffer.bytes.with_mut(|_| buffer.number.store(number, Relaxed));
                self.writer.publish_pooled(ring, offset..offset + POOLED_LEN, stamp);
            }
        }
    }

    pub fn drop_subscriber(&mut self) {
        self.desk.roster.disconnect(|_| true).unwrap().input.write();
        self.forget_departed();
    }

    pub fn forget_departed(&mut self) {
        self.desk.roster.forget(|_| false);
    }

    pub fn end(&mut self) {
        for member in self.desk.roster.members() {
            member.link.page.status.0.fetch_or(ENDED, Release);
            member.link.input.write();
        }
    }
}

pub struct Subscriber {
    reader: Reader,
    delivery: Delivery,
    pub first: u64,
    memory: Rc<Memory>,
    peer: Arc<Peer>,
    publisher: Arc<Input>,
}

impl Subscriber {
    /// The number that the next message's bytes hold, or `None` at the end.
    pub fn recv(&mut self, pin: usize) -> Option<u64> {
        let (ring, page) = (self.memory.ring(), &self.peer.page);
        self.reader.end_loan(page);
        let found = loop {
            match self.reader.look(ring, page, pin) {
                Ok(Some(found)) => break found,
                Ok(None) => self.sleep(),
                Err(Error::Disconnected { .. }) => return None,
                Err(other) => panic!("{other}"),
            }
        };
        self.reader.take(page, &found, true);
        if self.delivery == Delivery::Every {
            self.wake_publisher();
        }
        if let Some(range) = found.pooled() {
            let buffer = &self.memory.pool[range.start / POOLED_LEN];
            return Some(buffer.bytes.with(|_| buffer.number.load(Relaxed)));
        }
        let bytes = self.reader.inline(&found);
        assert_eq!(bytes, [bytes[0]; 9]);
        Some(bytes[0].into())
    }

    fn sleep(&self) {
        let page = &self.peer.page;
        let poll = || self.reader.is_ready(self.memory.ring(), page).then_some(());
        let block = || {
            self.peer.input.read();
            Ok::<(), Error>(())
        };
        while page.subscriber_flag.0.sleep(poll, block).unwrap().is_none() {}
    }

    fn wake_publisher(&self) {
        if self.peer.page.publisher_flag.0.take() {
            self.publisher.write();
        }
    }

    /// Checks that the pool's buffer at `index` holds message `number`.
    pub fn read_pool(&self, index: usize, number: u64) {
        let buffer = &self.memory.pool[index];
        assert_eq!(buffer.bytes.with(|_| buffer.number.load(Relaxed)), number);
    }

    pub fn missed(&self) -> u64 {
        self.reader.missed()
    }

    pub fn unpin(&self, pin: usize) {
        reader::unpin(&self.peer.page, pin);
    }

    pub fn leave(&mut self) {
        self.reader.leave(&self.peer.page);
        self.wake_publisher();
    }
}
