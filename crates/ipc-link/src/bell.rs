//! Waking a peer that waits on shared memory, and noticing its death.
//!
//! A *bell* is a socket and a flag in shared memory. A connection has two sockets. A byte on one
//! says "there is a message", and a byte on the other "there is room". It is written only when the
//! other end has announced that it sleeps. End-of-file tells that the other end was dropped or its
//! process died, with no process ids and no heartbeats.
//!
//! Both directions' messages share a socket, as they would on a plain one, because that is faster:
//! reading a byte rouses its writer's CPU, which is then less deeply idle when the answer comes.

mod doze;
mod ending;
mod flag;
mod flags_page;
mod input;
#[cfg(all(test, ipc_loom))]
mod models;
mod passing;
mod probe;
mod ringer;

use std::sync::{Arc, atomic};

use ipc_core::readiness::Hint;
use ipc_core::{Deadline, Error, Interest, Readiness, Result};
use ipc_sys::fork::Owner;
use ipc_sys::unfinished::is_unfinished;
use ipc_sys::{self as sys, BorrowedHandle, Mapping, Socket};
use ipc_wait::{Attempt, Policy, Waiter};

use self::doze::Doze;
pub use self::flag::{SleepFlag, settle};
use self::flags_page::FlagPair;
use self::input::Input;
pub use self::input::drain;
use self::probe::ProbeTimer;
pub use self::ringer::Ringer;
use crate::fds::FdSender;
use crate::rendezvous::{Arrival, Detail, Session};

/// After this many hints in a row that found nothing, a side checks whether the peer shares its
/// CPU.
const HINTS_BEFORE_ASKING: u32 = 48;

/// One side's two bells.
#[derive(Debug)]
pub struct Bells {
    /// The sending direction's bell. Ring it after publishing a message; wait on it for room.
    pub send: Bell,
    /// The receiving direction's bell. Ring it after making room; wait on it for a message.
    pub recv: Bell,
}

impl Bells {
    /// The base value of the [`Detail`] in each side's hello. Its first byte is the version of the
    /// flags, and of all else that a transport with bells lays out in shared memory.
    pub const DETAIL: Detail = 2u128.to_le_bytes();

    /// Refuses a peer whose hello has another version. [`host`](Self::host) and
    /// [`join`](Self::join) do so too, so call it only to learn that sooner.
    pub fn check_layout(theirs: Detail) -> Result<()> {
        match [theirs[0], Self::DETAIL[0]] {
            [theirs, ours] if theirs == ours => Ok(()),
            [theirs, ours] => Err(Error::protocol(format_args!(
                "the two sides have the layouts {theirs} and {ours} of the shared memory; \
                 rebuild both from one release"
            ))),
        }
    }

