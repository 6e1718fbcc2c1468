//! The timed loop. It is compiled for each kind of [`Channel`].

use ipc_core::{Deadline, Error, Result};

use crate::Fault;
use crate::channel::Channel;
use crate::pieces::PieceCheck;
use crate::shape::{Receive, Touch};
use crate::traffic::Traffic;
use crate::window::Window;

/// What a side does in one call of [`run`].
#[derive(Debug)]
pub enum Task<'a> {
    /// Sends this many messages.
    Send(u64),
    /// Receives this many messages.
    Receive(u64),
    /// Receives a message and then sends one, this many times.
    Answer(u64),
    /// Sends requests and receives their replies, as the window says.
    Pipeline(Window<'a>),
}

impl<'a> Task<'a> {
    /// The task as `(iterations, receives, sends)`: how often to loop, and whether each iteration
    /// receives and sends.
    ///
    /// # Errors
    /// A pipeline is not such a loop, and gives its window instead.
    #[inline(always)]
    pub fn turns(self) -> Result<(u64, bool, bool), Window<'a>> {
        match self {
            Self::Send(count) => Ok((count, false, true)),
            Self::Receive(count) => Ok((count, true, false)),
            Self::Answer(count) => Ok((count, true, true)),
            Self::Pipeline(window) => Err(window),
        }
    }
}

/// Carries `task` out with messages of plain bytes.
#[inline]
pub fn run<C: Channel>(
    channel: &mut C,
    task: Task<'_>,
    traffic: &mut Traffic,
) -> Result<(), Fault> {
    // The common kinds of traffic get loops of their own, with nothing to decide for each message.
    let how = match (traffic.shape.touch, traffic.shape.pattern.vary) {
        _ if traffic.shape.pattern.receive != Receive::Lent || traffic.does_more() => How::Any,
        (Touch::Full, true) => How::Varied,
        (_, true) => How::Any,
        (touch, false) => How::Fixed(touch),
    };
    let (repeat, count): (fn(&mut C, &mut Traffic, u64) -> _, _) = match (task, how) {
        (Task::Send(n), _) if traffic.batch.is_some() => (send_batches, n),
        (Task::Send(n), How::Fixed(Touch::None)) => (repeat::<C, SKIP, HAND_OVER>, n),
        (Task::Send(n), How::Fixed(_)) => (repeat::<C, SKIP, TOUCH>, n),
        (Task::Send(n), How::Varied) => (repeat::<C, SKIP, VARIED>, n),
        (Task::Send(n), How::Any) => (repeat::<C, SKIP, ANY>, n),
        (Task::Receive(n), How::Fixed(Touch::Full)) => (repeat::<C, TOUCH, SKIP>, n),
        (Task::Receive(n), How::Fixed(_)) => (repeat::<C, HAND_OVER, SKIP>, n),
        (Task::Receive(n), How::Varied) => (repeat::<C, VARIED, SKIP>, n),
        (Task::Receive(n), How::Any) => (repeat::<C, ANY, SKIP>, n),
        (Task::Answer(n), How::Fixed(Touch::Full)) => (repeat::<C, TOUCH, TOUCH>, n),
        (Task::Answer(n), How::Fixed(Touch::Write)) => (repeat::<C, HAND_OVER, TOUCH>, n),
        (Task::Answer(n), How::Fixed(Touch::None)) => (repeat::<C, HAND_OVER, HAND_OVER>, n),
        (Task::Answer(n), How::Varied) => (repeat::<C, VARIED, VARIED>, n),
        (Task::Answer(n), How::Any) => (repeat::<C, ANY, ANY>, n),
        (Task::Pipeline(window), how) => {
            return match how {
                How::Fixed(Touch::Full) => pipeline::<C, TOUCH>(channel, traffic, window),
                How::Varied => pipeline::<C, VARIED>(channel, traffic, window),
                _ => pipeline::<C, ANY>(channel, traffic, window),
            };
        }
    };
    repeat(channel, traffic, count)
}

/// Which loop some traffic gets.
enum How {
    Fixed(Touch),
    Varied,
    Any,
}

/// No message moves in this direction.
const SKIP: u8 = 0;
/// A message of the full size moves, and its bytes are left alone.
const HAND_OVER: u8 = 1;
/// A message of the full size moves, and every byte is written or checked.
const TOUCH: u8 = 2;
/// A message of a randomly drawn length moves, and every byte is written or checked.
const VARIED: u8 = 3;
/// A message moves as the traffic's shape says.
const ANY: u8 = 4;

