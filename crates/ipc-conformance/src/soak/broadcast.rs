//! The soak of a broadcast: its processes, and the supervisor that kills them.
//!
//! One publisher and four subscribers are killed and restarted at random. They also fork, close and
//! start again by themselves, and the subscribers check every byte. A process that finds a fault
//! panics, and the supervisor sees that it has ended by itself.

pub mod fork;
pub mod pattern;
pub mod topic;

use std::collections::VecDeque;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, process, thread};

use ipc_transport_shm_broadcast::{Delivery, Error, Limits, Options, Publisher, Subscriber, Wait};

use self::fork::{Sleeper, dropped_in_child};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const ROLES: [&str; 5] = ["publisher", "every", "every", "latest", "latest"];
const PATIENCE: Duration = Duration::from_secs(30);
/// Twice what the backlog and the subscribers' pins can hold of the longest messages.
const MOST_MEMORY: usize = 2 * ((4 << 20) + (2 + 4 * 5) * (1 << 20));
/// How many messages a publisher sends before it closes, and binds again.
const RUN: u64 = 4096;
/// After how many messages a subscriber forks, and after how many it leaves.
const FORKS_AT: u64 = 100;
const LEAVES_AT: u64 = 3000;

/// Plays the role that `arguments` name, if they name one. A program that calls [`run`] calls this
/// first, because its copies play the roles.
pub fn play(arguments: &[String]) -> Option<Outcome> {
    let [role, path, wait] = arguments else { return None };
    let wait = *Wait::ALL.iter().find(|mode| mode.name() == wait)?;
    let options = Options::default().wait(wait);
    match role.as_str() {
        "publisher" => Some(publish(path, &options)),
        "every" => Some(subscribe(path, Delivery::Every, &options)),
        "latest" => Some(subscribe(path, Delivery::Latest, &options)),
        _ => topic::play(role, path, &options),
    }
}

/// The high half of a message's number is its publisher's process id.
fn publish(path: &str, options: &Options) -> Outcome {
    let limits = Limits::default().backlog(64).backlog_bytes(4 << 20);
    let mut sleeper = None;
    for first in (u64::from(process::id()) << 32..).step_by(RUN as usize) {
        let mut publisher = Publisher::bind_with(path, options, limits)?;
        publisher.wait_for_subscribers(1, PATIENCE)?;
        for number in first..first + RUN {
            publisher.send_with(pattern::mixed_len(number), |it| pattern::fill(it, number))?;
            assert!(publisher.memory_size() <= MOST_MEMORY, "{} bytes", publisher.memory_size());
            if number % 1024 == 512 {
                publisher = dropped_in_child(publisher)?;
            }
        }
        drop(sleeper.take());
        sleeper = Some(Sleeper::fork()?);
    }
    Ok(())
}

