//! When the next message is due, from when the last ones came.
//!
//! Each message is timed from three [`Anchor`]s. The forecast is the [`Window`] after one of them
//! that would have caught the most messages for the least spinning. If none would have caught most
//! of them within the limit, there is no forecast.

use std::ops::Range;
use std::time::Duration;

/// How many messages are remembered, and the fewest that give a forecast.
const REMEMBERED: usize = 32;
const FEWEST: usize = 4;
/// Without a forecast, the history is analysed again after this many messages.
const LOOK_EVERY: usize = 8;
/// A message that took less than this belongs to the burst of the one before.
pub(crate) const BURST: Duration = Duration::from_micros(50);
/// Nothing is forecast further ahead, so no timer outlives the traffic by more.
const HORIZON: Duration = Duration::from_millis(500);
/// Each message that a forecast misses adds 1 to the doubt, and each that it catches takes 2 off.
/// At this much, forecasting pauses. A changed rate is noticed sooner.
const MOST_DOUBT: u8 = 16;
/// Forecasting also pauses after two stalls within this many messages. A single stall may be the
/// host's doing. More show a contended CPU, where a thread that spins loses its right to run as
/// soon as it is woken.
const CALM: u32 = 256;
/// The length of the first pause in forecasting, in messages. Each later pause is four times as
/// long, up to about [`LONGEST_PAUSE`]. A long run without a pause resets the length.
const PAUSE: u32 = 32;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The interval in which the next message is expected, and a wait should be awake. Times are
/// measured from any fixed moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Window {
    pub(crate) opens: Duration,
    pub(crate) closes: Duration,
}

impl Window {
    /// Whether it is over at `now`.
    pub fn has_closed(self, now: Duration) -> bool {
        self.closes <= now
    }
}

/// The arrival of the message that ended a wait.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    /// When the message came, which is earlier than when a sleeping receiver saw it.
    pub(crate) at: Duration,
    pub(crate) receiver: Receiver,
}

impl Arrival {
    /// A message that was seen as soon as it came.
    pub fn awake(at: Duration) -> Self {
        Self { at, receiver: Receiver::Awake }
    }
}

/// The receiver's state when a message arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Receiver {
    Awake,
    Asleep,
    /// Other work had kept it from its CPU during the wait.
    Stalled,
}

/// What a message is timed from.
#[derive(Clone, Copy, Debug)]
enum Anchor {
    /// Steady for a sender that sleeps for a fixed time.
    LastMessage,
    /// Steady for a server's reply.
    StartOfWait,
    /// Steady for a sender that keeps a schedule.
    LastBeat,
}

const ANCHORS: [Anchor; 3] = [Anchor::LastMessage, Anchor::StartOfWait, Anchor::LastBeat];

/// A sender's schedule, without the jitter of its single messages. Times are in nanoseconds.
#[derive(Debug, Default)]
struct Beat {
    /// How late the last message was, relative to the schedule.
    lag: i64,
    period: i64,
    /// How many gaps the period is the mean of.
    gaps: i64,
}

impl Beat {
    /// Follows a message that came `gap` after the last.
    fn follow(&mut self, gap: i64) {
        if 4 * (gap - self.period).abs() > self.period {
            // One such gap is a stall or a skipped message. Repeated ones mean a new period.
            (self.lag, self.gaps) = (0, self.gaps / 4);
            self.period = if self.gaps == 0 { gap } else { self.period };
            return;
        }
        self.gaps = (self.gaps + 1).min(64);
        self.period += (gap - self.period) / self.gaps;
        self.lag = (self.lag + gap - self.period) * 3 / 4;
    }
}

/// The history of one source of messages. It takes no memory until a wait has been long.
#[derive(Debug, Default)]
pub struct Forecast {
    /// When the present wait began, and when the last message came.
    started: Option<Duration>,
    last: Option<Duration>,
    history: Option<Box<History>>,
}

#[derive(Debug, Default)]
struct History {
    /// Nanoseconds, by [`Anchor`].
    times: [[u32; REMEMBERED]; ANCHORS.len()],
    beat: Beat,
    count: usize,
    /// The forecast in nanoseconds after its anchor, and the count that it was made at.
    best: Option<(Anchor, Range<u64>)>,
    made_at: usize,
    doubt: u8,
    /// How many messages remain in the current pause, and the length of the last pause.
    pause: u32,
    last_pause: u32,
    /// How many more forecast messages must pass before the last stall is forgotten.
    uneasy_for: u32,
    /// How many forecast messages have passed since the last pause.
    calm_for: u32,
}

