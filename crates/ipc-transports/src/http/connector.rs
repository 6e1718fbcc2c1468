//! The client side: opening connections for tonic and hyper.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::Uri;
use ipc_core::{Error, Options, Result};

use super::Connection;

/// Connects a tonic or hyper client to one endpoint, whatever host a request names.
///
/// For tonic, call `channel`. For hyper, pass it to `Client::builder(executor).build(connector)`.
/// The server must listen with [`Incoming`](super::Incoming).
///
/// Both clients use the connector again when their connection has ended, so they reconnect to a
/// restarted server.
#[derive(Clone, Debug)]
pub struct Connector {
    endpoint: Arc<str>,
    options: Options,
}

impl Connector {
    /// Makes a connector for an endpoint written `NAME:ADDRESS`. An invalid endpoint is reported by
    /// the first attempt to connect.
    pub fn new(endpoint: &str, options: &Options) -> Self {
        Self { endpoint: endpoint.into(), options: options.clone() }
    }

    /// Opens one connection.
    ///
    /// # Errors
    /// As for [`connect_async`](crate::connect_async).
    pub async fn connect(&self) -> Result<Connection> {
        crate::connect_async(&self.endpoint, &self.options).await.map(Connection::from)
    }

    /// Connects a tonic channel with tonic's default settings. For other settings, or to connect
    /// lazily, pass the connector to a `tonic::transport::Endpoint`, and wrap the resulting channel
    /// with `Channel::from`.
    ///
    /// # Errors
    /// Those of [`connect`](Self::connect), as the source of tonic's error.
    #[cfg(feature = "tonic")]
    pub async fn channel(self) -> Result<super::Channel, tonic::transport::Error> {
        let settings = tonic::transport::Endpoint::from_static("http://localhost");
        settings.connect_with_connector(self).await.map(super::Channel::from)
    }
}

impl tower_service::Service<Uri> for Connector {
    type Response = Connection;
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<Connection>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Uri) -> Self::Future {
        let connector = self.clone();
        Box::pin(async move { connector.connect().await })
    }
}
