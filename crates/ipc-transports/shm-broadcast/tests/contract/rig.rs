//! A publisher in a folder of its own, which sends numbered messages.

use std::fmt::Debug;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use ipc_transport_shm_broadcast::{
    Deadline, Delivery, Error, Limits, Options, Publisher, Result, Subscriber,
};
use tempfile::TempDir;

use crate::harness::Outcome;
use crate::pattern;

pub const PATIENCE: Duration = Duration::from_secs(30);
/// Lengths that travel in a slot, and in the pool.
pub const SHORT: usize = 64;
pub const LONG: usize = 200_000;

pub struct Place {
    pub path: PathBuf,
    pub options: Options,
    _folder: TempDir,
}

impl Place {
    pub fn new() -> Outcome<Self> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("test.sock");
        Ok(Self { path, options: Options::default(), _folder: folder })
    }

    pub fn publish(&self, limits: Limits) -> Result<Publisher> {
        Publisher::bind_with(&self.path, &self.options, limits)
    }

    pub fn subscribe(&self, delivery: Delivery) -> Result<Subscriber> {
        Subscriber::connect(&self.path, delivery, &self.options)
    }
}

pub fn bound(limits: Limits) -> Outcome<(Place, Publisher)> {
    let place = Place::new()?;
    let publisher = place.publish(limits)?;
    Ok((place, publisher))
}

/// Keeps this process's housekeeper from answering anybody, as if it never got the CPU.
pub struct Stall {
    _release: mpsc::Sender<()>,
    _held: (Publisher, Place),
}

impl Stall {
    pub fn begin() -> Outcome<Self> {
        let ((release, released), (report, reports)) = (mpsc::channel(), mpsc::channel());
        let (mut place, released) = (Place::new()?, Mutex::new(released));
        place.options = Options::default().on_refusal(move |_| {
            report.send(()).unwrap();
            released.lock().unwrap().recv().unwrap_or(());
        });
        let publisher = place.publish(Limits::default())?;
        UnixStream::connect(&place.path)?.write_all(b"?")?;
        reports.recv_timeout(PATIENCE)?;
        Ok(Self { _release: release, _held: (publisher, place) })
    }
}

pub fn send_by(
    publisher: &mut Publisher,
    number: u64,
    len: usize,
    deadline: Deadline,
) -> Result<()> {
    publisher.send_up_to_by(len, deadline, |bytes| {
        pattern::fill(bytes, number);
        Some(len)
    })
}

/// Sends the messages with these `numbers`, none of which may have to wait.
pub fn send(
    publisher: &mut Publisher,
    mut numbers: std::ops::Range<u64>,
    len: usize,
) -> Result<()> {
    numbers.try_for_each(|number| send_by(publisher, number, len, Deadline::NOW))
}

pub fn next(subscriber: &mut Subscriber) -> Result<u64> {
    subscriber.recv_timeout(PATIENCE).map(pattern::number)
}

#[track_caller]
pub fn assert_closed(outcome: Result<impl Debug>) {
    assert!(matches!(outcome, Err(Error::Disconnected { abrupt: false, .. })), "{outcome:?}");
}

#[track_caller]
pub fn assert_cut_off(outcome: Result<impl Debug>) {
    assert!(matches!(outcome, Err(Error::Disconnected { abrupt: true, .. })), "{outcome:?}");
}
