//! A wait set whose connections are replaced through `set[key]`. Each case runs in a process of its
//! own, where it decides which descriptor gets a number that has become free.

use std::io::Write;
use std::mem;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream as StdStream;

use ipc_transports::readiness::Source;
use ipc_transports::{AnyTransport, Error, Event, Interest, Key, Readiness, WaitSet};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::harness::{Named, Outcome, PATIENCE, named, options, pair, peer};

pub const TESTS: &[Named] = named![every_member_is_reported_after_a_replacement];
pub const ROLES: &[Named] = named![replaces_members];

/// A source whose descriptor is not one of this library's.
struct Plain(StdStream);

impl Source for Plain {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>, Error> {
        let mut polled = [PollFd::new(&self.0, PollFlags::IN)];
        Ok(match poll(&mut polled, Some(&Timespec::default())) {
            Ok(0) => Readiness::wait_for(self.0.as_fd(), interest),
            _ => Readiness::Ready,
        })
    }
}

/// One end of a connection.
trait End: Source + Sized {
    fn put(&mut self) -> Outcome;
    fn take(&mut self) -> Outcome;
}

impl End for AnyTransport {
    fn put(&mut self) -> Outcome {
        Ok(ipc_transports::Transport::send(self, b"x")?)
    }

    fn take(&mut self) -> Outcome {
        Ok(ipc_transports::Transport::recv_timeout(self, PATIENCE).map(drop)?)
    }
}

impl End for Plain {
    fn put(&mut self) -> Outcome {
        Ok(self.0.write_all(b"x")?)
    }

    fn take(&mut self) -> Outcome {
        Ok(std::io::Read::read_exact(&mut self.0, &mut [0])?)
    }
}

/// Checks that the kernel tells the set of each member's message.
fn expect_reports<T: End>(set: &mut WaitSet<T>, peers: &mut [(Key, T)]) -> Outcome {
    for (key, far) in peers {
        assert!(set.try_wait()?.is_none());
        far.put()?;
        assert!(matches!(set.wait_timeout(PATIENCE / 4)?, Event::Ready(ready) if ready == *key));
        set[*key].take()?;
    }
    Ok(())
}

/// Makes every series of two changes, with and without a wait between them.
fn check<T: End>(connect: impl Fn() -> Outcome<(T, T)>) -> Outcome {
    const CHANGES: usize = 6;
    for (series, waits) in
        (0..CHANGES * CHANGES).flat_map(|series| [(series, false), (series, true)])
    {
        let (mut set, mut peers, mut kept) = (WaitSet::new(&options())?, Vec::new(), Vec::new());
        let (near, far) = connect()?;
        let key = set.insert(near)?;
        peers.push((key, far));
        for change in [series / CHANGES, series % CHANGES] {
            let (mut near, mut far) = connect()?;
            match change {
                // A newcomer may get a number that has become free.
                0 => peers.push((set.insert(near)?, far)),
                1 => (set[key], peers[0].1) = (near, far),
                2 => kept
                    .push((mem::replace(&mut set[key], near), mem::replace(&mut peers[0].1, far))),
                // The old connection becomes another member.
                3 => {
                    mem::swap(&mut set[key], &mut near);
                    mem::swap(&mut peers[0].1, &mut far);
                    peers.push((set.insert(near)?, far));
                }
                // The old numbers are free before the new connection is made.
                4 => {
                    (set[key], peers[0].1) = (near, far);
                    (set[key], peers[0].1) = connect()?;
                }
                // It is removed before the set has seen the replacement.
                _ => {
                    let short_lived = set.insert(near)?;
                    (set[short_lived], far) = connect()?;
                    let newcomer = connect()?;
                    peers.push((set.insert(newcomer.0)?, newcomer.1));
                    drop((set.remove(short_lived), far));
                }
            }
            if waits {
                expect_reports(&mut set, &mut peers)?;
            }
        }
        expect_reports(&mut set, &mut peers)?;
    }
    Ok(())
}

fn replaces_members() -> Outcome {
    check(|| Ok(StdStream::pair().map(|(near, far)| (Plain(near), Plain(far)))?))?;
    check(|| pair("unix_stream", &options()))?;
    check(|| pair("shm_ring", &options()))
}

fn every_member_is_reported_after_a_replacement() -> Outcome {
    assert!(peer("replaces_members").status()?.success());
    Ok(())
}
