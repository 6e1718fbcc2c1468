//! Numbered messages with descriptors, each of which says where it belongs.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};

use ipc_core::{Deadline, Result};
use rustix::io::{FdFlags, fcntl_getfd};
use serde::{Deserialize, Serialize};

use crate::link::Link;
use crate::message::{self, Run};

/// A run of messages, whose numbers of descriptors go round a list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Load {
    pub(crate) run: Run,
    counts: Vec<usize>,
}

impl Load {
    pub(crate) fn new(run: Run, counts: &[usize]) -> Self {
        Self { run, counts: counts.to_vec() }
    }

    /// Each message's number, length and count of descriptors.
    fn messages(&self) -> impl Iterator<Item = (u64, usize, usize)> {
        let counts = self.counts.iter().cycle();
        self.run.messages().zip(counts).map(|((id, len), &count)| (id, len, count))
    }

    /// Sends it. Some messages without descriptors go by the ordinary calls.
    pub(crate) fn put_all(&self, link: &mut Link) -> Result<()> {
        self.messages().try_for_each(|(id, len, count)| match count {
            0 if id % 2 == 0 => link.put(id, len),
            _ => put(link, (id, len, count), Deadline::NEVER),
        })
    }

    pub(crate) fn get_all(&self, link: &mut Link) -> Result<()> {
        // It is never cleared here, since each call must replace its contents.
        let mut fds = Vec::new();
        self.messages().try_for_each(|(id, len, count)| {
            message::check(id, len, link.recv_with_fds(&mut fds)?);
            assert_eq!(fds.len(), count, "the descriptors of message {id}");
            fds.iter().enumerate().for_each(|(place, fd)| check(id, place, fd));
            Ok(())
        })
    }
}

/// Sends the message with this number, length and count of descriptors.
pub(crate) fn put(
    link: &mut Link,
    (id, len, count): (u64, usize, usize),
    by: Deadline,
) -> Result<()> {
    let pipes = Vec::from_iter((0..count).map(|place| labelled(id, place)));
    let fds = Vec::from_iter(pipes.iter().map(AsFd::as_fd));
    link.send_with_fds_by(&message::new(id, len), &fds, by)
}

pub(crate) fn pass_back(link: &mut Link) -> Result<()> {
    let mut fds = Vec::new();
    let message = link.recv_with_fds(&mut fds)?.to_vec();
    link.send_with_fds(&message, &Vec::from_iter(fds.iter().map(AsFd::as_fd)))
}

/// The reading and the writing end of a new pipe.
pub(crate) fn pipe() -> (File, File) {
    let (reader, writer) = rustix::pipe::pipe().expect("a pipe");
    (reader.into(), writer.into())
}

/// A pipe that holds its message's number and its own place there.
fn labelled(id: u64, place: usize) -> File {
    let (reader, mut writer) = pipe();
    writer.write_all(format!("{id}.{place}").as_bytes()).expect("room in a new pipe");
    reader
}

fn check(id: u64, place: usize, fd: &OwnedFd) {
    assert!(fcntl_getfd(fd).unwrap().contains(FdFlags::CLOEXEC), "it would leak into a child");
    let mut label = [0; 32];
    let len = File::from(fd.try_clone().unwrap()).read(&mut label).unwrap();
    assert_eq!(&label[..len], format!("{id}.{place}").as_bytes(), "a descriptor is out of place");
}
