//! Which members to poll, and which to leave to the kernel.
//!
//! A member that has lately been ready is *active*: it is in a queue that the set polls in turn,
//! which for shared memory takes no system call. One that stays idle is *armed*, and only an event
//! from the kernel or its own timer makes it active again. The set is *tended* every 25 µs, however
//! busy it is: it collects those events, and counts the time after which an idle member is armed.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::hint::spin_loop;
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ipc_core::readiness::{Hint, Source};
use ipc_core::{Deadline, Error, Interest, Readiness, Result};
use ipc_sys::{above_standard_streams, cannot_select};
use mio::{Events, Token};

use super::kernel::Kernel;
use super::key::{Key, Watch};
use super::members::{Member, Members, Phase, State};
use super::timetable::Timetable;
use crate::waiter::Target;
use crate::{Arrival, Attempt, Forecast, Window};

/// The longest that busy members keep the others waiting: about as long as a wake-up takes.
const TEND_EVERY: Duration = Duration::from_micros(25);
/// An idle member is armed after this many empty polls, counting at most one per tending.
const PATIENCE: u32 = 4;
/// Replaces [`PATIENCE`] for a member that cannot sleep, and is armed only for its own
/// housekeeping.
const SPINNER_PATIENCE: u32 = 2000;
/// About how many polls of shared memory one spin makes.
const LOOKS: usize = 32;
/// Reading the clock takes a good part of a short round trip. So while events come quickly, this
/// many polls in a row skip it.
const UNCLOCKED: u32 = 7;
const WAKER: Token = Token(usize::MAX - 1);

/// Something to report.
pub(super) enum Found {
    Member(Watch),
    Woken,
    Failed(Key, Box<Error>),
}

pub(super) struct Scheduler<T> {
    pub(super) members: Members<T>,
    pub(super) waker: Arc<mio::Waker>,
    pub(super) timetable: Timetable,
    kernel: Kernel,
    events: Events,
    active: VecDeque<Watch>,
    /// What was found and is yet to be reported.
    found: VecDeque<Found>,
    /// The members and `found` take turns, so that neither can starve the other.
    member_was_last: bool,
    /// When to arm a watch again, by its token.
    timers: BinaryHeap<Reverse<(Instant, usize)>>,
    tended: Instant,
    /// How often `tended` has moved, wrapping.
    tendings: u32,
    /// When the clock was last read, and how many more polls may skip reading it.
    clocked: Instant,
    unclocked: u32,
    /// Whether a peer shares this CPU, if the last round had a member that could tell.
    shares_cpu: Option<bool>,
}

impl<T: Source> Scheduler<T> {
    pub(super) fn new() -> Result<Self> {
        let kernel = Kernel::new()?;
        let waker = above_standard_streams(|| mio::Waker::new(kernel.registry(), WAKER));
        Ok(Self {
            members: Members::new(),
            waker: Arc::new(waker.map_err(cannot_select)?),
            timetable: Timetable::default(),
            kernel,
            events: Events::with_capacity(1024),
            active: VecDeque::new(),
            found: VecDeque::new(),
            member_was_last: true,
            timers: BinaryHeap::new(),
            tended: Instant::now(),
            tendings: 0,
            clocked: Instant::now(),
            unclocked: 0,
            shares_cpu: None,
        })
    }

