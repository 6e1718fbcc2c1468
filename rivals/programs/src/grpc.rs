//! One unary method with tonic and Protobuf, written as tonic's generator would write it.
//!
//! With many calls in flight, `shm_ring` can be slightly behind a socket: its batches are larger,
//! and glibc trims its heap after each.

use std::convert::Infallible;
use std::error::Error;
use std::future::ready;

use anyhow::Result;
use bytes::Bytes;
use hyper::http::uri::PathAndQuery;
use ipc_transports::Options;
use ipc_transports::http::{self, Connector, Incoming};
use tokio::net::UnixListener;
use tokio_stream::wrappers::UnixListenerStream;
use tonic::body::Body;
use tonic::client::GrpcService;
use tonic::transport::{Channel, Endpoint, Server};
use tonic::{Request, Response, client, server};
use tonic_prost::ProstCodec;
use tower::service_fn;

use crate::calls::{Bodies, Client};
use crate::rows::Way;
use crate::turn::{Turn, announce};

#[derive(prost::Message)]
struct Blob {
    #[prost(bytes = "bytes", tag = "1")]
    bytes: Bytes,
}

pub async fn serve(turn: &Turn, bodies: Bodies) -> Result<()> {
    let method = service_fn(move |request: Request<Blob>| {
        ready(Ok(Response::new(Blob { bytes: bodies.answer(&request.get_ref().bytes) })))
    });
    let service = service_fn(move |request| {
        let (mut grpc, method) = (server::Grpc::new(ProstCodec::default()), method.clone());
        async move { Ok::<_, Infallible>(grpc.unary(method, request).await) }
    });
    if turn.way == Way::Usual {
        let incoming = UnixListenerStream::new(UnixListener::bind(&turn.path)?);
        announce();
        return Ok(Server::builder().serve_with_incoming(service, incoming).await?);
    }
    let incoming = Incoming::bind(&turn.endpoint(), &Options::default())?;
    announce();
    Ok(Server::builder().serve_with_incoming(service, incoming).await?)
}

pub async fn connect_usual(turn: &Turn) -> Result<client::Grpc<Channel>> {
    let endpoint = Endpoint::try_from(format!("unix:{}", turn.path.display()))?;
    Ok(client::Grpc::new(endpoint.connect().await?))
}

pub async fn connect_ours(turn: &Turn) -> Result<client::Grpc<http::Channel>> {
    Ok(client::Grpc::new(Connector::new(&turn.endpoint(), &Options::default()).channel().await?))
}

impl<C> Client for client::Grpc<C>
where
    C: GrpcService<Body, ResponseBody = Body, Error: Error + Send + Sync, Future: Send>,
    C: Send + 'static,
{
    async fn call(&mut self, bytes: Bytes) -> Result<Bytes> {
        self.ready().await?;
        let path = PathAndQuery::from_static("/programs.Bench/Exchange");
        let reply =
            self.unary(Request::new(Blob { bytes }), path, ProstCodec::<_, Blob>::default());
        Ok(reply.await?.into_inner().bytes)
    }
}
