//! `POST` requests from hyper's HTTP/1 client to an axum server.

use anyhow::Result;
use axum::{Router, routing};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper::{Request, rt};
use hyper_util::rt::TokioIo;
use ipc_transports::Options;
use ipc_transports::http::{Connector, Incoming};
use tokio::net::{UnixListener, UnixStream};

use crate::calls::{Bodies, Client};
use crate::rows::Way;
use crate::turn::{Turn, announce};

type Requests = SendRequest<Full<Bytes>>;

pub async fn serve(turn: &Turn, bodies: Bodies) -> Result<()> {
    let app =
        Router::new().route("/", routing::post(async move |body: Bytes| bodies.answer(&body)));
    if turn.way == Way::Usual {
        let listener = UnixListener::bind(&turn.path)?;
        announce();
        return Ok(axum::serve(listener, app).await?);
    }
    let incoming = Incoming::bind(&turn.endpoint(), &Options::default())?;
    announce();
    Ok(axum::serve(incoming, app).await?)
}

pub async fn connect(turn: &Turn) -> Result<Requests> {
    match turn.way {
        Way::Usual => start(TokioIo::new(UnixStream::connect(&turn.path).await?)).await,
        Way::Ours => {
            start(Connector::new(&turn.endpoint(), &Options::default()).connect().await?).await
        }
    }
}

async fn start(stream: impl rt::Read + rt::Write + Send + Unpin + 'static) -> Result<Requests> {
    let (requests, connection) = handshake(stream).await?;
    tokio::spawn(connection);
    Ok(requests)
}

impl Client for Requests {
    async fn call(&mut self, body: Bytes) -> Result<Bytes> {
        self.ready().await?;
        let request = Request::post("/").header("host", "localhost").body(Full::new(body))?;
        Ok(self.send_request(request).await?.collect().await?.to_bytes())
    }
}
