//! The idle policy: whether a wait that has found nothing should spin, yield or sleep.
//!
//! It is a state machine with no system call and no clock of its own. Blocking calls, the wait set,
//! tokio and Python only carry out its steps.
//!
//! An adaptive wait first spins for 50 µs, in case another message follows at once. If the peer
//! runs on the same CPU it yields a few times instead. When that keeps failing, the next waits skip
//! it, twice as many each time. Then, if it has a [`Window`], it sleeps until that opens and spins
//! until it closes. Otherwise, and afterwards, it sleeps. A message wakes it from any sleep, so a
//! wrong forecast costs only time. Each message adds the spin limit to a budget, and a wait spins
//! only while that budget lasts.

#[cfg(test)]
mod tests;

use std::time::Duration;

use ipc_core::readiness::Hint;
use ipc_core::{Options, Wait};

use crate::alarm::Alarm;
use crate::forecast::{Arrival, BURST, Receiver, Window};

/// How often a wait that does not sleep checks that the peer lives.
pub const CHECK_EVERY: Duration = Duration::from_millis(2);
/// After a spin that finds nothing, [`Backoff`] makes fewer than `1 << BACKOFF` waits skip the
/// spin.
const BACKOFF: u32 = 8;
/// How many times an adaptive wait yields to a peer on the same CPU before it sleeps.
const YIELDS: u32 = 4;
/// The threshold for a *stall*: a step that overruns by this much has lost the CPU to another busy
/// process.
pub const STALL: Duration = Duration::from_millis(1);
/// The cap on the spin budget, as a multiple of the spin limit.
const SAVINGS: u32 = 16;

/// The options that say how to wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// See [`Options::wait`].
    pub mode: Wait,
    /// See [`Options::spin_limit`].
    pub spin_limit: Duration,
}

impl Policy {
    /// Sleeps at once.
    pub const BLOCK: Self = Self { mode: Wait::Block, spin_limit: Duration::ZERO };

    /// What `options` ask for.
    pub fn of(options: &Options) -> Self {
        match (options.get_wait(), options.get_spin_limit()) {
            (Wait::Adaptive, Duration::ZERO) => Self::BLOCK,
            (mode, spin_limit) => Self { mode, spin_limit },
        }
    }
}

/// Where the peer runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    /// On another CPU.
    Elsewhere,
    /// On this CPU, so that spinning would hold it up.
    SameCpu,
    /// The mechanism cannot tell.
    Unknown,
}

impl Peer {
    /// Converts from whether the peer shares this CPU, where `None` means unknown.
    #[inline]
    pub fn sharing_cpu(shares: Option<bool>) -> Self {
        shares.map_or(Self::Unknown, |shares| if shares { Self::SameCpu } else { Self::Elsewhere })
    }
}

impl From<Hint> for Peer {
    #[inline]
    fn from(hint: Hint) -> Self {
        match hint {
            Hint::NotYet => Self::Elsewhere,
            Hint::PeerSharesCpu => Self::SameCpu,
            _ => Self::Unknown,
        }
    }
}

/// What a wait does next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Poll for a few microseconds.
    Spin,
    /// Yield the CPU, and then poll.
    Yield,
    /// Yield the CPU, poll, and ask the kernel whether the peer is alive.
    Check,
    /// Ask for a wake-up, and sleep for at most this long, as exactly as the system can.
    Nap(Duration),
    /// Ask for a wake-up, and sleep.
    Sleep,
}

/// Tracks whether the first spin of recent waits found a message, and makes waits skip that spin if
/// not. Waits on one thread may share it.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    /// Rises by 1 with each spin that finds nothing, and falls by 2 with each that finds a message.
    misses: u32,
    /// Waits that are still to skip the spin.
    skip: u32,
}

impl Backoff {
    /// The initial state, in which no spin has failed.
    pub const NONE: Self = Self { misses: 0, skip: 0 };

    /// Notes a message that came while spinning.
    #[inline(always)]
    pub fn paid(&mut self) {
        if self.misses > 0 {
            self.misses = self.misses.saturating_sub(2);
        }
    }

    /// Whether the next wait will skip the spin.
    pub fn is_skipping(&self) -> bool {
        self.skip > 0
    }

    /// How many waits should skip the spin after a stall of this long. Skipping one wait per
    /// microsecond of the stall keeps stalls out of the 99.9th percentile.
    pub fn waits_after_stall(time: Duration) -> u32 {
        time.as_micros().min(1 << 16) as u32
    }

    /// A yield gave the CPU away for this long.
    fn stalled(&mut self, time: Duration) {
        self.skip = Self::waits_after_stall(time);
    }

