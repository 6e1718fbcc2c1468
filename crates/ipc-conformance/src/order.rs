//! What a peer can be told to do, and what it answers.

use ipc_core::Error;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::calls::SendCall;
use crate::message::Run;
use crate::role::Role;
use crate::script::Step;
#[cfg(unix)]
use crate::{passing::Load, sys};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Does nothing. Its answer shows that the earlier orders are done.
    Report,
    /// Answers with the address that was bound.
    Listen(String),
    Accept,
    StopListening,
    /// Accepts one client after another and echoes for each, whatever goes wrong. Never ends.
    Serve,
    Connect(String),
    /// Connects again and again and echoes each time, whatever goes wrong. Never ends.
    Pester(String),
    ConnectParent,
    /// Connects to the parent, after opening this many silent connections to its address.
    ConnectParentBehind(usize),
    /// Starts a child in this role, through the transport's `spawn` if `connected`.
    StartChild {
        role: Box<Role>,
        connected: bool,
    },

    /// Answers with the connection's `max_message`.
    Limit,
    /// Splits the connection, and uses its halves from now on.
    Split,
    Send(Run),
    SendBy(SendCall, Run),
    Expect(Run),
    /// Expects the first messages of a cancelled batch, and answers how many there were.
    ExpectStartOf(Run),
    /// Expects these runs, with random pauses and calls.
    Dawdle {
        runs: Vec<Run>,
        seed: u64,
    },
    /// Expects `Disconnected`, with no message before it.
    ExpectEnd,
    /// Expects `Disconnected` with no message before it, and answers whether the end was abrupt.
    JudgeEnd,
    Echo,
    /// Expects this run, and tries to answer each message.
    AnswerEach(Run),
    /// Splits the connection, sends and receives this run until the end, and answers with the counts.
    Flood(Run),
    /// Sends these sizes until the channel is full, and answers with the run that went.
    Fill(Run),
    /// Offers message 1 at this length for a moment, and answers whether it went.
    Offer(usize),
    /// Receives the first burst of a conversation, and carries it on.
    Converse {
        run: Run,
        bursts: Vec<u32>,
    },
    /// Splits the connection, and both sends and receives this run.
    Duplex(Run),
    /// Answers with what it sent and received.
    Play(Vec<Step>),

    /// Expects this run with `recv_owned`, keeps the messages, and sends each back.
    KeepAndEcho(Run),
    /// Sends this load. If a send fails, the error is the answer.
    #[cfg(unix)]
    Pass(Load),
    /// Expects this load.
    #[cfg(unix)]
    Collect(Load),
    /// Sends the next message back with its descriptors.
    #[cfg(unix)]
    PassBack,
    /// Answers with the user and the group of its peer.
    Identify,

    Close,
    Drop,
    /// Drops all that it holds and exits.
    Leave,
    /// Exits with this code and drops nothing.
    Exit(i32),
    /// Prints a line to standard output.
    Print,
    #[cfg(unix)]
    Unix(sys::Errand),
    /// Answers whether that was allowed.
    #[cfg(target_os = "linux")]
    Impose(sys::condition::Condition),
}

/// An [`Error`] that a peer met.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Refusal {
    /// The variant's name.
    pub(crate) kind: String,
    pub(crate) text: String,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let kind = format!("{error:?}").chars().take_while(char::is_ascii_alphabetic).collect();
        Self { kind, text: error.to_string() }
    }
}

pub(crate) type Answer = Result<Value, Refusal>;
