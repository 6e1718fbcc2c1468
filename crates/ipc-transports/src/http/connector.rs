//! A client's way to its server.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use hyper::Uri;
use ipc_core::{Error, Options, Result};

use super::Connection;

/// Connects a tonic or hyper client to one endpoint, whatever host a request names.
///
/// Those clients call it again when their connection has ended, so they find a restarted server.
#[derive(Clone, Debug)]
pub struct Connector {
    endpoint: Arc<str>,
    options: Options,
}

impl Connector {
    /// For an endpoint written `NAME:ADDRESS`. A fault in it is reported by the first connection.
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

    /// Connects a tonic channel with tonic's default settings. For others, or to connect at the
    /// first call, give the connector to a `tonic::transport::Endpoint`, and wrap its channel.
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
