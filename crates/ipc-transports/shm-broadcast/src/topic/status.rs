//! Inspecting topics without joining them. Only the publishers' background threads take part.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use ipc_core::{Deadline, Error, Interest, Options, Result};
use ipc_link::rendezvous::{Greeting, Hello};
use ipc_sys as sys;

use super::Topic;
use super::folder::Folder;
use super::message_type::MessageType;
use super::name::{Name, Role};
use crate::handshake::{self, INFO, Request};
use crate::publisher::PublisherId;
use crate::report::Report;
use crate::settings::Delivery;

/// How long a publisher has to answer.
const PATIENCE: Duration = Duration::from_millis(500);
/// How many publishers are asked at once, each through a descriptor.
const AT_ONCE: usize = 128;

/// A topic and its members.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TopicStatus {
    /// Its folder's absolute path.
    pub path: PathBuf,
    /// The type of its messages, if a member declares one.
    pub message_type: Option<MessageType>,
    /// Its publishers, sorted by process id.
    pub publishers: Vec<PublisherStatus>,
    /// Its subscribers, sorted by process id.
    pub subscribers: Vec<SubscriberStatus>,
}

/// A publisher of a [`TopicStatus`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PublisherStatus {
    /// See [`Publisher::id`](crate::Publisher::id).
    pub id: PublisherId,
    /// The id of the process that opened it, in that process's own PID namespace.
    pub pid: u32,
    /// What the publisher reports, or `None` if it has not answered: its process is stopped, or
    /// this user may not connect to it.
    pub activity: Option<Activity>,
}

/// What a publisher reports about itself.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Activity {
    /// How many messages it has sent.
    pub sent: u64,
    /// Messages per second, or `None` if the period was zero or the publisher did not answer at its
    /// start.
    pub rate: Option<f64>,
    /// See [`Publisher::memory_size`](crate::Publisher::memory_size).
    pub memory_size: u64,
    /// The [`id`](SubscriberStatus::id)s of the subscribers that must receive before it can send.
    pub held_up_by: Vec<u64>,
}

/// A subscriber of a [`TopicStatus`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SubscriberStatus {
    /// Its random id in the topic.
    pub id: u64,
    /// The id of the process that opened it, in that process's own PID namespace.
    pub pid: u32,
    /// Which messages it asked for.
    pub delivery: Delivery,
    /// The sum of its [lag](crate::SubscriberInfo::lag) behind the publishers that have answered.
    pub lag: u64,
    /// Whether it [holds](Activity::held_up_by) a publisher up.
    pub holds_up: bool,
}

impl Topic {
    /// Lists the topic's members. It blocks for `period` to measure the publishers' rates, and
    /// describes the members as they are afterwards. It works while a publisher is blocked in a
    /// send. Each time that it asks, it waits up to half a second for a publisher whose process is
    /// stopped.
    pub fn status(&self, period: Duration) -> Result<TopicStatus> {
        Ok(survey(std::slice::from_ref(&self.folder), period)?.remove(0))
    }
}

/// The [status](Topic::status) of each topic with a live member in `folder` and below it, sorted by
/// path. Rates are measured over `period`. It changes nothing, and leaves out links to folders and
/// the folders that this user cannot read.
///
/// # Errors
/// [`Error::InvalidAddress`] if `folder` is not a folder, and [`Error::PermissionDenied`].
pub fn inspect(folder: impl AsRef<Path>, period: Duration) -> Result<Vec<TopicStatus>> {
    let top = Folder::find(folder.as_ref())?;
    top.members()?;
    let (mut unread, mut topics) = (vec![top], Vec::new());
    while let Some(folder) = unread.pop() {
        let entries = fs::read_dir(folder.path()).into_iter().flatten().flatten();
        let below = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        unread.extend(below.flat_map(|entry| Folder::find(&entry.path())));
        topics.extend(live_members(&folder).first().map(|_| folder));
    }
    topics.sort_by(|one, other| one.path().cmp(other.path()));
    survey(&topics, period)
}

fn live_members(folder: &Folder) -> Vec<Name> {
    let mut names = folder.members().unwrap_or_default();
    names.retain(|&name| !sys::is_abandoned(&folder.path_of(name)));
    names.sort_by_key(|name| (name.pid, name.id));
    names
}

/// Each report by its publisher's id, with the time at which it came.
type Reports = HashMap<u64, (Report, Instant)>;

