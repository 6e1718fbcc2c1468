//! The layout of the shared memory, and one buffer in it.

#![allow(unsafe_code)]

use std::fmt::Debug;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::{hint, mem};

use ipc_core::{Error, Result};
use ipc_link::fragment::Piece;
use ipc_link::rendezvous::{Arrival, Role, Session};
use ipc_sys::{Handle, SharedBytes, SharedBytesMut};

use crate::event::{self, Event};

/// The longest message that a buffer holds.
pub const CAPACITY: usize = 1 << 20;
/// A message up to this long follows the header, in the same cache line.
const SHORT: usize = 64 - size_of::<Header>();
/// Where a message longer than [`SHORT`] starts: past the pair of cache lines that the waiting side
/// polls.
const BODY: usize = 128;
/// How much further into its page each buffer starts than the one before. Copies between equal
/// page offsets are slow.
const STAGGER: usize = 768;
const PAGE: usize = 4096;

/// The buffers' order in memory. The shuttle (see the crate's docs) is in the middle, far from the
/// page offset at which a program's own large buffers start.
const OWN: [[usize; 2]; 2] = [[0, 1], [3, 4]];
const SHUTTLE: usize = 2;
const COUNT: usize = 5;

/// The start of a buffer.
#[repr(C)]
struct Header {
    /// One event for each role, signalled when the buffer is handed to that side.
    handed_to: [event::Room; 2],
    /// How many pieces went in this direction before this one.
    sequence: AtomicU32,
    /// An encoded [`Piece`].
    piece: AtomicU64,
}

const _: () = assert!(size_of::<Header>() == 16);

/// The memory behind a connection: the one thing in which the classic transports differ.
///
/// # Safety
/// A value that was made for `size` has that many writable bytes at [`start`](Self::start), which
/// is page-aligned. They stay there until it is dropped, and it makes no reference to them.
pub unsafe trait Memory: Debug + Send + Sync + 'static {
    /// `size` bytes of zeros with storage reserved for all of them, and a handle for the client.
    fn create(arrival: &Arrival, size: usize) -> Result<(Self, Handle)>
    where
        Self: Sized;

    /// Maps what the listener created.
    fn open(session: &mut Session, size: usize) -> Result<Self>
    where
        Self: Sized;

    /// The first byte.
    fn start(&self) -> NonNull<u8>;
}

/// Where the buffers lie. Both sides derive it from the agreed limit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Layout {
    capacity: usize,
}

/// One side's view of all the buffers.
pub(super) struct Buffers {
    pub(super) shuttle: Buffer,
    pub(super) outward: [Buffer; 2],
    pub(super) inward: [Buffer; 2],
}

impl Layout {
    pub(super) fn for_limit(limit: usize) -> Self {
        Self { capacity: limit.min(CAPACITY) }
    }

    pub(super) fn size(self) -> usize {
        self.offset(COUNT)
    }

    fn offset(self, index: usize) -> usize {
        index * (self.capacity.next_multiple_of(PAGE) + STAGGER)
    }

    /// Divides `memory`, which was made for [`size`](Self::size). The host also sets it up.
    pub(super) fn buffers(self, memory: Arc<dyn Memory>, role: Role) -> Result<Buffers> {
        let buffer = |index, first_holder| {
            // SAFETY: the buffer lies within the memory, since `STAGGER` is more than `BODY`.
            let start = unsafe { memory.start().add(self.offset(index)) };
            // SAFETY: it is aligned, and a header is all atomics, valid whatever the peer writes.
            let header: &Header = unsafe { start.cast().as_ref() };
            // SAFETY: the buffer keeps the memory until after its events are dropped.
            let event = |to: Role| unsafe {
                Event::open(&header.handed_to[to as usize], role == Role::Host)
            };
            Ok::<_, Error>(Buffer {
                start,
                capacity: self.capacity,
                held: role == first_holder,
                pauses: 0,
                to_us: event(role)?,
                to_peer: event(role.other())?,
                _memory: Arc::clone(&memory),
            })
        };
        let pair = |sender: Role| {
            let [first, second] = OWN[sender as usize];
            Ok::<_, Error>([buffer(first, sender)?, buffer(second, sender)?])
        };
        let shuttle = buffer(SHUTTLE, Role::Guest)?;
        Ok(Buffers { shuttle, outward: pair(role)?, inward: pair(role.other())? })
    }
}