impl Forecast {
    /// When to be awake for the next message, spinning at most `limit` on average. The first call
    /// after a message begins the wait, so one that times out and is repeated counts as one.
    pub fn window(&mut self, now: Duration, limit: Duration) -> Option<Window> {
        let started = *self.started.get_or_insert(now);
        let history = self.history.as_mut()?;
        let (anchor, span) = history.best(limit.as_nanos() as u64)?;
        let (from, lag) = match anchor {
            Anchor::LastMessage => (self.last?, 0),
            Anchor::StartOfWait => (started, 0),
            Anchor::LastBeat => (self.last?, history.beat.lag),
        };
        let after = |ns: u64| from + Duration::from_nanos(ns.saturating_add_signed(-lag));
        Some(Window { opens: after(span.start), closes: after(span.end) })
    }

    /// Notes a message that turned out to need no wait.
    #[inline]
    pub fn cancel(&mut self) {
        self.started = None;
    }

    /// Notes the message that ended a wait.
    #[inline]
    pub fn arrived(&mut self, Arrival { at, receiver }: Arrival) {
        let Some(started) = self.started.take() else { return };
        if at < started + BURST {
            return;
        }
        if let Some(last) = self.last.replace(at) {
            let [gap, waited] = [at.saturating_sub(last), at - started]
                .map(|time| time.min(2 * HORIZON).as_nanos() as i64);
            self.history.get_or_insert_default().add(gap, waited, receiver);
        }
    }
}

impl History {
    #[inline]
    fn add(&mut self, gap: i64, waited: i64, receiver: Receiver) {
        for (list, time) in self.times.iter_mut().zip([gap, waited, gap + self.beat.lag]) {
            list[self.count % REMEMBERED] = time.max(0) as u32;
        }
        self.beat.follow(gap);
        self.count = self.count.wrapping_add(1);
        if self.pause > 0 {
            self.pause -= 1;
        } else if self.best.is_some() && self.loses_trust(receiver) {
            let most = LONGEST_PAUSE.as_nanos() as i64 / self.beat.period.max(1);
            let last = if self.calm_for < 4 * CALM { self.last_pause } else { 0 };
            self.last_pause = (4 * last).min(most.min(1 << 20) as u32).max(PAUSE);
            (self.pause, self.calm_for) = (self.last_pause, 0);
            self.doubt = self.doubt.min(MOST_DOUBT * 3 / 4);
        }
    }

    /// Notes how a forecast has done, and says whether to pause.
    #[inline]
    fn loses_trust(&mut self, receiver: Receiver) -> bool {
        let was_uneasy = self.uneasy_for > 0;
        (self.uneasy_for, self.calm_for) =
            (self.uneasy_for.saturating_sub(1), self.calm_for.saturating_add(1));
        match receiver {
            Receiver::Awake => self.doubt = self.doubt.saturating_sub(2),
            Receiver::Asleep => self.doubt += 1,
            Receiver::Stalled => self.uneasy_for = CALM,
        }
        self.doubt >= MOST_DOUBT || receiver == Receiver::Stalled && was_uneasy
    }

    fn best(&mut self, limit: u64) -> Option<(Anchor, Range<u64>)> {
        if self.pause > 0 || self.count < FEWEST {
            return None;
        }
        let every = if self.best.is_some() || self.count < REMEMBERED { 1 } else { LOOK_EVERY };
        if self.count.wrapping_sub(self.made_at) >= every {
            let count = self.count.min(REMEMBERED);
            let span = |anchor: Anchor| {
                let (worth, span) = best_span(&self.times[anchor as usize][..count], limit)?;
                Some((worth, anchor, span))
            };
            let spans = ANCHORS.into_iter().filter_map(span);
            self.best = spans.max_by_key(|it| it.0).map(|(_, anchor, span)| (anchor, span));
            self.made_at = self.count;
            if self.best.is_none() {
                self.doubt = self.doubt.saturating_sub(1);
            }
        }
        self.best.clone()
    }
}

/// Returns the span with the highest score, and that score: four times `limit` for each of `times`
/// in the span, minus the time spent spinning. The span must hold five eighths of `times`, and cost
/// at most half of `limit` per message. That leaves room for its margins and for a timer that fires
/// early.
fn best_span(times: &[u32], limit: u64) -> Option<(u64, Range<u64>)> {
    let (count, fewest) = (times.len(), (5 * times.len()).div_ceil(8));
    let sorted = &mut [0; REMEMBERED][..count];
    sorted.copy_from_slice(times);
    sorted.sort_unstable();
    let mut best = None;
    for first in 0..=count - fewest {
        let (opens, mut spun) = (u64::from(sorted[first]), 0);
        for (caught, &time) in (1..).zip(&sorted[first..]) {
            let width = u64::from(time) - opens;
            spun += width;
            let cost = spun + (count - first - caught) as u64 * width;
            if 2 * cost > limit * count as u64 || u128::from(time) > HORIZON.as_nanos() {
                break;
            }
            if caught >= fewest {
                best = best.max(Some((4 * limit * caught as u64 - cost, opens, opens + width)));
            }
        }
    }
    // Opening early costs every message, and closing late only those that are late.
    best.map(|(worth, opens, closes)| (worth, opens.saturating_sub(limit / 16)..closes + limit / 4))
}