    /// Finishes the listener's handshake as [`Arrival::welcome`] does, adding what bells need.
    pub fn host(arrival: Arrival, detail: Detail, handles: &[BorrowedHandle<'_>]) -> Result<Self> {
        Self::check_layout(arrival.detail())?;
        let (page, page_handle) = Mapping::create(flags_page::SIZE)?;
        let (ours, theirs) = Socket::pair()?;
        let all = [handles, &[sys::borrow(&page_handle), sys::borrow(&theirs)]].concat();
        Ok(Self::new(&arrival.welcome(detail, &all)?, page, ours))
    }

    /// The client's side of [`Bells::host`]. Take the transport's own handles first.
    pub fn join(mut session: Session) -> Result<Self> {
        Self::check_layout(session.detail)?;
        let page = Mapping::open(&session.take_handle()?, flags_page::SIZE)?;
        let second = Socket::adopt(session.take_handle()?)?;
        Ok(Self::new(&session, page, second))
    }

    fn new(session: &Session, page: Mapping, second: Socket) -> Self {
        let page = Arc::new(page);
        let (messages, room) = (&session.socket, &Arc::new(second.ending_on_drop()));
        // A shutdown closes the flags before the sockets, so that no send begins after a receiver
        // has found the end.
        let (flags, role) = (Arc::downgrade(&page), session.role);
        session.controls.on_shutdown(move || {
            flags.upgrade().iter().for_each(|page| flags_page::shut_down(page))
        });
        session.controls.shut_down(messages);
        session.controls.shut_down(room);
        let flags = |sender| FlagPair::new(Arc::clone(&page), role, sender);
        let for_messages = &Ringer::new(flags(role), messages);
        let for_room = &Ringer::new(flags(role.other()), room);
        let bell = |sender, input, output: &Arc<Socket>, ringers: [&Ringer; 2]| Bell {
            peer_sleeps: session.peer_sleeps,
            flags: flags(sender),
            waiter: Waiter::for_memory(Policy::of(&session.options)),
            input: Input::new(input, session),
            fd_sender: FdSender::new(session),
            output_is_full: false,
            output: Arc::clone(output),
            sends: sender == session.role,
            probes: ProbeTimer::new(),
            doze: Doze::default(),
            ringers: Box::new(ringers.map(Ringer::clone)),
            gone: None,
            has_ended: false,
            position: 0,
            user: Owner::new(),
            fruitless_hints: 0,
            shares_cpu: false,
        };
        Self {
            send: bell(role, room, messages, [for_messages, for_room]),
            recv: bell(role.other(), messages, room, [for_room, for_messages]),
        }
    }
}

/// How the other end has gone.
#[derive(Clone, Copy, Debug)]
enum Gone {
    Closed,
    Died,
}

impl From<Gone> for Error {
    fn from(gone: Gone) -> Self {
        match gone {
            Gone::Closed => Self::disconnected(),
            Gone::Died => Self::cut_off(),
        }
    }
}

/// One end of one direction's wake-up. Dropping it disconnects that direction.
#[derive(Debug)]
pub struct Bell {
    /// False if the peer promised to spin, which saves a fence for each message.
    peer_sleeps: bool,
    flags: FlagPair,
    waiter: Waiter,
    /// The socket that only this bell reads, and the one that only it writes.
    input: Box<Input>,
    output: Arc<Socket>,
    fd_sender: FdSender,
    /// Whether descriptors have found no room in `output`.
    output_is_full: bool,
    /// Whether this end sends the messages, and the other end receives them.
    sends: bool,
    probes: ProbeTimer,
    doze: Doze,
    /// The ringer of this bell, and then that of the other direction.
    ringers: Box<[Ringer; 2]>,
    /// Once the other end is known to be gone, even a `try_` call says so at once.
    gone: Option<Gone>,
    /// Whether this end has reported the end, after which it takes nothing more.
    has_ended: bool,
    /// See [`reached`](Self::reached).
    position: u32,
    /// The process that last sent. Any other process, after a fork, takes the slow path, which
    /// takes the connection over.
    user: Owner,
    fruitless_hints: u32,
    /// Whether the peer ran on this CPU when [`hint`](Self::hint) last checked.
    shares_cpu: bool,
}

impl Bell {
    /// Fails with `Disconnected` if the other end has closed, or died some 50 ms ago. A sender
    /// calls it before it publishes a message: afterwards, the peer may have read that and then
    /// left.
    #[inline(always)]
    pub fn check_peer(&mut self) -> Result<()> {
        if self.needs_no_check() { Ok(()) } else { self.probe() }
    }

    /// [`check_peer`](Self::check_peer), for a sender whose last message has been answered.
    #[inline]
    pub fn check_answering_peer(&mut self) -> Result<()> {
        self.probes.answered();
        self.check_peer()
    }

    /// Counts a send, and says whether it can do without [`check_peer`](Self::check_peer).
    #[inline(always)]
    pub fn needs_no_check(&mut self) -> bool {
        !self.probes.count_send() && self.is_open() && self.user.is_here()
    }

    /// False once the other end has closed.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        !self.flags.peer().is_closed()
    }

    /// Fails with `Disconnected` unless the other end [is open](Self::is_open).
    #[inline(always)]
    pub fn check_open(&self) -> Result<()> {
        if self.is_open() { Ok(()) } else { Err(self.gone.unwrap_or(Gone::Closed).into()) }
    }

    #[inline(never)]
    fn probe(&mut self) -> Result<()> {
        if self.probes.take() || !self.user.is_here() {
            self.user.claim();
            self.input.listen(Deadline::NOW).map_err(|error| self.noted(error))?;
            self.retry_wake_ups().inspect_err(|_| self.probes.hasten())?;
        }
        self.check_open()
    }

    /// Records an error which shows that the other end has gone, so that every later call fails
    /// too.
    #[inline]
    fn noted(&mut self, error: Error) -> Error {
        if !matches!(error, Error::Disconnected { .. }) {
            return error;
        }
        let gone = if self.is_open() { Gone::Died } else { Gone::Closed };
        let gone = *self.gone.get_or_insert(gone);
        self.flags.peer().close();
        self.flags.own().close();
        // Pairs with a sender's fence: either the sender finds the flag closed, or our final poll
        // finds its message.
        atomic::fence(atomic::Ordering::SeqCst);
        gone.into()
    }

    /// Notes how far this end has got, as a count that is equal at both ends when the receiver has
    /// taken all that was published. A receiver calls it before it waits, and a sender gives its
    /// own count to [`ring`](Self::ring). The two counts decide whether a message that raced a
    /// shutdown was delivered.
    #[inline(always)]
    pub fn reached(&mut self, position: u32) {
        self.position = position;
    }

