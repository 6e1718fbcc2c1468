//! What gRPC and HTTP have in common: the runtime, the bodies and the loop of calls.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use ipc_transports::payload;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use crate::rows::{Calls, Protocol, Way};
use crate::turn::{Tally, Turn};
use crate::{grpc, http};

/// What is sent, and what must come back.
#[derive(Clone)]
pub struct Bodies {
    request: Bytes,
    reply: Bytes,
}

impl Bodies {
    fn new(size: usize) -> Self {
        Self { request: payload::request(1, size).into(), reply: payload::response(1, size).into() }
    }

    /// The reply, or nothing for a wrong request, which the client then notices.
    pub fn answer(&self, request: &[u8]) -> Bytes {
        if request == self.request { self.reply.clone() } else { Bytes::new() }
    }
}

pub trait Client: Send + 'static {
    fn call(&mut self, request: Bytes) -> impl Future<Output = Result<Bytes>> + Send;
}

fn runtime(calls: Calls) -> Result<Runtime> {
    let builder =
        if calls.multi_thread { Builder::new_multi_thread } else { Builder::new_current_thread };
    Ok(builder().enable_all().build()?)
}

pub fn serve(calls: Calls, turn: &Turn) -> Result<()> {
    let bodies = Bodies::new(calls.size);
    runtime(calls)?.block_on(async {
        match calls.protocol {
            Protocol::Grpc => grpc::serve(turn, bodies).await,
            Protocol::Http => http::serve(turn, bodies).await,
        }
    })
}

pub fn make(calls: Calls, turn: &Turn) -> Result<Vec<Tally>> {
    runtime(calls)?.block_on(async {
        match calls.protocol {
            Protocol::Grpc if turn.way == Way::Usual => {
                drive(vec![grpc::connect_usual(turn).await?; calls.in_flight], calls, turn).await
            }
            Protocol::Grpc => {
                drive(vec![grpc::connect_ours(turn).await?; calls.in_flight], calls, turn).await
            }
            Protocol::Http => {
                let mut clients = Vec::new();
                for _ in 0..calls.in_flight {
                    clients.push(http::connect(turn).await?);
                }
                drive(clients, calls, turn).await
            }
        }
    })
}

/// A lone client calls from `main`, as most programs do. Each of several gets a task.
async fn drive(mut clients: Vec<impl Client>, calls: Calls, turn: &Turn) -> Result<Vec<Tally>> {
    let (bodies, timed) = (Bodies::new(calls.size), turn.timed());
    if clients.len() == 1 {
        return Ok(vec![repeat(clients.remove(0), bodies, timed).await?]);
    }
    let tasks = clients.into_iter().map(|client| repeat(client, bodies.clone(), timed.clone()));
    tasks.collect::<JoinSet<_>>().join_all().await.into_iter().collect()
}

async fn repeat(mut client: impl Client, bodies: Bodies, timed: Range<Instant>) -> Result<Tally> {
    let mut tally = Tally::default();
    loop {
        let start = Instant::now();
        if start >= timed.end {
            return Ok(tally);
        }
        let reply = client.call(bodies.request.clone()).await?;
        ensure!(reply == bodies.reply, "a request or its reply has arrived changed");
        tally.all += 1;
        if start >= timed.start {
            tally.timed += 1;
            tally.latencies.push(start.elapsed());
        }
    }
}