#[inline(never)]
fn repeat<C: Channel, const IN: u8, const OUT: u8>(
    channel: &mut C,
    traffic: &mut Traffic,
    count: u64,
) -> Result<(), Fault> {
    let (due, size) = (traffic.incoming.size(), traffic.outgoing.size());
    for _ in 0..count {
        if IN != SKIP {
            receive::<C, IN>(channel, traffic, due)?;
        }
        if OUT != SKIP {
            send::<C, OUT>(channel, traffic, size, Deadline::NEVER)?;
        }
    }
    Ok(())
}

#[inline(never)]
fn pipeline<C: Channel, const HOW: u8>(
    channel: &mut C,
    traffic: &mut Traffic,
    mut window: Window<'_>,
) -> Result<(), Fault> {
    let (due, size) = (traffic.incoming.size(), traffic.outgoing.size());
    while !window.is_done() {
        if let Some(deadline) = window.next_send() {
            let sequence = traffic.outgoing.sequence();
            if found_room(send::<C, HOW>(channel, traffic, size, deadline))? {
                window.note_sent();
                continue;
            }
            // The next try has the same bytes, so a transport that took some carries on from there.
            traffic.outgoing.seek(sequence);
        }
        receive::<C, HOW>(channel, traffic, due)?;
        window.note_answered();
    }
    Ok(())
}

/// Sends the next message, whatever the traffic's shape.
#[inline(always)]
pub(crate) fn send_one(channel: &mut impl Channel, traffic: &mut Traffic) -> Result<()> {
    send::<_, ANY>(channel, traffic, traffic.outgoing.size(), Deadline::NEVER)
}

/// Whether a send went through, as opposed to timing out.
#[inline(always)]
pub(crate) fn found_room(outcome: Result<()>) -> Result<bool> {
    match outcome {
        Ok(()) => Ok(true),
        Err(Error::TimedOut { .. }) => Ok(false),
        Err(error) => Err(error),
    }
}

#[inline(never)]
fn send_batches<C: Channel>(
    channel: &mut C,
    Traffic { batch, outgoing, .. }: &mut Traffic,
    mut left: u64,
) -> Result<(), Fault> {
    while let (Some(batch), 1..) = (batch.as_mut(), left) {
        channel.put_batch(&batch.next(outgoing, &mut left).messages)?;
    }
    Ok(())
}

#[inline(always)]
fn receive<C: Channel, const HOW: u8>(
    channel: &mut C,
    traffic: &mut Traffic,
    size: usize,
) -> Result<(), Fault> {
    let Traffic { shape, incoming, buffer, .. } = traffic;
    let (len, reads, form) = match HOW {
        ANY => (incoming.next_len(), shape.touch == Touch::Full, shape.pattern.receive),
        VARIED => (incoming.next_len(), true, Receive::Lent),
        _ => (size, HOW == TOUCH, Receive::Lent),
    };
    if form == Receive::Pieces {
        let mut check = PieceCheck::new(incoming, reads);
        let got = channel.take_pieces(len, |offset, piece| check.piece(offset, piece))?;
        check.finish(got)?;
    } else if form == Receive::Owned {
        incoming.check(len, &channel.take_owned()?, reads)?;
    } else {
        let message = match form {
            Receive::Copy => channel.take_into(len, buffer).map(|()| &buffer[..])?,
            _ => channel.take(len)?,
        };
        incoming.check(len, message, reads)?;
    }
    if HOW == ANY {
        traffic.after_check();
    }
    Ok(())
}

/// Every transport pays for one write of the bytes: ours into shared memory, or its own copy of a
/// finished message.
#[inline(always)]
fn send<C: Channel, const HOW: u8>(
    channel: &mut C,
    Traffic { shape, outgoing, .. }: &mut Traffic,
    size: usize,
    deadline: Deadline,
) -> Result<()> {
    let (len, writes) = match HOW {
        ANY => (outgoing.next_len(), shape.touch != Touch::None),
        VARIED => (outgoing.next_len(), true),
        _ => (size, HOW == TOUCH),
    };
    if channel.in_place(size) && (HOW != ANY || shape.writes_in_place()) {
        return channel.put_with(
            len,
            deadline,
            #[inline(always)]
            |bytes| outgoing.fill(bytes, writes),
        );
    }
    let message = match HOW {
        VARIED | ANY => outgoing.stamped_to(len),
        TOUCH => outgoing.stamped(),
        _ => outgoing.unstamped(),
    };
    channel.put(message, deadline)
}
