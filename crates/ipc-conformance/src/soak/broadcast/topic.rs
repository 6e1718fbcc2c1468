//! The soak of a topic: members of every kind are killed, stopped and restarted, and each subscriber
//! checks what it gets against a `Model`.
//!
//! The high half of a message's number is the time at which its publisher began to join. The low
//! half counts that publisher's messages.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;
use std::{fs, thread};

use ipc_transport_shm_broadcast::{Delivery, Limits, Options, Origin, PublisherId, Topic, Wait};
use rustix::process::{Pid, Signal, kill_process};
use rustix::time::{ClockId, clock_gettime};

use super::{Outcome, PATIENCE, Player, pattern};

const ROLES: [&str; 7] = [
    "topic-publisher",
    "topic-publisher",
    "topic-every",
    "topic-every",
    "topic-latest",
    "topic-recent",
    "topic-long-recent",
];
const PUBLISHERS: usize = 2;
/// How many messages a publisher sends before its process goes on with a new one.
const RUN: u64 = 512;
const RETAIN: usize = 3;
/// After how many messages a subscriber's process goes on with a new one.
const LEAVES_AT: usize = 5000;

pub(super) fn play(role: &str, path: &str, options: &Options) -> Option<Outcome> {
    let delivery = match role.strip_prefix("topic-")? {
        "publisher" => None,
        "every" => Some(Delivery::Every),
        "latest" => Some(Delivery::Latest),
        "recent" => Some(Delivery::Recent(16)),
        // Its publishers have to move to a longer ring.
        _ => Some(Delivery::Recent(300)),
    };
    let limits = Limits::default().backlog(64).backlog_bytes(4 << 20);
    let topic = Topic::open(path, options).map(|it| it.retain(RETAIN).limits(limits).of::<u8>());
    Some(topic.map_err(Into::into).and_then(|topic| match delivery {
        Some(delivery) => subscribe(&topic, delivery),
        None => publish(&topic),
    }))
}

fn milliseconds() -> u32 {
    let now = clock_gettime(ClockId::Monotonic);
    (now.tv_sec as u32).wrapping_mul(1000).wrapping_add(now.tv_nsec as u32 / 1_000_000)
}

fn publish(topic: &Topic) -> Outcome {
    loop {
        let first = u64::from(milliseconds()) << 32;
        let mut publisher = topic.publisher()?;
        publisher.wait_for_subscribers(1, PATIENCE)?;
        for number in first..first + RUN {
            publisher.send_with(pattern::mixed_len(number), |it| pattern::fill(it, number))?;
        }
        println!("sent");
    }
}

/// What one subscriber must get.
struct Model {
    delivery: Delivery,
    joined_at: u32,
    /// The count of each publisher's next message, and each process's present publisher.
    next: HashMap<PublisherId, u64>,
    present: HashMap<u32, PublisherId>,
    missed: u64,
}

impl Model {
    /// Checks a message, after which the subscriber says that it has `missed` so many.
    fn check(&mut self, origin: Origin, number: u64, missed: u64) {
        let (born_at, count) = ((number >> 32) as u32, number & u64::from(u32::MAX));
        let skipped = missed - std::mem::replace(&mut self.missed, missed);
        assert!(
            skipped == 0 || self.delivery != Delivery::Every,
            "{skipped} messages were skipped"
        );
        let came_later = born_at.wrapping_sub(self.joined_at) as i32 > 0;
        if let Some(due) = self.next.insert(origin.id, count + 1).or(came_later.then_some(0)) {
            assert_eq!(count, due + skipped, "a message of {origin:?} is out of turn");
        }
        let earlier = origin.pid.and_then(|pid| self.present.insert(pid, origin.id));
        if let Some(earlier) = earlier.filter(|&earlier| earlier != origin.id) {
            assert_eq!(self.next[&earlier], RUN, "a publisher's last messages did not come first");
        }
    }
}

