//! The policy on seeded traces, with a simulated machine in place of a clock. Times are in µs.

use super::*;
use crate::Forecast;

const MICROSECOND: Duration = Duration::from_micros(1);

struct Random(u64);

impl Random {
    /// Uniform, from 0 to 1.
    fn fraction(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Bell-shaped, from 0 to `most`.
    fn up_to(&mut self, most: f64) -> f64 {
        most * (self.fraction() + self.fraction() + self.fraction()) / 3.0
    }
}

/// A receiver, and the machine that it runs on.
struct Simulation {
    idle: Idle,
    backoff: Backoff,
    forecast: Forecast,
    peer: Peer,
    random: Random,
    now: f64,
    /// What a spin or a yield takes.
    tick: f64,
    timer_slack: f64,
    /// How long other work keeps the CPU from a thread whose timer has fired.
    queueing: f64,
    spun: f64,
}

/// What some traffic came to, once the first hundred messages were past.
#[derive(Debug)]
struct Tally {
    /// The share of the messages that found the receiver awake.
    caught: f64,
    /// The spinning for each.
    spun: f64,
}

impl Simulation {
    fn new(options: Options, peer: Peer) -> Self {
        Self {
            idle: Idle::new(Policy::of(&options)),
            backoff: Backoff::NONE,
            forecast: Forecast::default(),
            peer,
            random: Random(1),
            now: 0.0,
            tick: 1.0,
            timer_slack: 50.0,
            queueing: 0.0,
            spun: 0.0,
        }
    }

    fn adaptive() -> Self {
        Self::new(Options::default(), Peer::Elsewhere)
    }

    fn waking_time(&mut self, slept: f64) -> f64 {
        if slept < 200.0 { 5.0 + self.random.up_to(3.0) } else { 30.0 + self.random.up_to(100.0) }
    }

    /// The steps of a wait whose message comes at `arrival`.
    fn wait_until(&mut self, arrival: f64) -> Vec<Step> {
        let mut steps = Vec::new();
        let time = |micros: f64| Duration::from_nanos((micros * 1e3).round() as u64);
        self.idle.begin(&mut self.backoff);
        while self.now < arrival {
            let now = time(self.now);
            let window = |limit| self.forecast.window(now, limit);
            let step = self.idle.next(&mut self.backoff, self.peer, now, window);
            let timer = match step {
                Step::Nap(nap) => nap.as_secs_f64() * 1e6 + self.timer_slack + self.queueing,
                _ => f64::INFINITY,
            };
            let slept = timer.min(arrival - self.now);
            self.now += match step {
                Step::Nap(_) | Step::Sleep => slept + self.waking_time(slept),
                _ => self.tick,
            };
            self.spun += if step == Step::Spin { self.tick } else { 0.0 };
            steps.push(step);
        }
        if let Some(arrival) = self.idle.found(&mut self.backoff, || time(self.now)).arrival {
            self.forecast.arrived(arrival);
        }
        steps
    }

    fn wait(&mut self, micros: u32) -> Vec<Step> {
        self.wait_until(self.now + f64::from(micros))
    }

    /// `next` gives the time of each message, from its number and the time of the last.
    fn follow(&mut self, mut next: impl FnMut(&mut Self, f64, f64) -> f64) -> Tally {
        let (start, mut last, mut caught) = (self.now, 0.0, 0.0);
        for index in 1..=2100 {
            if index == 101 {
                (caught, self.spun) = (0.0, 0.0);
            }
            last = next(self, f64::from(index), last);
            caught += f64::from(matches!(self.wait_until(start + last)[..], [] | [.., Step::Spin]));
        }
        Tally { caught: caught / 2000.0, spun: self.spun / 2000.0 }
    }

