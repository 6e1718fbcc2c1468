//! `list`, for people and as JSON.

use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use ipc_transports::topic::{self, PublisherStatus, SubscriberStatus, TopicStatus};
use serde_json::{Value, json};

use crate::text::escaped;

pub(crate) fn print(folder: &Path, period: Duration, json: bool) -> Result<()> {
    let (topics, mut out) = (topic::inspect(folder, period)?, io::stdout().lock());
    if json {
        return Ok(writeln!(
            out,
            "{:#}",
            json!({ "topics": Vec::from_iter(topics.iter().map(to_json)) })
        )?);
    }
    if topics.is_empty() {
        writeln!(out, "No topic in {} has a member.", escaped(folder.as_os_str().as_bytes()))?;
    }
    for topic in &topics {
        let message_type = topic.message_type.as_ref().map(|it| format!(": {it}"));
        writeln!(
            out,
            "{}{}",
            escaped(topic.path.as_os_str().as_bytes()),
            message_type.unwrap_or_default()
        )?;
        for publisher in &topic.publishers {
            writeln!(out, "  publisher   pid {:<7}  {}", publisher.pid, doings(topic, publisher))?;
        }
        for SubscriberStatus { pid, delivery, lag, holds_up, .. } in &topic.subscribers {
            let blame = if *holds_up { ", holding a publisher up" } else { "" };
            writeln!(out, "  subscriber  pid {pid:<7}  {delivery}, lag {lag}{blame}")?;
        }
    }
    Ok(())
}

/// The subscribers that hold `publisher` up.
fn culprits<'a>(
    topic: &'a TopicStatus,
    publisher: &'a PublisherStatus,
) -> impl Iterator<Item = &'a SubscriberStatus> {
    let is_named = |id| publisher.activity.as_ref().is_some_and(|it| it.held_up_by.contains(&id));
    topic.subscribers.iter().filter(move |subscriber| is_named(subscriber.id))
}

fn doings(topic: &TopicStatus, publisher: &PublisherStatus) -> String {
    let Some(activity) = &publisher.activity else {
        return "does not answer: it is stopped, or closed to this user".into();
    };
    let mut parts = vec![format!("{} sent", activity.sent)];
    parts.extend(activity.rate.map(|rate| format!("{rate:.0}/s")));
    parts.push(format!("{} KB of memory", activity.memory_size >> 10));
    parts.extend(culprits(topic, publisher).map(|it| format!("held up by pid {}", it.pid)));
    parts.join(", ")
}

fn to_json(topic: &TopicStatus) -> Value {
    let name = |subscriber: &SubscriberStatus| format!("{:012x}", subscriber.id);
    let publishers = topic.publishers.iter().map(|publisher| {
        let activity = publisher.activity.as_ref();
        let culprits =
            culprits(topic, publisher).map(|it| json!({ "id": name(it), "pid": it.pid }));
        json!({
            "id": publisher.id.to_string(),
            "pid": publisher.pid,
            "answers": activity.is_some(),
            "sent": activity.map(|it| it.sent),
            "rate": activity.and_then(|it| it.rate),
            "memory_bytes": activity.map(|it| it.memory_size),
            "held_up_by": Vec::from_iter(culprits),
        })
    });
    let subscribers = topic.subscribers.iter().map(|it| {
        let delivery = it.delivery.to_string();
        json!({ "id": name(it), "pid": it.pid, "delivery": delivery, "lag": it.lag, "holds_up": it.holds_up })
    });
    let message_type = topic.message_type.as_ref();
    json!({
        "path": topic.path.to_string_lossy(),
        "type": message_type.map(|it| json!({ "name": it.name, "size": it.size, "align": it.align })),
        "publishers": Vec::from_iter(publishers),
        "subscribers": Vec::from_iter(subscribers),
    })
}