    /// Adds a member and arms it, which shows whether it can be waited for.
    pub(super) fn add(&mut self, member: Member<T>, interest: Option<Interest>) -> Result<Key> {
        let key = self.members.insert(member);
        let Some(interest) = interest else { return Ok(key) };
        let watch = Watch { key, interest };
        match self.arm(watch) {
            Ok(Armed::Asleep) => {}
            Ok(_) => self.active.push_back(watch),
            Err(error) => {
                self.remove(key);
                return Err(error);
            }
        }
        Ok(key)
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<Member<T>> {
        for interest in [Interest::Recv, Interest::Send] {
            self.unwatch(Watch { key, interest });
        }
        self.found.retain(|found| !matches!(found, Found::Failed(failed, _) if *failed == key));
        let member = self.members.remove(key)?;
        self.timetable.remove(Watch { key, interest: Interest::Recv }.token());
        Some(member)
    }

    pub(super) fn watch(&mut self, watch: Watch) {
        let Some(state) = self.members.state(watch) else { return };
        if std::mem::replace(&mut state.phase, Phase::Active) != Phase::Active {
            state.patience = PATIENCE;
            self.active.push_back(watch);
        }
    }

    pub(super) fn unwatch(&mut self, watch: Watch) {
        let Some(state) = self.members.state(watch) else { return };
        self.kernel.unregister(watch, &mut state.registered);
        if std::mem::take(&mut state.phase) == Phase::Active {
            // The member that was just reported is the last.
            let place = self.active.iter().rposition(|active| *active == watch);
            place.and_then(|place| self.active.remove(place));
        }
    }

    /// Any call on a connection can undo its `arm`, so lending it makes it active.
    #[inline]
    pub(super) fn lend(&mut self, key: Key) -> Option<&mut T> {
        let slot = self.members.get_mut(key)?;
        let Member::Connection(connection) = &mut slot.member else { return None };
        for (state, interest) in slot.states.iter_mut().zip([Interest::Recv, Interest::Send]) {
            if unarm(state) {
                self.active.push_back(Watch { key, interest });
            }
        }
        Some(connection)
    }

    pub(super) fn shares_cpu(&self) -> Option<bool> {
        self.shares_cpu
    }

    /// Polls each active member once, or until one is ready. That one goes to the back.
    #[inline]
    pub(super) fn look_once(&mut self) -> Option<Found> {
        self.look(false)
    }

    /// Polls the active members a few times. It also collects the kernel's events if no member is
    /// active, if tending is due, or if the caller says that the wait has become `long`.
    #[inline]
    pub(super) fn spin(&mut self, long: bool) -> Result<Option<Found>> {
        if long || self.active.is_empty() {
            self.tend(Duration::ZERO.into())?;
        } else {
            self.tend_if_due()?;
        }
        for _ in 0..LOOKS.div_ceil(self.active.len().max(1)) {
            let found = self.look_once();
            if found.is_some() || self.shares_cpu != Some(false) {
                return Ok(found);
            }
            spin_loop();
        }
        Ok(None)
    }

    /// Arms every member, and sleeps at most until `deadline` unless one is ready.
    pub(super) fn sleep(&mut self, deadline: Deadline) -> Result<Option<Found>> {
        if let Some(found) = self.look(true) {
            return Ok(Some(found));
        }
        self.tend(self.recheck_at(deadline).remaining())?;
        Ok(self.look(true))
    }

    /// What `arm` says of the whole set, after [`sleep`](Self::sleep) has `found` this.
    pub(super) fn readiness(&mut self, found: Option<Found>) -> Readiness<'_> {
        let Some(found) = found else {
            let until = Readiness::wait_until(self.recheck_at(Deadline::NEVER));
            return until.or(self.kernel.registry().as_fd(), Interest::Recv);
        };
        match found {
            // It is still ready, and gets its turn back.
            Found::Member(_) => self.active.rotate_right(1),
            other => self.found.push_front(other),
        }
        Readiness::Ready
    }

    /// When a sleep has to end at the latest.
    fn recheck_at(&self, deadline: Deadline) -> Deadline {
        match self.timers.peek() {
            _ if !self.active.is_empty() => Deadline::NOW,
            Some(Reverse((at, _))) => deadline.within(at.saturating_duration_since(Instant::now())),
            None => deadline,
        }
    }

    #[inline(always)]
    fn look(&mut self, arm_all: bool) -> Option<Found> {
        if !self.found.is_empty() && std::mem::take(&mut self.member_was_last) {
            return self.found.pop_front();
        }
        self.shares_cpu = None;
        for _ in 0..self.active.len() {
            let watch = self.active.pop_front()?;
            let slot = self.members.get_mut(watch.key)?;
            let state = &mut slot.states[watch.interest as usize];
            let ready = match slot.member.ready_hint(watch.interest) {
                Hint::Ready => {
                    state.patience = PATIENCE;
                    true
                }
                hint @ (Hint::NotYet | Hint::PeerSharesCpu) if state.patience > 0 && !arm_all => {
                    if std::mem::replace(&mut state.looked_at, self.tendings) != self.tendings {
                        state.patience -= 1;
                    }
                    let shared = hint == Hint::PeerSharesCpu || self.shares_cpu == Some(true);
                    self.shares_cpu = Some(shared);
                    false
                }
                _ => match self.arm(watch) {
                    Ok(Armed::Ready) => true,
                    Ok(Armed::Spinning) => false,
                    Ok(Armed::Asleep) => continue,
                    Err(error) => {
                        self.fail(watch, error);
                        continue;
                    }
                },
            };
            self.active.push_back(watch);
            if ready {
                self.member_was_last = true;
                return Some(Found::Member(watch));
            }
        }
        self.found.pop_front()
    }