/// Prints a line for the last message of each publisher.
fn subscribe(topic: &Topic, delivery: Delivery) -> Outcome {
    // Owned messages are checked again later, some of them after their publisher's death.
    let mut kept = VecDeque::new();
    loop {
        let mut subscriber = topic.subscriber(delivery)?;
        let (next, present) = Default::default();
        let mut model = Model { delivery, joined_at: milliseconds(), next, present, missed: 0 };
        for received in 0..LEAVES_AT {
            let read = |bytes: &[u8]| (pattern::number(bytes), bytes.len());
            let (number, len) = if received % 5 == 0 {
                let message = subscriber.recv_owned()?;
                let (number, len) = read(&message);
                kept.push_back((number, message));
                (number, len)
            } else {
                read(subscriber.recv()?)
            };
            assert_eq!(len, pattern::mixed_len(number));
            model.check(subscriber.origin().ok_or("no origin")?, number, subscriber.missed());
            for (number, message) in kept.drain(..kept.len().saturating_sub(6)) {
                assert_eq!(pattern::number(&message), number);
            }
            if number % RUN == RUN - 1 {
                println!("received");
            }
        }
    }
}

/// Waits until each of `players` but the one that is `stopped` has got further.
fn expect_progress(players: &[Player], stopped: Option<usize>) -> Outcome {
    players.iter().for_each(|player| player.lines.try_iter().for_each(drop));
    for (index, player) in players.iter().enumerate().filter(|(index, _)| Some(*index) != stopped) {
        let stuck = |_| format!("a {} gets no further; stopped is {stopped:?}", ROLES[index]);
        player.lines.recv_timeout(PATIENCE).map_err(stuck)?;
    }
    Ok(())
}

/// Kills or stops a random member `steps` times, and returns a summary. Only a stopped subscriber
/// that wants every message may hold the others up.
pub fn run(steps: u64, seed: u64) -> Outcome<String> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("soak");
    let started = ROLES.iter().map(|role| Player::start(role, &path, Wait::Adaptive));
    let mut players = started.collect::<Outcome<Vec<_>>>()?;
    // Indexed by whether the member was killed, and then by whether it was a subscriber.
    let mut counts = [[0; 2]; 2];
    for roll in ipc_core::payload::request(seed, 4 * steps as usize).chunks_exact(4) {
        let [victim, action, wait, pause] = [0, 1, 2, 3].map(|at| usize::from(roll[at]));
        let (victim, pause) =
            (victim % ROLES.len(), Duration::from_micros(pause as u64 % 64 * 100));
        let (pid, stops, kills) =
            (Pid::from_child(&players[victim].child), action % 3 > 0, action % 3 < 2);
        thread::sleep(pause);
        if stops {
            kill_process(pid, Signal::STOP)?;
            match ROLES[victim] {
                "topic-every" => thread::sleep(10 * pause),
                _ => expect_progress(&players, Some(victim))?,
            }
            Topic::open(&path, &Options::default())?.subscriber(Delivery::Latest)?;
        }
        if kills {
            players[victim].kill()?;
            players[victim] =
                Player::start(ROLES[victim], &path, Wait::ALL[wait % Wait::ALL.len()])?;
        } else {
            kill_process(pid, Signal::CONT)?;
        }
        counts[usize::from(kills)][usize::from(victim >= PUBLISHERS)] += 1;
        expect_progress(&players, None)?;
    }
    players.iter_mut().try_for_each(Player::kill)?;
    drop(Topic::open(&path, &Options::default())?.publisher()?);
    if let Some(left) = fs::read_dir(&path)?.next() {
        return Err(format!("{} was left behind", left?.path().display()).into());
    }
    let [[stopped_publishers, stopped_subscribers], [publishers, subscribers]] = counts;
    Ok(format!(
        "killed {publishers} publishers and {subscribers} subscribers, stopped and continued \
         {stopped_publishers} and {stopped_subscribers}, and found no fault"
    ))
}
