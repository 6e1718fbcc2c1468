//! A subscriber's socket to a publisher, from the hello until the memory is mapped. Nothing here
//! waits.

use std::sync::Arc;
use std::time::Instant;

use ipc_core::{Options, Result};
use ipc_link::rendezvous::{Greeting, Hello};
use ipc_sys::{self as sys, Socket};

use crate::feed::{Answer, Feed};
use crate::handshake::{CONNECT_GRACE, INFO, Request};
use crate::layout::Stamp;
use crate::settings::Delivery;

#[derive(Debug)]
pub(crate) struct Joining {
    greeting: Greeting,
    /// The answer, while there is too little memory to map it.
    answer: Option<Answer>,
    /// Whether the subscriber has connected to the publisher, and not the reverse.
    pub(crate) has_asked: bool,
    pub(crate) since: Instant,
}

impl Joining {
    /// Asks the publisher on `socket` for its messages. `member` is the subscriber's id in a topic,
    /// or 0.
    pub(crate) fn ask(
        socket: Socket,
        delivery: Delivery,
        member: u64,
        options: &Options,
    ) -> Result<Self> {
        let mut hello = Hello::new(&INFO, options)?;
        let joined_by = Stamp::of(sys::coarse_now() + CONNECT_GRACE);
        hello.detail = Request::Subscribe { delivery, joined_by, member }.encode();
        Ok(Self::new(Greeting::send(socket, hello)?, true))
    }

    /// For a publisher that has connected to the subscriber, and sends its answer without a hello
    /// from it.
    pub(crate) fn expect(socket: Socket, options: &Options) -> Result<Self> {
        Ok(Self::new(Greeting::expect(socket, Hello::new(&INFO, options)?), false))
    }

    fn new(greeting: Greeting, has_asked: bool) -> Self {
        Self { greeting, answer: None, has_asked, since: Instant::now() }
    }

    pub(crate) fn socket(&self) -> &Arc<Socket> {
        &self.greeting.socket
    }

    /// Whether it has its answer, and only a shortage has kept it from going on.
    pub(crate) fn is_stalled(&self) -> bool {
        self.answer.is_some()
    }

    /// The feed, if the publisher has answered. Any error but a shortage is final.
    pub(crate) fn advance(
        &mut self,
        delivery: Delivery,
        options: &Options,
        is_prompt: bool,
    ) -> Result<Option<Feed>> {
        if self.answer.is_none() {
            self.answer = self.greeting.answer(options)?.map(Answer::new).transpose()?;
        }
        self.answer.as_ref().map(|answer| Feed::join(answer, delivery, is_prompt)).transpose()
    }
}
