//! The idle policy: whether a wait that has found nothing should spin, yield or sleep.
//!
//! It is a state machine with no system call and no clock of its own. Blocking calls, the wait set,
//! tokio and Python only carry out its steps.
//!
//! An adaptive wait spins for 50 µs, and longer after a large message. If the peer runs on the same
//! CPU it yields a few times instead. Then it sleeps. When that keeps ending in a sleep, the next
//! waits sleep at once, twice as many each time.

use std::time::Duration;

use ipc_core::Wait;
use ipc_core::readiness::Hint;

/// How long a wait spins. It outlasts a wake-up, so that two sleepers find back to spinning.
const SPIN: Duration = Duration::from_micros(50);
/// A large message takes the peer longer to answer, so each 4 bytes add a nanosecond, up to this.
const SPIN_FOR_SIZE: Duration = Duration::from_millis(1);
/// How often a wait that does not sleep checks that the peer lives.
pub const CHECK_EVERY: Duration = Duration::from_millis(2);
/// The most waits in a row that [`Backoff`] keeps from spinning is `1 << BACKOFF`.
const BACKOFF: u32 = 8;
/// How often an adaptive wait yields to a peer on the same CPU before it sleeps.
const YIELDS: u32 = 4;
/// Yields that took this long went to some other busy process, and sleeping would have done better.
const SLOW_YIELD: Duration = Duration::from_millis(1);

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
    /// From whether it shares this CPU, if that is known.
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
    /// Look again, for a few microseconds.
    Spin,
    /// Give the CPU away, and then look.
    Yield,
    /// The same, and also ask the system whether the peer lives.
    Check,
    /// Ask for a wake-up, and sleep.
    Sleep,
}

/// What earlier waits have shown about whether spinning pays. Waits on one thread may share it.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    /// Spins in a row that ran out.
    misses: u32,
    /// Waits that are still to sleep at once.
    skip: u32,
}

impl Backoff {
    /// No spin has run out yet.
    pub const NONE: Self = Self { misses: 0, skip: 0 };

    /// Notes a message that came while spinning.
    #[inline(always)]
    pub fn paid(&mut self) {
        self.misses = 0;
    }

    /// Whether the next wait will sleep at once.
    pub fn is_skipping(&self) -> bool {
        self.skip > 0
    }

    /// One miss is a pause in the traffic. More are a slow peer, or one on this CPU.
    fn missed(&mut self) {
        self.skip = (1 << self.misses) - 1;
        self.misses = (self.misses + 1).min(BACKOFF);
    }
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    /// No wait is going on.
    Off,
    /// Within the budget. `since` is unknown until the first step, so the first looks need no clock.
    Eager { since: Option<Duration>, yields: u32 },
    /// Past it: an adaptive wait sleeps, and a spinning one checks on the peer now and then.
    Spent { checked: Option<Duration> },
}

/// The state of one direction's wait. Times are since any fixed moment.
#[derive(Debug)]
pub struct Idle {
    mode: Wait,
    stage: Stage,
    /// The size of the last message.
    size: usize,
}

impl Idle {
    /// One that is not waiting.
    pub fn new(mode: Wait) -> Self {
        Self { mode, stage: Stage::Off, size: 0 }
    }

    /// How it waits.
    #[inline]
    pub fn mode(&self) -> Wait {
        self.mode
    }

    /// Notes the size of a message, which the time to the next one is likely to grow with.
    #[inline(always)]
    pub fn saw_size(&mut self, size: usize) {
        self.size = size;
    }