/// Follows one publisher after another, and prints a line once each process has sent it a few messages.
fn subscribe(path: &str, delivery: Delivery, options: &Options) -> Outcome {
    // Owned messages are checked again later, some of them after their publisher's death.
    let mut kept = VecDeque::new();
    let (mut last, mut from_this_process, mut dead, mut sleeper) = (0, 0, None, None);
    loop {
        let mut subscriber = match Subscriber::connect(path, delivery, options) {
            Err(Error::NoListener { .. } | Error::Disconnected { .. }) => {
                thread::sleep(Duration::from_millis(1));
                continue;
            }
            outcome => outcome?,
        };
        let mut first = None;
        for received in 0..LEAVES_AT {
            if received == FORKS_AT {
                (subscriber, kept) = dropped_in_child((subscriber, kept))?;
                drop(sleeper.take());
                sleeper = Some(Sleeper::fork()?);
            }
            let outcome = if received % 5 == 0 {
                subscriber.recv_owned().map(|message| {
                    kept.push_back((pattern::number(&message), message));
                    (kept[kept.len() - 1].0, kept[kept.len() - 1].1.len())
                })
            } else {
                subscriber.recv().map(|bytes| (pattern::number(bytes), bytes.len()))
            };
            let (number, len) = match outcome {
                Err(Error::Disconnected { .. }) if received == 0 => break,
                Err(Error::Disconnected { abrupt, .. }) => {
                    assert!(abrupt || last % RUN == RUN - 1, "a clean end after message {last}");
                    dead = abrupt.then_some(last >> 32);
                    break;
                }
                outcome => outcome?,
            };
            assert_ne!(dead, Some(number >> 32), "a close looked like a death");
            assert_eq!(len, pattern::mixed_len(number));
            assert!(delivery == Delivery::Latest || subscriber.missed() == 0);
            let joined_at = number - received - subscriber.missed();
            assert_eq!(
                *first.get_or_insert(joined_at),
                joined_at,
                "message {number} is out of turn"
            );
            for (number, message) in kept.drain(..kept.len().saturating_sub(6)) {
                assert_eq!(pattern::number(&message), number);
            }
            from_this_process = if number >> 32 == last >> 32 { from_this_process + 1 } else { 0 };
            last = number;
            if from_this_process == 5 {
                println!("receiving");
            }
        }
    }
}

/// A process that plays a role, and is killed when this is dropped.
struct Player {
    child: Child,
    lines: mpsc::Receiver<()>,
}

impl Player {
    fn start(role: &str, path: &Path, wait: Wait) -> Outcome<Self> {
        let mut command = Command::new(env::current_exe()?);
        let mut child =
            command.arg(role).arg(path).arg(wait.name()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(child.stdout.take().ok_or("no pipe")?);
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || output.lines().try_for_each(|_| sender.send(())));
        Ok(Self { child, lines })
    }

    fn kill(&mut self) -> Outcome {
        self.child.kill()?;
        // Its output ends when its forked children have gone too.
        while self.lines.recv_timeout(PATIENCE).is_ok() {}
        match self.child.wait()? {
            status if status.signal() == Some(9) => Ok(()),
            status => Err(format!("a process ended by itself with {status}").into()),
        }
    }
}

impl Drop for Player {
    fn drop(&mut self) {
        // A failure means that it was reaped already.
        let _ = self.kill();
    }
}

/// Kills and restarts a random process `kills` times, and returns a summary. After each kill,
/// messages must flow again.
pub fn run(kills: u64, seed: u64) -> Outcome<String> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("soak.sock");
    let dice = ipc_core::payload::request(seed, 3 * kills as usize);
    let started = ROLES.iter().map(|role| Player::start(role, &path, Wait::Adaptive));
    let mut players = started.collect::<Outcome<Vec<_>>>()?;
    let (mut joining, mut publishers) = (1..ROLES.len(), 0);
    let mut rolls = dice.chunks_exact(3).map(|roll| [0, 1, 2].map(|at| usize::from(roll[at])));
    loop {
        for index in joining {
            let joined = players[index].lines.recv_timeout(PATIENCE);
            joined.map_err(|_| format!("no messages reach a subscriber for {}", ROLES[index]))?;
        }
        let Some([victim, wait, pause]) = rolls.next() else { break };
        let victim = victim % ROLES.len();
        thread::sleep(Duration::from_micros(pause as u64 % 64 * 100));
        players[victim].kill()?;
        players[victim] = Player::start(ROLES[victim], &path, Wait::ALL[wait % Wait::ALL.len()])?;
        joining = if victim == 0 { 1..ROLES.len() } else { victim..victim + 1 };
        publishers += u64::from(victim == 0);
    }
    players.iter_mut().try_for_each(Player::kill)?;
    drop(Publisher::bind(&path, &Options::default())?);
    if let Some(left) = fs::read_dir(&folder)?.next() {
        return Err(format!("{} was left behind", left?.path().display()).into());
    }
    let subscribers = kills - publishers;
    Ok(format!("killed {publishers} publishers and {subscribers} subscribers, and found no fault"))
}