    /// Notes a spin that found nothing. A single miss may be a pause in the traffic, so it skips no
    /// wait. Repeated misses mean a slow peer, or one on this CPU.
    fn missed(&mut self) {
        self.skip = (1 << self.misses) - 1;
        self.misses = (self.misses + 1).min(BACKOFF);
    }
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    /// No wait is going on.
    Off,
    /// The first spin. `since` is unknown until the first step, so the first polls need no clock.
    Eager { since: Option<Duration>, yields: u32 },
    /// After the first spin. An adaptive wait follows its forecast window, and a spinning one
    /// checks periodically that the peer is alive.
    Patient { checked: Option<Duration> },
}

/// How a wait has ended.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    /// Whether the first spin brought the message.
    pub paid: bool,
    /// For the [`Forecast`](crate::Forecast), if the wait was adaptive and took a step.
    pub arrival: Option<Arrival>,
}

/// The state of one direction's wait. Times are since any fixed moment.
#[derive(Debug)]
pub struct Idle {
    policy: Policy,
    stage: Stage,
    /// An adaptive wait's last step, and when that began.
    last: Option<(Step, Duration)>,
    /// The spin budget that is left.
    savings: Duration,
    /// Whether this wait has already napped or spun for a forecast window.
    has_aimed: bool,
    has_stalled: bool,
    alarm: Alarm,
}

