//! One side of `scripts/check-released-peers`, which builds it against two versions of the library.
//! With the feature `current` it also uses the calls that the first release lacks.
//!
//! `lead OTHER [TRANSPORT...]` listens and starts `OTHER follow ...` for each conversation.

use std::error::Error as StdError;
use std::ops::Range;
use std::process::{self, Command, ExitCode};
use std::sync::{LazyLock, mpsc};
use std::time::Duration;
use std::{env, thread};

use ipc_transports::{AddressKind, AnyTransport, Child, Error, Info, Listener, Options};
use ipc_transports::{Receiver, Sender, Transport, Wait};

type Outcome<T = ()> = Result<T, Box<dyn StdError>>;

/// How long one conversation may take.
const PATIENCE: Duration = Duration::from_secs(120);
/// The most requests in flight.
const WINDOW: usize = 8;
/// Long enough for a side that waits to give its buffers' memory back.
const IDLE: Duration = Duration::from_millis(1200);
const LONGEST: usize = 3 << 20;

/// Messages are cut from this, each at a place of its own.
static PATTERN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let period = ipc_transports::payload::request(1, 16_381);
    period.repeat(LONGEST / period.len() + 2)
});

/// Each phase has one message of several megabytes, a few around the transports' boundaries, and
/// short ones between them.
const PHASE: Range<usize> = 0..120;

fn message(number: usize) -> &'static [u8] {
    let len = match number {
        20 => LONGEST,
        40 => (1 << 20) + 1,
        41 | 60 => 300_000,
        80 => 64 << 10,
        _ => [0, 1, 16, 24, 25, 64, 100, 1000, 16, 4096, 9000][number % 11],
    };
    &PATTERN[number * 131 % 16_381..][..len]
}

enum Link {
    Whole(AnyTransport),
    Split(Sender, Receiver),
}

macro_rules! sender {
    ($link:expr, $($call:tt)+) => {
        match $link {
            Link::Whole(whole) => whole.$($call)+,
            Link::Split(sender, _) => sender.$($call)+,
        }
    };
}

macro_rules! receiver {
    ($link:expr, $($call:tt)+) => {
        match $link {
            Link::Whole(whole) => whole.$($call)+,
            Link::Split(_, receiver) => receiver.$($call)+,
        }
    };
}

fn check(number: usize, bytes: &[u8]) -> Outcome {
    let (got, due) = (bytes.len(), message(number).len());
    if bytes != message(number) {
        return Err(format!("message {number} is wrong: {got} bytes came for {due}").into());
    }
    Ok(())
}

impl Link {
    fn put(&mut self, number: usize) -> Outcome {
        let bytes = message(number);
        match number % 3 {
            0 => sender!(self, send_with(bytes.len(), |lent| lent.copy_from_slice(bytes)))?,
            _ => sender!(self, send(bytes))?,
        }
        Ok(())
    }

    fn get(&mut self, number: usize) -> Outcome {
        let mut bytes = Vec::new();
        match number / 20 % 3 + number % 2 {
            0 => return check(number, receiver!(self, recv())?),
            #[cfg(feature = "current")]
            1 => {
                let each = |offset, piece: &[u8]| {
                    assert_eq!(offset, bytes.len(), "a piece of message {number}");
                    bytes.extend_from_slice(piece);
                };
                assert_eq!(receiver!(self, recv_pieces(each))?, bytes.len());
            }
            #[cfg(feature = "current")]
            2 => {
                // Keeping them all uses up the buffers that `shm_ring` lends.
                static KEPT: std::sync::Mutex<Vec<ipc_transports::Message>> =
                    std::sync::Mutex::new(Vec::new());
                let mut kept = KEPT.lock().unwrap();
                if kept.len() == PHASE.end {
                    kept.clear();
                }
                kept.push(receiver!(self, recv_owned())?);
                return check(number, &kept[kept.len() - 1]);
            }
            _ => receiver!(self, recv_into(&mut bytes))?,
        }
        check(number, &bytes)
    }

    /// Keeps up to `window` requests in flight. It never waits for room, so no window is too wide.
    fn ask(&mut self, window: usize) -> Outcome {
        let (mut sent, mut answered) = (PHASE.start, PHASE.start);
        while answered < PHASE.end {
            let may_send = sent < PHASE.end && sent - answered < window;
            if sent == answered {
                self.put(sent)?;
                sent += 1;
            } else if may_send && sender!(&mut *self, try_send(message(sent)))? {
                sent += 1;
            } else if window == 1 {
                self.get(answered)?;
                answered += 1;
            } else {
                match receiver!(&mut *self, recv_timeout(Duration::from_millis(1))) {
                    Err(Error::TimedOut { .. }) => continue,
                    answer => check(answered, answer?)?,
                }
                answered += 1;
            }
        }
        Ok(())
    }

    fn answer(&mut self) -> Outcome {
        PHASE.into_iter().try_for_each(|number| self.get(number).and_then(|()| self.put(number)))
    }

    fn stream(&mut self) -> Outcome {
        #[cfg(feature = "current")]
        {
            let messages = Vec::from_iter(PHASE.map(message));
            messages.chunks(50).try_for_each(|batch| sender!(&mut *self, send_batch(batch)))?;
            Ok(())
        }
        #[cfg(not(feature = "current"))]
        PHASE.into_iter().try_for_each(|number| self.put(number))
    }

    fn drain(&mut self) -> Outcome {
        PHASE.into_iter().try_for_each(|number| self.get(number))
    }
}

