//! The options that make traffic other than plain, and the shapes that they give.

use anyhow::{Result, ensure};
use clap::Args;
use ipc_consumer::record;
use ipc_consumer::shape::{MAX_SIZE, Pattern, Receive, SHORTEST_VARIED, Shape, Touch, Workload};

use super::values::{self, Many};
use crate::report::units;

#[derive(Debug, Args)]
#[command(next_help_heading = "Patterns", allow_negative_numbers = true)]
pub(super) struct Patterns {
    /// Reply sizes; --size is then the request's [default: the request's size]
    #[arg(long, value_name = "50KB", value_delimiter = ',', value_parser = values::sizes)]
    pub(super) reply_size: Vec<Many<usize>>,
    /// Requests in flight, up to 4096; a range doubles [default: 1]
    #[arg(long, value_name = "1,8", value_delimiter = ',', value_parser = values::counts)]
    pub(super) window: Vec<Many<u32>>,
    /// The consumer works on each message for a seeded random time with this mean, up to 1s
    #[arg(long, value_name = "1us", value_delimiter = ',', value_parser = values::think)]
    #[arg(allow_hyphen_values = true)]
    pub(super) think: Vec<u32>,
    /// Each length is seeded and log-uniform, from 8 B up to the size
    #[arg(long)]
    pub(super) vary: bool,
    /// Both sides use split halves
    #[arg(long)]
    pub(super) split: bool,
    /// The call with which both sides receive [default: lent]
    #[arg(long, value_name = "CALL", value_delimiter = ',', ignore_case = true)]
    pub(super) receive: Vec<Receive>,
    /// A stream sends this many messages with each send_batch, up to 4096 [default: 1]
    #[arg(long, value_name = "64", value_delimiter = ',', value_parser = values::counts)]
    #[arg(conflicts_with = "rate")]
    pub(super) batch: Vec<Many<u32>>,
    /// Both sides are tasks of tokio's multi-thread runtime, and are not pinned
    #[arg(long, requires = "asynchronous", conflicts_with = "rate")]
    multi_thread: bool,
    /// A timer of 1 ms ticks beside the producer, and its latest tick is reported
    #[arg(long, requires = "asynchronous", conflicts_with = "rate")]
    timer: bool,
}

impl Patterns {
    /// Each of the `plain` shapes with each pattern, as far as that applies to it. There may be
    /// repeats. An option that applies to none of them is refused.
    pub(super) fn shapes(&self, plain: &[Shape]) -> Result<Vec<Shape>> {
        let patterns = self.combinations(plain.len())?;
        let with_each = |&shape| patterns.iter().map(move |&pattern| apply(pattern, shape));
        let shapes: Vec<_> = plain.iter().flat_map(with_each).collect();

        let wanted = |asks: fn(&Pattern) -> bool| patterns.iter().any(asks);
        let some = |has: fn(&Shape) -> bool| shapes.iter().any(has);
        ensure!(
            !wanted(|p| p.reply_size.is_some()) || some(|s| s.workload != Workload::Stream),
            "--reply-size is for --workload ping-pong or json: a stream has no replies; leave it out"
        );
        ensure!(
            !wanted(|p| p.window > 1) || some(|s| s.pattern.window > 1),
            "--window counts requests that await a reply, and --workload stream has no replies; \
             use ping-pong or json, or --batch"
        );
        ensure!(
            !wanted(|p| p.batch > 1) || some(|s| s.pattern.batch > 1),
            "--batch is for messages that go one way; add --workload stream, or use --window"
        );
        ensure!(
            !wanted(|p| p.vary || p.receive != Receive::Lent)
                || some(|s| s.workload != Workload::Json),
            "--workload json sends messages of one size through the typed channel; leave out --vary \
             and --receive"
        );
        ensure!(
            !wanted(|p| p.receive != Receive::Lent) || some(|s| s.pattern.receive != Receive::Lent),
            "--touch none only hands a buffer over, and so has no --receive but lent; use --touch \
             full or write"
        );
        ensure!(
            !self.vary || some(|s| s.pattern.vary && s.size.max(s.reply_size()) > SHORTEST_VARIED),
            "--vary draws lengths from {SHORTEST_VARIED} B up to the size, and no size is larger \
             than that; give one, such as --size 4KB"
        );
        for shape in &shapes {
            ensure!(
                shape.bytes_per_call() <= MAX_SIZE,
                "a batch of {} messages of {} is past the limit of {}; lower --batch or --size",
                shape.pattern.batch,
                units::size(shape.size as u64),
                units::size(MAX_SIZE as u64)
            );
        }
        Ok(shapes)
    }