/// One side's view of a buffer. Only the side that holds it touches its bytes.
#[derive(Debug)]
pub(super) struct Buffer {
    start: NonNull<u8>,
    capacity: usize,
    held: bool,
    /// How many spin-loop pauses to make before polling the buffer for an answer.
    pauses: u8,
    /// Signalled while the buffer has been handed to us and not yet taken.
    pub(super) to_us: Event,
    to_peer: Event,
    _memory: Arc<dyn Memory>,
}

// SAFETY: the pointer leads into `_memory`, at bytes that only this value lends in this process.
unsafe impl Send for Buffer {}
// SAFETY: writing to those bytes takes `&mut self`.
unsafe impl Sync for Buffer {}

impl Buffer {
    #[inline(always)]
    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    #[inline(always)]
    pub(super) fn is_held(&self) -> bool {
        self.held
    }

    /// Takes the buffer, once `to_us` is signalled.
    #[inline(always)]
    pub(super) fn take(&mut self) -> Result<()> {
        self.to_us.take()?;
        self.held = true;
        Ok(())
    }

    /// Hands the buffer to the peer.
    #[inline(always)]
    pub(super) fn hand_over(&mut self) {
        self.held = false;
        self.to_peer.set();
    }

    /// Hands the buffer to the peer with a piece in it.
    #[inline(always)]
    pub(super) fn publish(&mut self, sequence: u32, piece: Piece) {
        self.header().sequence.store(sequence, Ordering::Relaxed);
        self.header().piece.store(u64::from_le_bytes(piece.to_bytes()), Ordering::Relaxed);
        self.hand_over();
        self.pauses = if piece.total as usize <= SHORT { 3 } else { 4 };
    }

    /// Gives the peer a moment with a buffer that was just published. No answer can come that soon,
    /// and polling would take the header's cache line away while the peer works on it.
    #[inline(always)]
    pub(super) fn let_peer_work(&mut self) {
        (0..mem::take(&mut self.pauses)).for_each(|_| hint::spin_loop());
    }

    #[inline(always)]
    pub(super) fn sequence(&self) -> u32 {
        self.header().sequence.load(Ordering::Relaxed)
    }

    #[inline(always)]
    pub(super) fn piece(&self) -> Piece {
        Piece::from_bytes(self.header().piece.load(Ordering::Relaxed).to_le_bytes())
    }

    /// The bytes of a piece that is `len` long, which is at most the capacity.
    #[inline(always)]
    pub(super) fn bytes(&self, len: usize) -> SharedBytes<'_> {
        // SAFETY: they are in bounds, and writing to them takes `&mut self`.
        unsafe { SharedBytes::new(self.place(len), len) }
    }

    /// The bytes of a piece that is `len` long, for writing. `len` is at most the capacity.
    #[inline(always)]
    pub(super) fn bytes_mut(&mut self, len: usize) -> SharedBytesMut<'_> {
        // SAFETY: they are in bounds, and `&mut self` excludes any other loan.
        unsafe { SharedBytesMut::new(self.place(len), len) }
    }

    /// Makes the first `len` bytes of `bytes_mut(lent)` the contents of `bytes(len)`.
    #[inline(always)]
    pub(super) fn truncate(&mut self, lent: usize, len: usize) {
        if len <= SHORT && lent > SHORT {
            // SAFETY: both places are in bounds, the first cache line ends before `BODY`, and
            // `&mut self` excludes any loan.
            unsafe { self.place(len).copy_from_nonoverlapping(self.place(lent), len) }
        }
    }

    #[cfg(test)]
    pub(super) fn scribble_on_events(&self) {
        self.header().handed_to.iter().flatten().for_each(|byte| byte.store(7, Ordering::Relaxed));
    }

    #[inline(always)]
    fn place(&self, len: usize) -> *mut u8 {
        debug_assert!(self.held);
        assert!(len <= self.capacity);
        self.start.as_ptr().wrapping_add(if len <= SHORT { size_of::<Header>() } else { BODY })
    }

    #[inline(always)]
    fn header(&self) -> &Header {
        // SAFETY: the header is in bounds, aligned and all atomics (see `Layout::buffers`), and
        // `_memory` keeps it mapped.
        unsafe { self.start.cast().as_ref() }
    }
}