impl Idle {
    /// Makes the state for `policy`, with no wait in progress.
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            stage: Stage::Off,
            last: None,
            savings: policy.spin_limit,
            has_aimed: false,
            has_stalled: false,
            alarm: Alarm::new(),
        }
    }

    /// How it waits.
    #[inline]
    pub fn policy(&self) -> Policy {
        self.policy
    }

    /// Begins a wait, after a poll has found nothing.
    #[inline]
    pub fn begin(&mut self, backoff: &mut Backoff) {
        (self.stage, self.last) = (Stage::Patient { checked: None }, None);
        (self.has_aimed, self.has_stalled) = (false, false);
        if self.policy.mode == Wait::Block {
            return;
        }
        match backoff.skip.checked_sub(1) {
            Some(fewer) => backoff.skip = fewer,
            None => self.stage = Stage::Eager { since: None, yields: 0 },
        }
    }

    /// Whether a wait has begun and not ended.
    #[inline]
    pub fn is_waiting(&self) -> bool {
        !matches!(self.stage, Stage::Off)
    }

    /// Whether this wait is adaptive and has taken a step, so that [`found`](Self::found) needs the
    /// current time.
    #[inline]
    pub fn has_stepped(&self) -> bool {
        self.last.is_some()
    }

    /// Whether this wait is still spinning, and so should poll before its next step.
    #[inline]
    pub fn is_awake(&self) -> bool {
        self.policy.mode == Wait::Spin
            || matches!(
                (self.stage, self.last),
                (Stage::Eager { .. }, _) | (_, Some((Step::Spin, _)))
            )
    }

    /// The next step of a wait that has found nothing by `now`. An adaptive wait calls `window`
    /// with its spin limit, to get the forecast for the next message.
    pub fn next(
        &mut self,
        backoff: &mut Backoff,
        peer: Peer,
        now: Duration,
        window: impl FnOnce(Duration) -> Option<Window>,
    ) -> Step {
        match self.policy.mode {
            Wait::Block => Step::Sleep,
            Wait::Spin => self.eagerly(backoff, peer, now).unwrap_or_else(|| self.spin(peer, now)),
            _ => {
                if let Some((step, began)) = self.last {
                    self.end_step(step, began, now);
                }
                let window = window(self.policy.spin_limit);
                let step = self.eagerly(backoff, peer, now);
                let step = step.unwrap_or_else(|| self.keep_to(window, peer, now));
                // After a spurious wake-up, keep the first sleep's start time: the CPU is still in
                // as deep an idle state.
                if !matches!((self.last, step), (Some((Step::Sleep, _)), Step::Sleep)) {
                    self.last = Some((step, now));
                }
                step
            }
        }
    }

    /// For a wait that shares its thread with other work: counts the current step of the first
    /// spin, which has lasted until `now`, as no longer than `most`. The other work took the rest.
    #[inline]
    pub fn discount(&mut self, now: Duration, most: Duration) {
        if let (Stage::Eager { since: Some(since), .. }, Some((Step::Spin, began))) =
            (&mut self.stage, &mut self.last)
        {
            let excess = now.saturating_sub(*began + most);
            (*since, *began) = (*since + excess, *began + excess);
        }
    }

    /// Makes an adaptive wait sleep from its next step on, without affecting the [`Backoff`].
    pub fn stop_spinning(&mut self) {
        if self.is_waiting() && self.policy.mode == Wait::Adaptive {
            (self.stage, self.has_stalled) = (Stage::Patient { checked: None }, true);
        }
    }

    /// Charges a finished step to the spin budget, and learns about stalls and timer lateness from
    /// its duration.
    fn end_step(&mut self, step: Step, began: Duration, now: Duration) {
        let took = now.saturating_sub(began);
        match step {
            Step::Spin if took > STALL => self.has_stalled = true,
            Step::Spin => self.savings = self.savings.saturating_sub(took),
            Step::Nap(nap) if took >= nap => {
                self.has_stalled |= self.alarm.rang(nap, took - nap) > STALL;
            }
            _ => {}
        }
    }

    /// A step of the first spin, while that lasts.
    fn eagerly(&mut self, backoff: &mut Backoff, peer: Peer, now: Duration) -> Option<Step> {
        let Stage::Eager { since, yields } = &mut self.stage else { return None };
        let waited = now.saturating_sub(*since.get_or_insert(now));
        let never_sleeps = self.policy.mode == Wait::Spin;
        let may_spin = waited < BURST && (never_sleeps || !self.savings.is_zero());
        match peer {
            // In `Spin` mode, the first spin serves only to guess where the peer runs, and here
            // that is known.
            Peer::Elsewhere | Peer::SameCpu if never_sleeps => {}
            _ if *yields > 0 && waited > STALL => backoff.stalled(waited),
            Peer::SameCpu if *yields < YIELDS => {
                *yields += 1;
                return Some(Step::Yield);
            }
            Peer::Elsewhere | Peer::Unknown if may_spin => return Some(Step::Spin),
            _ => backoff.missed(),
        }
        self.stage = Stage::Patient { checked: None };
        None
    }

    /// A later step of a wait that never sleeps.
    fn spin(&mut self, peer: Peer, now: Duration) -> Step {
        if let Stage::Patient { checked } = &mut self.stage {
            if now.saturating_sub(*checked.get_or_insert(now)) >= CHECK_EVERY {
                *checked = Some(now);
                return Step::Check;
            }
        }
        if peer == Peer::Elsewhere { Step::Spin } else { Step::Yield }
    }

    /// A later step of an adaptive wait.
    fn keep_to(&mut self, window: Option<Window>, peer: Peer, now: Duration) -> Step {
        let may_spin = peer != Peer::SameCpu && !self.savings.is_zero() && !self.has_stalled;
        let Some(window) = window.filter(|window| may_spin && !window.has_closed(now)) else {
            return Step::Sleep;
        };
        let left = window.opens.saturating_sub(now);
        let nap = self.alarm.nap(left);
        if !self.has_aimed && nap.is_none() {
            self.alarm.was_unused();
        }
        self.has_aimed = true;
        nap.map_or(if left <= self.policy.spin_limit { Step::Spin } else { Step::Sleep }, Step::Nap)
    }

    /// Ends a wait that has found what it was for. It asks for the time only if it has taken a
    /// step.
    #[inline]
    pub fn found(&mut self, backoff: &mut Backoff, now: impl FnOnce() -> Duration) -> Found {
        let stage = std::mem::replace(&mut self.stage, Stage::Off);
        let arrival = self.last.take().map(|(step, began)| self.arrival(step, began, now()));
        let paid = match (stage, arrival) {
            (Stage::Eager { since: Some(since), yields: 1.. }, Some(it))
                if it.at > since + STALL =>
            {
                backoff.stalled(it.at - since);
                false
            }
            (Stage::Eager { .. }, _) => {
                backoff.paid();
                true
            }
            _ => false,
        };
        Found { paid, arrival }
    }

    /// Records the message that ended `step`, which started at `began`, and adds the spin limit to
    /// the budget.
    #[inline]
    fn arrival(&mut self, step: Step, began: Duration, now: Duration) -> Arrival {
        self.end_step(step, began, now);
        let (at, receiver) = match step {
            Step::Spin | Step::Yield | Step::Check => (now, Receiver::Awake),
            Step::Nap(_) | Step::Sleep => {
                (now - self.alarm.waking_time(now.saturating_sub(began)), Receiver::Asleep)
            }
        };
        let limit = self.policy.spin_limit;
        self.savings = (self.savings + limit).min(SAVINGS * limit);
        Arrival { at, receiver: if self.has_stalled { Receiver::Stalled } else { receiver } }
    }

    /// Ends a wait whose time has run out.
    pub fn give_up(&mut self, backoff: &mut Backoff) {
        if matches!(self.stage, Stage::Eager { .. }) {
            backoff.missed();
        }
        self.cancel();
    }

    /// Ends a wait without affecting the [`Backoff`].
    #[inline]
    pub fn cancel(&mut self) {
        self.stage = Stage::Off;
    }
}
