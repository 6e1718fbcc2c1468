//! A tarpc service over `shm_ring`. A `TypedStream` is all that tarpc needs as its transport.
//!
//! `cargo run -p ipc-transports --example tarpc`

#![cfg_attr(not(unix), allow(unused))]

use std::env;
use std::error::Error;
use std::process::Command;

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use ipc_transports::typed::Postcard;
#[cfg(unix)]
use ipc_transports::{AsyncShmRing, TypedStream};
use ipc_transports::{AsyncTransport, Options};
use tarpc::server::{BaseChannel, Channel};
use tarpc::{client, context};

#[tarpc::service]
trait Calculator {
    /// The square of `number`.
    async fn square(number: u64) -> u64;
}

#[derive(Clone)]
struct Service;

impl Calculator for Service {
    async fn square(self, _: context::Context, number: u64) -> u64 {
        number * number
    }
}

#[cfg(unix)]
async fn serve() -> Result<(), Box<dyn Error>> {
    let parent = AsyncShmRing::connect_parent(&Options::default()).await?;
    let requests = BaseChannel::with_defaults(TypedStream::new(parent, Postcard));
    requests.execute(Service.serve()).for_each_concurrent(None, |reply| reply).await;
    Ok(())
}

#[cfg(unix)]
async fn call() -> Result<(), Box<dyn Error>> {
    let mut command = Command::new(env::current_exe()?);
    let (_child, server) = AsyncShmRing::spawn(command.arg("serve"), &Options::default()).await?;
    let client::NewClient { client, dispatch } =
        CalculatorClient::new(client::Config::default(), TypedStream::new(server, Postcard));
    let dispatch = tokio::spawn(dispatch);

    // All hundred calls are in flight together.
    let calls = (1..=100).map(|number| client.square(context::current(), number));
    let sum: u64 = try_join_all(calls).await?.into_iter().sum();
    println!("the squares of 1 to 100 add up to {sum}");

    // This closes the connection, which tells the server to end.
    drop(client);
    Ok(dispatch.await??)
}

/// The program starts a copy of itself as the server.
#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    #[cfg(unix)]
    if env::args().len() > 1 {
        serve().await
    } else {
        call().await
    }
    #[cfg(not(unix))]
    Err("the async transports need Unix".into())
}