    /// Arms a watch that is not in the queue. Unless it is now asleep, the caller puts it there.
    #[inline(never)]
    fn arm(&mut self, watch: Watch) -> Result<Armed> {
        let Some(slot) = self.members.get_mut(watch.key) else { return Ok(Armed::Asleep) };
        let state = &mut slot.states[watch.interest as usize];
        let is_lent = matches!(slot.member, Member::Connection(_));
        let Readiness::Wait { descriptors, recheck_at, .. } = slot.member.arm(watch.interest)?
        else {
            (state.phase, state.patience) = (Phase::Active, PATIENCE);
            return Ok(Armed::Ready);
        };
        self.kernel.register(watch, &mut state.registered, descriptors, is_lent)?;
        if recheck_at == Deadline::NOW {
            (state.phase, state.patience) = (Phase::Active, SPINNER_PATIENCE);
            return Ok(Armed::Spinning);
        }
        state.phase = Phase::Armed;
        let at = recheck_at.remaining().map(|left| Instant::now() + left);
        if let Some(at) = at.filter(|&at| state.recheck_at.is_none_or(|earlier| at < earlier)) {
            state.recheck_at = Some(at);
            self.timers.push(Reverse((at, watch.token())));
        }
        Ok(Armed::Asleep)
    }

    #[cold]
    fn fail(&mut self, watch: Watch, error: Error) {
        self.unwatch(watch);
        self.found.push_back(Found::Failed(watch.key, Box::new(error)));
    }

    #[inline]
    pub(super) fn tend_if_due(&mut self) -> Result<()> {
        if let Some(fewer) = self.unclocked.checked_sub(1) {
            self.unclocked = fewer;
            return Ok(());
        }
        let now = Instant::now();
        if now - std::mem::replace(&mut self.clocked, now) < TEND_EVERY / 4 {
            self.unclocked = UNCLOCKED;
        }
        if now - self.tended < TEND_EVERY { Ok(()) } else { self.tend(Some(Duration::ZERO)) }
    }

    /// Takes the kernel's events, waiting for the first for at most `timeout`.
    #[inline(never)]
    fn tend(&mut self, timeout: Option<Duration>) -> Result<()> {
        match self.kernel.poll(&mut self.events, timeout, self.timetable.has_windows()) {
            Err(cause) if cause.kind() != ErrorKind::Interrupted => {
                return Err(cannot_select(cause));
            }
            _ => {}
        }
        let now = Instant::now();
        if now - self.tended >= TEND_EVERY {
            (self.tended, self.tendings) = (now, self.tendings.wrapping_add(1));
        }
        let Self { members, active, timers, .. } = self;
        // With `patience` at 0, the next poll arms a member unless it has a message. Arming is how
        // the member learns that its peer has gone.
        let mut rouse = |token: usize, timer: Option<Instant>| {
            let Some(watch) = members.watch_of(token) else { return };
            let Some(state) = members.state(watch) else { return };
            if timer.is_some() && state.recheck_at.take_if(|at| Some(*at) == timer).is_none() {
                return;
            }
            state.patience = 0;
            if state.phase == Phase::Armed {
                state.phase = Phase::Active;
                active.push_back(watch);
            }
        };
        for event in &self.events {
            match event.token() {
                WAKER if self.found.iter().any(|found| matches!(found, Found::Woken)) => {}
                WAKER => self.found.push_back(Found::Woken),
                Token(token) => rouse(token, None),
            }
        }
        while let Some(&Reverse((at, token))) = timers.peek().filter(|next| next.0.0 <= now) {
            timers.pop();
            rouse(token, Some(at));
        }
        Ok(())
    }
}

impl<T: Source> Target<Found> for Scheduler<T> {
    #[inline]
    fn attempt(&mut self, attempt: Attempt, until: Deadline) -> Result<Option<Found>> {
        if attempt == Attempt::Sleep {
            return self.sleep(until);
        }
        for watch in self.timetable.due() {
            let Some(watch) = self.members.watch_of(watch) else { continue };
            let Some(state) = self.members.state(watch) else { continue };
            if unarm(state) {
                self.active.push_back(watch);
            }
        }
        self.spin(true)
    }

    fn window(&mut self, _: &mut Forecast, now: Duration, limit: Duration) -> Option<Window> {
        self.timetable.next(now, limit)
    }

    #[inline]
    fn arrived(&mut self, _: &mut Forecast, found: &Found, arrival: Arrival) {
        let Found::Member(watch @ Watch { key, interest: Interest::Recv }) = *found else { return };
        if self.members.connection(key).is_some() {
            self.timetable.arrived(watch.token(), || arrival);
        }
    }
}

/// Makes a watch active if it was armed, and says so. The caller then puts it in the queue.
#[inline]
fn unarm(state: &mut State) -> bool {
    let was_armed = state.phase == Phase::Armed;
    if was_armed {
        (state.phase, state.patience) = (Phase::Active, PATIENCE);
    }
    was_armed
}

/// What arming a watch found.
enum Armed {
    Ready,
    /// It is not ready, and has nobody to wake it.
    Spinning,
    Asleep,
}

impl<T> AsFd for Scheduler<T> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.kernel.registry().as_fd()
    }
}