    /// Every combination of the values, each of which is for `uses` shapes.
    fn combinations(&self, uses: usize) -> Result<Vec<Pattern>> {
        let reply_sizes = Many::flatten(&self.reply_size);
        let (windows, batches) = (Many::flatten(&self.window), Many::flatten(&self.batch));
        let lists =
            [reply_sizes.len(), windows.len(), self.think.len(), self.receive.len(), batches.len()];
        let count = lists.into_iter().fold(uses, |count, len| count.saturating_mul(len.max(1)));
        ensure!(
            count <= MOST_SHAPES.max(uses),
            "the lists make {count} kinds of traffic, and the limit is {MOST_SHAPES}; shorten them"
        );
        let Self { vary, split, multi_thread, timer, .. } = *self;
        let all = vec![Pattern { vary, split, multi_thread, timer, ..Pattern::PLAIN }];
        let all = times(all, &reply_sizes, |pattern, size| pattern.reply_size = Some(size));
        let all = times(all, &windows, |pattern, window| pattern.window = window);
        let all = times(all, &self.think, |pattern, think| pattern.think_ns = think);
        let all = times(all, &self.receive, |pattern, receive| pattern.receive = receive);
        Ok(times(all, &batches, |pattern, batch| pattern.batch = batch))
    }
}

/// The most combinations of workload, touch, size and pattern in a run.
const MOST_SHAPES: usize = 1000;

/// Each of `patterns` with each of `values`, if there are any.
fn times<T: Copy>(patterns: Vec<Pattern>, values: &[T], set: fn(&mut Pattern, T)) -> Vec<Pattern> {
    if values.is_empty() {
        return patterns;
    }
    let with_each = |pattern: Pattern| {
        values.iter().map(move |&value| {
            let mut pattern = pattern;
            set(&mut pattern, value);
            pattern
        })
    };
    patterns.into_iter().flat_map(with_each).collect()
}

/// The size that `workload` sends when `size` is asked for. No JSON message is shorter than some
/// bytes, so the default record stands in for those.
pub(super) fn size_for(workload: Workload, size: usize) -> usize {
    match workload {
        Workload::Json if size < record::SMALLEST_SIZE => record::default_size(),
        _ => size,
    }
}

/// `shape` with those parts of `pattern` that mean something for it.
fn apply(pattern: Pattern, shape: Shape) -> Shape {
    let Pattern { reply_size, window, vary, receive, batch, .. } = pattern;
    let Pattern { think_ns, split, multi_thread, timer, .. } = pattern;
    let reply_size = reply_size.map(|size| size_for(shape.workload, size));
    let reply_size = reply_size.filter(|&size| size != shape.size);
    let receive = if shape.touch == Touch::None { Receive::Lent } else { receive };
    let common = Pattern { think_ns, split, multi_thread, timer, ..Pattern::PLAIN };
    let pattern = match shape.workload {
        Workload::PingPong => Pattern { reply_size, window, vary, receive, ..common },
        Workload::Stream => Pattern { vary, receive, batch, ..common },
        Workload::Json => Pattern { reply_size, window, ..common },
        Workload::Broadcast => Pattern::PLAIN,
    };
    Shape { pattern, ..shape }
}