fn survey(folders: &[Folder], period: Duration) -> Result<Vec<TopicStatus>> {
    let mut earlier = Reports::new();
    if !period.is_zero() && !folders.is_empty() {
        earlier = ask_all(folders, &Vec::from_iter(folders.iter().map(live_members)))?;
        thread::sleep(period);
    }
    let members = Vec::from_iter(folders.iter().map(live_members));
    let reports = ask_all(folders, &members)?;
    let each = folders.iter().zip(&members);
    Ok(each.map(|(folder, names)| describe(folder, names, &reports, &earlier)).collect())
}

fn describe(folder: &Folder, names: &[Name], reports: &Reports, earlier: &Reports) -> TopicStatus {
    let activity = |id| {
        let (Report { sent, memory_size, followers }, at) = reports.get(&id)?;
        let rate = earlier.get(&id).map(|(report, since)| {
            sent.saturating_sub(report.sent) as f64 / (*at - *since).as_secs_f64()
        });
        let held_up_by = followers.iter().filter(|it| it.holds_up).map(|it| it.member).collect();
        Some(Activity { sent: *sent, rate, memory_size: *memory_size, held_up_by })
    };
    let (mut publishers, mut subscribers) = (Vec::new(), Vec::new());
    for &Name { role, pid, id } in names {
        let Role::Subscriber { delivery, .. } = role else {
            publishers.push(PublisherStatus { id: PublisherId(id), pid, activity: activity(id) });
            continue;
        };
        let all = names.iter().filter_map(|it| reports.get(&it.id)).flat_map(|it| &it.0.followers);
        let (lag, holds_up) = all
            .filter(|it| it.member == id)
            .fold((0u64, false), |sum, it| (sum.0.saturating_add(it.lag), sum.1 | it.holds_up));
        subscribers.push(SubscriberStatus { id, pid, delivery, lag, holds_up });
    }
    let message_type = names.iter().find_map(|&name| folder.type_of(name));
    TopicStatus { path: folder.path().into(), message_type, publishers, subscribers }
}

/// Asks the publishers among each folder's `members`.
fn ask_all(folders: &[Folder], members: &[Vec<Name>]) -> Result<Reports> {
    let all = folders.iter().zip(members).flat_map(|(folder, names)| {
        let publishers = names.iter().filter(|name| name.role == Role::Publisher);
        publishers.map(|&name| (name.id, folder.path_of(name)))
    });
    let (options, mut reports) = (Options::default(), Reports::new());
    let mut hello = Hello::new(&INFO, &options)?;
    hello.detail = Request::Inspect.encode();
    for some in Vec::from_iter(all).chunks(AT_ONCE) {
        let mut asked = Vec::new();
        for (id, path) in some {
            let greeting = sys::dial(path).transpose().map(|it| Greeting::send(it?, hello));
            match greeting {
                Some(Err(error)) if ipc_link::is_shortage(&error) => return Err(error),
                greeting => asked.extend(greeting.and_then(Result::ok).map(|it| (*id, it))),
            }
        }
        // Each report is timed when it arrives, so that a stopped publisher does not distort the
        // others' rates.
        let deadline = Deadline::after(PATIENCE);
        while !asked.is_empty() && !deadline.has_passed() {
            let sockets = asked.iter().map(|(_, greeting)| &*greeting.socket);
            let mut has_input = sys::which_have_input(sockets, deadline)?.into_iter();
            asked.retain_mut(|(id, greeting)| {
                let has_answered = has_input.next() == Some(true);
                let report = has_answered.then(|| read_report(greeting, &options, deadline).ok());
                reports.extend(report.flatten().map(|report| (*id, (report, Instant::now()))));
                !has_answered
            });
        }
    }
    Ok(reports)
}

fn read_report(greeting: &mut Greeting, options: &Options, deadline: Deadline) -> Result<Report> {
    let incomplete = || Error::protocol("the publisher's report is incomplete");
    handshake::welcomed(greeting.answer(options)?.ok_or_else(incomplete)?.detail)?;
    let (mut bytes, mut piece) = (Vec::new(), [0; 4096]);
    while bytes.len() < Report::LONGEST
        && sys::wait_for(&*greeting.socket, Interest::Recv, deadline)?
    {
        let Some(read @ 1..) = greeting.socket.recv(&mut piece, false)? else { break };
        bytes.extend_from_slice(&piece[..read]);
    }
    Report::decode(&bytes).ok_or_else(incomplete)
}