    /// Wakes the other end if it sleeps. Call it after each change that it may be waiting for. It
    /// asks for `position` only off its fast path, since a stream of short messages is limited by
    /// the number of stores that each makes.
    ///
    /// # Errors
    /// A sender gets `Disconnected` if the receiver will never take this message: it died in its
    /// sleep, or met a shutdown first. If the system refuses the write, the change stands and this
    /// succeeds. The next send or long wait tries again first, and fails if it is still refused.
    #[inline(always)]
    pub fn ring(&mut self, position: impl FnOnce() -> u32) -> Result<()> {
        if self.peer_sleeps {
            return self.fence_and_ring(position);
        }
        if self.is_open() { Ok(()) } else { self.check_not_too_late(position()) }
    }

    /// [`ring`](Self::ring), for a change that is not a whole message. It reports no failure: a
    /// refused wake-up is retried by the next send or long wait.
    #[inline(always)]
    pub fn ring_or_owe(&mut self) {
        if self.peer_sleeps {
            atomic::fence(atomic::Ordering::SeqCst);
            if self.flags.peer().take_after_fence() {
                // The bell remembers the failure.
                let _ = self.write_wake_up();
            }
        }
    }

    /// [`ring`](Self::ring), with its fence even if the other end never sleeps.
    #[inline(always)]
    pub fn fence_and_ring(&mut self, position: impl FnOnce() -> u32) -> Result<()> {
        atomic::fence(atomic::Ordering::SeqCst);
        if self.flags.peer().is_awake() { Ok(()) } else { self.wake_peer(position()) }
    }

    /// Fails if a shutdown came while the message was being written, and the receiver will not take
    /// it.
    #[cold]
    fn check_not_too_late(&self, position: u32) -> Result<()> {
        let is_late = self.sends && !self.flags.ending().delivers(position);
        if is_late { Err(Error::disconnected()) } else { Ok(()) }
    }

    #[cold]
    fn wake_peer(&mut self, position: u32) -> Result<()> {
        if !self.flags.peer().take_after_fence() {
            return if self.is_open() { Ok(()) } else { self.check_not_too_late(position) };
        }
        self.write_wake_up()
    }

    #[cold]
    fn write_wake_up(&mut self) -> Result<()> {
        match self.ringers[0].write() {
            Err(error @ Error::Disconnected { .. }) if self.sends => Err(self.noted(error)),
            // What a dead sender left is still to be received. The next wait reports its death.
            Ok(()) | Err(Error::Disconnected { .. }) => Ok(()),
            Err(_) => {
                self.probes.hasten();
                Ok(())
            }
        }
    }

    /// A handle that rings this bell from another thread, for as long as the connection is open.
    pub fn ringer(&self) -> Ringer {
        self.ringers[0].clone()
    }

    /// Tries again the wake-ups that the system refused, in both directions: a peer that sleeps in
    /// a send receives nothing, and one that sleeps in a receive sends nothing.
    fn retry_wake_ups(&self) -> Result<()> {
        self.ringers.iter().try_for_each(Ringer::retry)
    }

    /// Whether a call has found that the other end is gone.
    #[inline(always)]
    pub fn is_gone(&self) -> bool {
        self.gone.is_some()
    }

    /// Whether a wait has reported the end. No message may be taken after that: its sender is told
    /// that it was not delivered.
    #[inline(always)]
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// False in a forked child that has not used the connection. Its drop must touch no shared
    /// memory.
    pub fn is_owned(&self) -> bool {
        self.input.socket.is_owned() || self.output.is_owned()
    }

    /// Takes the connection over in a forked child. A receiver calls it before it polls for a
    /// message.
    #[inline(always)]
    pub fn note_use(&self) {
        if !self.user.is_here() {
            self.take_over();
        }
    }

    #[cold]
    fn take_over(&self) {
        self.user.claim();
        let _ = [&self.input.socket, &self.output].map(sys::fd);
    }

    /// Waits until `poll` has an answer. If the other end is gone, `poll` is asked once more before
    /// this fails with `Disconnected`, so what the peer left behind is not lost.
    #[inline(always)]
    pub fn wait<T>(
        &mut self,
        deadline: Deadline,
        waiting_for: &'static str,
        mut poll: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        self.note_use();
        let found =
            if self.has_ended { None } else { poll().or_else(|| self.spin(deadline, &mut poll)) };
        match found {
            Some(answer) => Ok(answer),
            None => self.wait_long(deadline, waiting_for, poll),
        }
    }