/// How one side takes part.
#[derive(Clone, Copy, Debug)]
struct Side {
    wait: Wait,
    split: bool,
}

impl Side {
    fn options(self) -> Options {
        Options::default().wait(self.wait).connect_timeout(PATIENCE)
    }

    /// Each side in turn asks one request at a time, asks several at once, and streams. With
    /// `idle`, both wait for a while before the second turn.
    fn converse(self, connection: AnyTransport, leads: bool, idle: bool) -> Outcome {
        let mut link = match self.split {
            true => connection.split().map(|(sender, receiver)| Link::Split(sender, receiver))?,
            false => Link::Whole(connection),
        };
        #[cfg(all(feature = "current", unix))]
        match sender!(
            &mut link,
            send_with_fds(b"", &[std::os::fd::AsFd::as_fd(&std::io::stdout())])
        ) {
            Err(Error::Unsupported { .. }) => {}
            other => return Err(format!("sending a descriptor gave {other:?}").into()),
        }
        for asks in [leads, !leads] {
            if !asks {
                link.answer().and_then(|()| link.answer()).and_then(|()| link.drain())?;
                continue;
            }
            if idle && !leads {
                match receiver!(&mut link, recv_timeout(IDLE)) {
                    Err(Error::TimedOut { .. }) => {}
                    _ => return Err("the peer did not stay silent".into()),
                }
            }
            link.ask(1).and_then(|()| link.ask(WINDOW)).and_then(|()| link.stream())?;
        }
        if !leads {
            return Ok(());
        }
        match receiver!(&mut link, recv()) {
            Err(Error::Disconnected { .. }) => Ok(()),
            other => Err(format!("the end was due, and {:?} came", other.map(<[u8]>::len)).into()),
        }
    }
}

/// One conversation with the program `other`. The one that `spawns` is also the one that idles.
fn meet(info: &Info, other: &str, [near, far]: [Side; 2], spawns: bool) -> Outcome {
    let mut command = Command::new(other);
    command.args(["follow", far.wait.name(), &far.split.to_string(), &spawns.to_string()]);
    let (mut child, connection) = if spawns || info.address == AddressKind::None {
        ipc_transports::spawn(info.name, &mut command, &near.options())?
    } else {
        let address = match info.address {
            AddressKind::Path => env::temp_dir().join("peer.sock").display().to_string(),
            _ => "127.0.0.1:0".into(),
        };
        let endpoint = format!("{}:{address}", info.name);
        let mut listener = ipc_transports::listen(&endpoint, &near.options())?;
        let child = Child::from(command.arg(listener.endpoint().to_string()).spawn()?);
        (child, listener.accept()?)
    };
    near.converse(connection, true, spawns)?;
    match child.wait()? {
        status if status.success() => Ok(()),
        status => Err(format!("the other side ended with {status}").into()),
    }
}

/// In each wait mode: both whole, both split, and one of each with the next mode on the far side.
fn conversations(info: &Info) -> Vec<([Side; 2], bool)> {
    let side = |turn: usize, split| Side { wait: info.waits[turn % info.waits.len()], split };
    let mut all = Vec::new();
    for turn in 0..info.waits.len() {
        all.push(([side(turn, false); 2], false));
        all.push(([side(turn, true); 2], false));
        all.push(([side(turn, turn % 2 == 0), side(turn + 1, turn % 2 == 1)], false));
    }
    all.push(([Side { wait: Wait::Adaptive, split: false }; 2], true));
    all
}

fn lead(other: &str, names: &[&str]) -> Outcome {
    let named = names.iter().map(|name| ipc_transports::registry::find(name)?.info());
    let mut infos = named.collect::<Result<Vec<_>, _>>()?;
    if infos.is_empty() {
        infos.extend(ipc_transports::available());
    }
    for info in infos {
        let all = conversations(&info);
        for &(sides, spawns) in &all {
            let label = format!("{} with {sides:?}", info.name);
            let _watch = watch(label.clone());
            meet(&info, other, sides, spawns).map_err(|cause| format!("{label}: {cause}"))?;
        }
        println!("  {}: {} conversations", info.name, all.len());
    }
    Ok(())
}

/// Ends this process unless the result is dropped in good time.
fn watch(label: String) -> mpsc::Sender<()> {
    let (alive, dropped) = mpsc::channel();
    thread::spawn(move || {
        if dropped.recv_timeout(PATIENCE) == Err(mpsc::RecvTimeoutError::Timeout) {
            eprintln!("{label}: still running after {PATIENCE:?}");
            process::exit(1);
        }
    });
    alive
}

fn run(arguments: &[&str]) -> Outcome {
    match arguments {
        ["lead", other, names @ ..] => lead(other, names),
        ["follow", wait, split, idle, endpoint @ ..] => {
            let _watch = watch("the side that follows".into());
            let wait = *Wait::ALL.iter().find(|mode| mode.name() == *wait).ok_or("no such mode")?;
            let side = Side { wait, split: split.parse()? };
            let connection = match endpoint {
                [endpoint] => ipc_transports::connect(endpoint, &side.options())?,
                _ => ipc_transports::connect_parent(&side.options())?,
            };
            side.converse(connection, false, idle.parse()?)
        }
        _ => Err("run scripts/check-released-peers, which starts this program".into()),
    }
}

fn main() -> ExitCode {
    let arguments = Vec::from_iter(env::args().skip(1));
    match run(&Vec::from_iter(arguments.iter().map(String::as_str))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{}: {error}", env!("CARGO_PKG_NAME"));
            ExitCode::FAILURE
        }
    }
}
