//! gRPC and HTTP over any transport that works on tokio, with the features `tonic`, `axum` and
//! `hyper`.
//!
//! | | Server | Client |
//! |---|---|---|
//! | tonic | `serve_with_incoming(incoming)` | `Client::new(connector.channel().await?)` |
//! | axum | `axum::serve(incoming, app)` | as for hyper |
//! | hyper | `serve_connection(incoming.accept().await?, service)` | `Client::builder(executor).build(connector)` |
//!
//! The bytes travel in the transport's messages, so both sides must use this module, also over
//! `unix_stream` and TCP.

#[cfg(feature = "tonic")]
mod channel;
mod connection;
mod connector;
mod incoming;

#[cfg(feature = "tonic")]
pub use self::channel::Channel;
pub use self::connection::{Connection, Peer};
pub use self::connector::Connector;
pub use self::incoming::Incoming;