    /// Whether a wait would begin by spinning.
    #[inline(always)]
    pub fn will_spin(&self, deadline: Deadline) -> bool {
        self.waiter.opening(deadline) > 0
    }

    /// The first few microseconds of [`wait`](Self::wait), if the wait mode calls for spinning.
    #[inline(always)]
    pub fn spin<T>(&mut self, deadline: Deadline, poll: impl FnMut() -> Option<T>) -> Option<T> {
        self.waiter.spin(deadline, poll)
    }

    /// The rest of [`wait`](Self::wait).
    #[inline(never)]
    pub fn wait_long<T>(
        &mut self,
        deadline: Deadline,
        waiting_for: &'static str,
        mut poll: impl FnMut() -> Option<T>,
    ) -> Result<T> {
        if let Some(gone) = self.gone {
            return self.last_look(poll).ok_or(gone.into());
        }
        self.retry_wake_ups()?;
        let Self { flags, waiter, input, doze, .. } = self;
        let attempt = |attempt, until| match attempt {
            Attempt::Poll => Ok(poll()),
            Attempt::Check => settle(input.listen(Deadline::NOW), poll()),
            Attempt::Sleep if doze.is_next(flags) => Ok(doze.sleep(flags, &mut poll, until)),
            Attempt::Sleep => flags.own().sleep(&mut poll, || input.listen(until)),
        };
        let outcome = waiter.wait_on(deadline, waiting_for, || flags.shares_cpu(), attempt);
        outcome.or_else(|error| {
            let error = self.noted(error);
            self.gone.and_then(|_| self.last_look(poll)).ok_or(error)
        })
    }

    /// Polls one last time for a message from a sender that has gone. If it is the receiver that
    /// has gone, the room that it left is of no use, so this finds nothing.
    #[cold]
    fn last_look<T>(&mut self, poll: impl FnMut() -> Option<T>) -> Option<T> {
        let looks = !self.sends && !self.has_ended;
        let found = looks.then(|| self.flags.ending().last_look(self.position, poll)).flatten();
        self.has_ended = found.is_none();
        found
    }

    /// The form of [`wait`](Self::wait) for an event loop: unless `poll` finds something, it asks
    /// the other end to ring, and names the socket to sleep on.
    pub fn arm(&mut self, mut poll: impl FnMut() -> bool) -> Result<Readiness<'_>> {
        self.fruitless_hints = 0;
        if let Some(pause) = self.fd_sender.pause() {
            return Ok(pause);
        }
        self.output_is_full = self.output_is_full && is_full(&self.output);
        if self.is_gone() || !self.output_is_full && poll() {
            return Ok(Readiness::Ready);
        }
        self.retry_wake_ups()?;
        let spins = self.waiter.never_sleeps();
        let mut drain = || self.input.drain();
        let poll = || !(self.output_is_full && is_full(&self.output)) && poll();
        let can_sleep = if spins { drain() } else { self.flags.own().arm(drain, poll) };
        match can_sleep.map_err(|error| self.noted(error)) {
            Ok(true) => {
                let until =
                    Readiness::wait_until(if spins { Deadline::NOW } else { Deadline::NEVER });
                Ok(until.or(sys::fd(&*self.input.socket), Interest::Recv))
            }
            Ok(false) | Err(Error::Disconnected { .. }) => Ok(Readiness::Ready),
            Err(other) => Err(other),
        }
    }

    /// Turns the result of polling shared memory, whether it `found` something, into a [`Hint`].
    #[inline(always)]
    pub fn hint(&mut self, found: bool) -> Hint {
        if found || self.is_gone() {
            self.fruitless_hints = 0;
            return Hint::Ready;
        }
        self.fruitless_hints = self.fruitless_hints.wrapping_add(1);
        // Checking the peer's CPU costs both sides a cache miss, so a wait that ends quickly does
        // without.
        if self.fruitless_hints == if self.shares_cpu { 1 } else { HINTS_BEFORE_ASKING } {
            self.shares_cpu = self.flags.shares_cpu() == Some(true);
        }
        if self.shares_cpu { Hint::PeerSharesCpu } else { Hint::NotYet }
    }
}

impl Drop for Bell {
    fn drop(&mut self) {
        if !self.is_owned() {
            return;
        }
        // A sender that panics has not finished, and its receiver takes that for a death.
        if !(self.sends && is_unfinished()) {
            self.flags.own().close();
        }
        // This takes over whichever socket a forked child has not used.
        self.take_over();
        self.output.end_sending();
        // Ending the socket does not wake a peer that sleeps on the futex.
        self.ringers[0].ring();
    }
}

fn is_full(output: &Socket) -> bool {
    matches!(sys::wait_for(output, Interest::Send, Deadline::NOW), Ok(false))
}
