//! A tonic channel that always reports a server's death as `Unavailable`.

use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{io, iter};

use http_body_util::BodyExt;
use hyper::{Request, Response};
use tonic::body::Body;
use tonic::{Status, transport};
use tower_service::Service;

/// What a generated tonic client sends its calls through. Clones share the connection.
///
/// When the server dies, calls fail with `Unavailable`, as gRPC specifies. Once it is back, the
/// next call reconnects.
///
/// If you need tonic's own channel type, pass a [`Connector`](super::Connector) to
/// `tonic::transport::Endpoint::connect_with_connector`. A call that meets a broken connection may
/// then fail with `Unknown` or `Cancelled` instead, as it would on a socket.
#[derive(Clone, Debug)]
pub struct Channel(transport::Channel);

/// Wraps a channel that a `tonic::transport::Endpoint` has made with a
/// [`Connector`](super::Connector).
impl From<transport::Channel> for Channel {
    fn from(channel: transport::Channel) -> Self {
        Self(channel)
    }
}

fn is_broken_connection(error: &(dyn Error + 'static)) -> bool {
    error.downcast_ref::<hyper::Error>().is_some_and(|error| {
        let is_io = |cause: &(dyn Error + 'static)| {
            cause.is::<io::Error>() || cause.downcast_ref().is_some_and(h2::Error::is_io)
        };
        !error.is_user() && error.source().is_some_and(is_io)
            || error.is_canceled()
            || error.is_closed()
    })
}

fn status_of(error: impl Error + Send + Sync + 'static) -> Status {
    let causes = || iter::successors(Some(&error as &(dyn Error + 'static)), |&it| it.source());
    match causes().last().filter(|_| causes().any(is_broken_connection)) {
        Some(cause) => Status::unavailable(format!("the connection has ended: {cause}")),
        None => Status::from_error(Box::new(error)),
    }
}

impl Service<Request<Body>> for Channel {
    type Response = Response<Body>;
    type Error = Status;
    type Future = Pin<Box<dyn Future<Output = Result<Response<Body>, Status>> + Send>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Status>> {
        self.0.poll_ready(context).map_err(status_of)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let response = self.0.call(request);
        Box::pin(async {
            Ok(response.await.map_err(status_of)?.map(|body| Body::new(body.map_err(status_of))))
        })
    }
}