    /// A sender that sleeps until each moment of its schedule.
    fn steady(&mut self, period: f64) -> Tally {
        self.follow(|this, index, _| index * period + this.waking_time(period))
    }
}

fn count(steps: &[Step], wanted: Step) -> usize {
    steps.iter().filter(|&&step| step == wanted).count()
}

#[test]
fn block_and_a_spin_limit_of_zero_sleep_at_once() {
    for options in
        [Options::default().wait(Wait::Block), Options::default().spin_limit(Duration::ZERO)]
    {
        assert_eq!(Simulation::new(options, Peer::Elsewhere).wait(5), [Step::Sleep]);
    }
}

#[test]
fn adaptive_first_spins_for_a_burst() {
    let expected = [vec![Step::Spin; 50], vec![Step::Sleep]].concat();
    assert_eq!(Simulation::adaptive().wait(10_000), expected);
}

#[test]
fn spins_that_run_out_become_rare_and_ones_that_pay_bring_them_back() {
    let mut waiter = Simulation::new(Options::default(), Peer::Unknown);
    let spins = |waiter: &mut Simulation| waiter.wait(1_000_000).len() > 1;
    let spun = Vec::from_iter((0..800).filter(|_| spins(&mut waiter)));
    assert_eq!(spun, [0, 1, 3, 7, 15, 31, 63, 127, 255, 511, 767]);
    while waiter.wait(10) == [Step::Sleep] {}
    assert!((0..3).all(|_| waiter.wait(10) == [Step::Spin; 10]));
    assert!(spins(&mut waiter) && spins(&mut waiter));
}

#[test]
fn adaptive_yields_to_a_peer_on_its_cpu_unless_that_was_slow() {
    let mut waiter = Simulation::new(Options::default(), Peer::SameCpu);
    assert_eq!(waiter.wait(100), [vec![Step::Yield; 4], vec![Step::Sleep]].concat());
    waiter.tick = 3000.0;
    assert_eq!(waiter.wait(100), [Step::Yield]);
    assert!((0..3000).all(|_| waiter.wait(100) == [Step::Sleep]));
    assert_eq!(waiter.wait(100), [Step::Yield]);
}

#[test]
fn spin_never_sleeps_checks_on_the_peer_and_yields_unless_that_is_elsewhere() {
    for (peer, spins) in [(Peer::Elsewhere, 8996), (Peer::Unknown, 50), (Peer::SameCpu, 0)] {
        let steps = Simulation::new(Options::default().wait(Wait::Spin), peer).wait(9000);
        let counts = [Step::Spin, Step::Check, Step::Yield].map(|step| count(&steps, step));
        assert_eq!(counts, [spins, 4, 8996 - spins], "{peer:?}");
    }
}

#[test]
fn steady_messages_find_the_receiver_awake_whatever_the_timer_slack() {
    for period in [60.0, 100.0, 170.0, 333.0, 1000.0, 4321.0, 33_333.0, 400_000.0] {
        for timer_slack in [0.0, 50.0] {
            let tally = Simulation { timer_slack, ..Simulation::adaptive() }.steady(period);
            assert!(tally.caught > 0.9 && tally.spun < 90.0, "{period} {timer_slack} {tally:?}");
        }
    }
    let tally = Simulation { timer_slack: 1000.0, ..Simulation::adaptive() }.steady(10_000.0);
    assert!(tally.caught > 0.8 && tally.spun < 100.0, "{tally:?}");
}

#[test]
fn a_sender_may_drift_and_its_receiver_may_work_for_any_time() {
    let tally = Simulation::adaptive().follow(|this, _, last| {
        this.now += 600.0 * this.random.fraction();
        last + 1000.0 + this.waking_time(1000.0)
    });
    assert!(tally.caught > 0.9 && tally.spun < 80.0, "{tally:?}");
}

#[test]
fn a_steady_server_is_forecast_whenever_the_requests_are_made() {
    for work in [20.0, 49.0, 65.0, 170.0, 700.0] {
        let tally = Simulation::adaptive().follow(|this, _, _| {
            this.now += 5000.0 * this.random.fraction();
            this.now + work + this.random.up_to(4.0)
        });
        assert!(tally.caught > 0.95 && tally.spun < 80.0, "{work} {tally:?}");
    }
}

#[test]
fn steady_bursts_are_caught_whole() {
    for burst in [2.0, 5.0] {
        let tally = Simulation::adaptive().follow(|this, index, last| match index % burst {
            0.0 => index / burst * 2000.0 + this.waking_time(2000.0),
            _ => last + 8.0,
        });
        assert!(tally.caught > 0.9 && tally.spun < 80.0, "{burst} {tally:?}");
    }
}

#[test]
fn a_new_rate_is_learnt() {
    let mut waiter = Simulation::adaptive();
    for period in [1000.0, 300.0, 10_000.0] {
        let tally = waiter.steady(period);
        assert!(tally.caught > 0.9, "{period} {tally:?}");
    }
}

#[test]
fn irregular_messages_cost_next_to_nothing() {
    for mean in [200.0, 500.0, 10_000.0] {
        let poisson = |this: &mut Simulation, _, last| last - mean * this.random.fraction().ln();
        let tally = Simulation::adaptive().follow(poisson);
        assert!(tally.spun < 5.0, "{mean} {tally:?}");
    }
}

#[test]
fn the_spin_limit_holds_for_any_traffic() {
    for (limit, seed) in [5, 20, 100, 1000].into_iter().flat_map(|it| (0..8).map(move |n| (it, n)))
    {
        let options = Options::default().spin_limit(limit * MICROSECOND);
        let mut waiter = Simulation::new(options, Peer::Elsewhere);
        let (period, jitter) = (10.0 * 3f64.powi(seed % 4), 20.0 * 5f64.powi(seed / 3));
        let tally = waiter.follow(|this, _, last| last + period + this.random.up_to(jitter));
        assert!(tally.spun <= 1.01 * f64::from(limit) + waiter.tick, "{limit} {seed} {tally:?}");
    }
}

#[test]
fn a_higher_limit_catches_less_punctual_messages() {
    let caught = |limit| {
        let options = Options::default().spin_limit(limit * MICROSECOND);
        let loose = |this: &mut Simulation, _, last| last + 5000.0 + this.random.up_to(1500.0);
        Simulation::new(options, Peer::Elsewhere).follow(loose).caught
    };
    assert!(caught(100) < 0.1 && caught(1000) > 0.9);
}

#[test]
fn after_the_last_message_there_is_one_window_and_then_no_timer() {
    let mut waiter = Simulation::adaptive();
    waiter.steady(1000.0);
    let steps = waiter.wait(10_000_000);
    assert_eq!((count(&steps, Step::Sleep), steps.last()), (1, Some(&Step::Sleep)));
    assert!(count(&steps, Step::Spin) < 300);
    assert!(waiter.steady(2_000_000.0).spun < 1.0);
}

#[test]
fn a_contended_or_shared_cpu_is_left_to_others() {
    let contended = Simulation { queueing: 3000.0, ..Simulation::adaptive() };
    for mut waiter in [contended, Simulation::new(Options::default(), Peer::SameCpu)] {
        let tally = waiter.steady(2000.0);
        assert!(tally.spun < 5.0, "{tally:?}");
    }
}