    /// Begins a wait, after a look has found nothing.
    #[inline]
    pub fn begin(&mut self, backoff: &mut Backoff) {
        self.stage = Stage::Spent { checked: None };
        if self.mode == Wait::Block {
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

    /// Whether every further step of this wait is [`Step::Sleep`], so that it needs no clock.
    #[inline]
    pub fn is_asleep(&self) -> bool {
        self.mode != Wait::Spin && matches!(self.stage, Stage::Spent { .. })
    }

    /// The next step of a wait that has found nothing by `now`.
    pub fn next(&mut self, backoff: &mut Backoff, peer: Peer, now: Duration) -> Step {
        if let Stage::Eager { since, yields } = &mut self.stage {
            let waited = now.saturating_sub(*since.get_or_insert(now));
            let budget = SPIN + Duration::from_nanos(self.size as u64 / 4).min(SPIN_FOR_SIZE);
            match peer {
                // A spinning wait has nothing to learn from a budget, if it knows where the peer is.
                Peer::Elsewhere | Peer::SameCpu if self.mode == Wait::Spin => {}
                _ if *yields > 0 && waited > SLOW_YIELD => backoff.skip = 1 << BACKOFF,
                Peer::SameCpu if *yields < YIELDS => {
                    *yields += 1;
                    return Step::Yield;
                }
                Peer::Elsewhere | Peer::Unknown if waited < budget => return Step::Spin,
                _ => self.give_up(backoff),
            }
            self.stage = Stage::Spent { checked: None };
        }
        let (Wait::Spin, Stage::Spent { checked }) = (self.mode, &mut self.stage) else {
            return Step::Sleep;
        };
        if now.saturating_sub(*checked.get_or_insert(now)) >= CHECK_EVERY {
            *checked = Some(now);
            return Step::Check;
        }
        if peer == Peer::Elsewhere { Step::Spin } else { Step::Yield }
    }

    /// Ends a wait that has found what it was for, and says whether staying awake paid. It asks
    /// for the time only if the wait has yielded.
    #[inline]
    pub fn found(&mut self, backoff: &mut Backoff, now: impl FnOnce() -> Duration) -> bool {
        match std::mem::replace(&mut self.stage, Stage::Off) {
            Stage::Eager { since: Some(since), yields: 1.. }
                if now().saturating_sub(since) > SLOW_YIELD =>
            {
                backoff.skip = 1 << BACKOFF;
                false
            }
            Stage::Eager { .. } => {
                backoff.paid();
                true
            }
            Stage::Off | Stage::Spent { .. } => false,
        }
    }

    /// Ends a wait whose time has run out.
    pub fn give_up(&mut self, backoff: &mut Backoff) {
        if matches!(self.stage, Stage::Eager { .. }) {
            backoff.missed();
            self.size = 0;
        }
        self.stage = Stage::Off;
    }

    /// Ends a wait that says nothing about whether spinning pays.
    #[inline]
    pub fn cancel(&mut self) {
        self.stage = Stage::Off;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICROSECOND: Duration = Duration::from_micros(1);

    /// A waiter whose steps each take `tick`.
    struct Simulation {
        idle: Idle,
        backoff: Backoff,
        peer: Peer,
        tick: Duration,
    }

    impl Simulation {
        fn new(mode: Wait, peer: Peer) -> Self {
            Self { idle: Idle::new(mode), backoff: Backoff::NONE, peer, tick: MICROSECOND }
        }

        /// The steps of a wait whose message comes after `micros`, up to the first sleep.
        fn wait(&mut self, micros: u32) -> Vec<Step> {
            let (mut steps, mut now) = (Vec::new(), Duration::ZERO);
            self.idle.begin(&mut self.backoff);
            while now < micros * MICROSECOND && steps.last() != Some(&Step::Sleep) {
                steps.push(self.idle.next(&mut self.backoff, self.peer, now));
                now += self.tick;
            }
            self.idle.found(&mut self.backoff, || now);
            steps
        }
    }

    fn count(steps: &[Step], wanted: Step) -> usize {
        steps.iter().filter(|&&step| step == wanted).count()
    }

    #[test]
    fn block_sleeps_at_once() {
        assert_eq!(Simulation::new(Wait::Block, Peer::Elsewhere).wait(5), [Step::Sleep]);
    }

    #[test]
    fn adaptive_spins_for_a_time_that_grows_with_the_last_message() {
        for (size, spins) in [(0, 50), (400_000, 150), (1 << 30, 1050)] {
            let mut waiter = Simulation::new(Wait::Adaptive, Peer::Elsewhere);
            waiter.idle.saw_size(size);
            assert_eq!(waiter.wait(10_000), [vec![Step::Spin; spins], vec![Step::Sleep]].concat());
        }
    }

    #[test]
    fn spins_that_run_out_become_rare_and_one_that_pays_brings_them_back() {
        let mut waiter = Simulation::new(Wait::Adaptive, Peer::Unknown);
        let spun = Vec::from_iter((0..800).filter(|_| waiter.wait(100).len() > 1));
        assert_eq!(spun, [0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 767]);
        while waiter.wait(10) == [Step::Sleep] {}
        assert!(waiter.wait(100).len() > 1 && waiter.wait(100).len() > 1);
    }

    #[test]
    fn adaptive_yields_to_a_peer_on_its_cpu_unless_that_was_slow() {
        let mut waiter = Simulation::new(Wait::Adaptive, Peer::SameCpu);
        assert_eq!(waiter.wait(100), [vec![Step::Yield; 4], vec![Step::Sleep]].concat());
        waiter.tick = 3000 * MICROSECOND;
        assert_eq!(waiter.wait(100), [Step::Yield]);
        assert!((0..256).all(|_| waiter.wait(100) == [Step::Sleep]));
        assert_eq!(waiter.wait(100), [Step::Yield]);
    }

    #[test]
    fn spin_never_sleeps_checks_on_the_peer_and_yields_unless_that_is_elsewhere() {
        for (peer, spins) in [(Peer::Elsewhere, 8996), (Peer::Unknown, 50), (Peer::SameCpu, 0)] {
            let steps = Simulation::new(Wait::Spin, peer).wait(9000);
            let counts = [Step::Spin, Step::Check, Step::Yield].map(|step| count(&steps, step));
            assert_eq!(counts, [spins, 4, 8996 - spins], "{peer:?}");
        }
    }
}
