//! Keeping clients that say nothing from using up the descriptors that real ones need.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use ipc_core::{Error, Options};
use ipc_sys as sys;

/// The descriptors to keep free: more than any transport takes to accept a client.
const SPARE: usize = 40;
/// The most clients that are kept waiting, however many descriptors there are.
const MOST: usize = 1024;
/// A real client may have connected and not yet sent its hello. So when descriptors are short, this
/// many of the newest are kept for up to [`GRACE`].
const NEWEST: usize = 8;
const GRACE: Duration = Duration::from_secs(1);

/// Drops the clients in `waiting` that have been silent for longest, until they hold at most a
/// quarter of the process's descriptors and some descriptors are free. A client with unread input
/// (`has_input`) is spared. Reports each as a refusal, and says whether it dropped any.
pub fn make_room<T>(
    waiting: &mut VecDeque<T>,
    options: &Options,
    silent_since: impl Fn(&T) -> Instant,
    has_input: impl Fn(&T) -> bool,
) -> bool {
    let before = waiting.len();
    waiting.make_contiguous().sort_by_key(&silent_since);
    let overdue = waiting.partition_point(|client| silent_since(client).elapsed() > GRACE);
    let droppable = overdue.max(before.saturating_sub(NEWEST));
    if droppable == 0 {
        return false;
    }
    let most = (sys::handle_limit() / 4).clamp(NEWEST, MOST);
    let mut surplus = before.saturating_sub(most).max(SPARE - sys::free_handles(SPARE));
    let mut place = 0;
    waiting.retain(|client| {
        place += 1;
        let goes = surplus > 0 && place <= droppable && !has_input(client);
        surplus -= usize::from(goes);
        !goes
    });
    for _ in waiting.len()..before {
        options
            .report_refusal(&Error::timed_out("a client's hello, while others needed its place"));
    }
    waiting.len() < before
}
