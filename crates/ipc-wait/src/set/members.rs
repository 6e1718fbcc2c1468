//! What is in a set, by key.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use ipc_core::readiness::{Hint, Source};
use ipc_core::{Interest, Listener, Readiness, Result};
use ipc_sys as sys;

use super::kernel::Registered;
use super::key::{Key, Watch};

/// A listener whose clients become a `T`.
pub(super) trait Accept<T>: Send {
    fn next_client(&mut self) -> Result<Option<T>>;
    fn readiness(&mut self) -> Result<Readiness<'_>>;
}

impl<T, L: Listener + Send, F: FnMut(L::Transport) -> T + Send> Accept<T> for (L, F) {
    fn next_client(&mut self) -> Result<Option<T>> {
        Ok(self.0.try_accept()?.map(&mut self.1))
    }

    fn readiness(&mut self) -> Result<Readiness<'_>> {
        self.0.arm()
    }
}

pub(super) enum Member<T> {
    Connection(T),
    Listener(Box<dyn Accept<T>>),
    Descriptor(OwnedFd),
}

impl<T: Source> Member<T> {
    pub(super) fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match self {
            Self::Connection(connection) => connection.arm(interest),
            Self::Listener(listener) => listener.readiness(),
            Self::Descriptor(fd) => sys::check_now(Readiness::wait_for((*fd).as_fd(), interest)),
        }
    }

    #[inline]
    pub(super) fn ready_hint(&mut self, interest: Interest) -> Hint {
        match self {
            Self::Connection(connection) => connection.ready_hint(interest),
            _ => Hint::Unknown,
        }
    }
}

/// Who is responsible for noticing that a [`Watch`] is ready.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Phase {
    /// Nobody: it is not wanted.
    #[default]
    Off,
    /// The set, which has it in its queue.
    Active,
    /// The kernel.
    Armed,
}

/// The state of a [`Watch`].
#[derive(Debug, Default)]
pub(super) struct State {
    pub(super) phase: Phase,
    /// How many more empty polls it takes before this watch is armed. Only the first poll after
    /// each tending (see the scheduler) counts, and `looked_at` is the number of the tending that
    /// the last counted poll followed.
    pub(super) patience: u32,
    pub(super) looked_at: u32,
    /// The earliest of its timers.
    pub(super) recheck_at: Option<Instant>,
    pub(super) registered: Vec<Registered>,
}

pub(super) struct Slot<T> {
    pub(super) member: Member<T>,
    /// By [`Interest`].
    pub(super) states: [State; 2],
}

/// The slots, each with the generation of its present or next member.
pub(super) struct Members<T> {
    slots: Vec<(u32, Option<Slot<T>>)>,
    free: Vec<u32>,
    len: usize,
    connections: usize,
}

impl<T> Members<T> {
    pub(super) fn new() -> Self {
        Self { slots: Vec::new(), free: Vec::new(), len: 0, connections: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn connections(&self) -> usize {
        self.connections
    }

    pub(super) fn insert(&mut self, member: Member<T>) -> Key {
        let index = self.free.pop().unwrap_or_else(|| {
            self.slots.push((0, None));
            self.slots.len() as u32 - 1
        });
        self.len += 1;
        self.connections += usize::from(matches!(member, Member::Connection(_)));
        let (generation, place) = &mut self.slots[index as usize];
        *place = Some(Slot { member, states: Default::default() });
        Key { index, generation: *generation }
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<Member<T>> {
        let (generation, place) = self.slots.get_mut(key.index as usize)?;
        let member = place.take_if(|_| *generation == key.generation)?.member;
        // A slot whose generations have run out is not used again.
        if let Some(next) = generation.checked_add(1) {
            *generation = next;
            self.free.push(key.index);
        }
        self.len -= 1;
        self.connections -= usize::from(matches!(member, Member::Connection(_)));
        Some(member)
    }

    #[inline]
    pub(super) fn get_mut(&mut self, key: Key) -> Option<&mut Slot<T>> {
        let (generation, place) = self.slots.get_mut(key.index as usize)?;
        place.as_mut().filter(|_| *generation == key.generation)
    }

    #[inline]
    pub(super) fn state(&mut self, watch: Watch) -> Option<&mut State> {
        Some(&mut self.get_mut(watch.key)?.states[watch.interest as usize])
    }

    #[inline]
    pub(super) fn connection(&self, key: Key) -> Option<&T> {
        match self.slots.get(key.index as usize)? {
            (generation, Some(Slot { member: Member::Connection(connection), .. })) => {
                (*generation == key.generation).then_some(connection)
            }
            _ => None,
        }
    }

    pub(super) fn connection_keys(&self) -> impl Iterator<Item = Key> {
        let keys = (0..).zip(&self.slots).map(|(index, slot)| Key { index, generation: slot.0 });
        keys.filter(|&key| self.connection(key).is_some())
    }

    /// The watch that has this [token](Watch::token) now.
    pub(super) fn watch_of(&self, token: usize) -> Option<Watch> {
        let (index, interest) = (token / 2, [Interest::Recv, Interest::Send][token % 2]);
        let key = Key { index: index as u32, generation: self.slots.get(index)?.0 };
        Some(Watch { key, interest })
    }
}
