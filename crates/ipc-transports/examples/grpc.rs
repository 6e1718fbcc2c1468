//! A tonic server and its client over `shm_ring`. The service is gRPC's standard health check.
//!
//! `cargo run -p ipc-transports --example grpc`

#![cfg_attr(not(unix), allow(unused))]

use std::error::Error;

const ENDPOINT: &str = "shm_ring:health.sock";

#[cfg(unix)]
async fn serve() -> Result<(), Box<dyn Error>> {
    use ipc_transports::Options;
    use ipc_transports::http::{Incoming, Peer};
    use tonic::service::InterceptorLayer;
    use tonic::{Request, Status};

    let greet = |request: Request<()>| {
        let caller = request.extensions().get::<Peer>().and_then(|peer| peer.credentials().ok());
        let caller = caller.ok_or_else(|| Status::unauthenticated("the caller is unknown"))?;
        println!("server: a call from user {}", caller.uid);
        Ok(request)
    };
    let end_of_input = tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin()));
    tonic::transport::Server::builder()
        .layer(InterceptorLayer::new(greet))
        .add_service(tonic_health::server::health_reporter().1)
        // With TCP, this line would be `serve_with_shutdown(address, …)`.
        .serve_with_incoming_shutdown(Incoming::bind(ENDPOINT, &Options::default())?, async {
            let _ = end_of_input.await;
        })
        .await?;
    Ok(())
}

#[cfg(unix)]
async fn call() -> Result<(), Box<dyn Error>> {
    use ipc_transports::Options;
    use ipc_transports::http::Connector;
    use tonic_health::pb::HealthCheckRequest;
    use tonic_health::pb::health_client::HealthClient;

    let options = Options::default().wait_for_listener(true);
    // With TCP, this line would be `HealthClient::connect(url)`.
    let mut client = HealthClient::new(Connector::new(ENDPOINT, &options).channel().await?);
    let reply = client.check(HealthCheckRequest::default()).await?;
    println!("client: the server is {:?}", reply.get_ref().status());
    Ok(())
}

/// The program starts a copy of itself as the server, which stops at the end of its input.
#[cfg(unix)]
fn main() -> Result<(), Box<dyn Error>> {
    use std::process::{Command, Stdio};

    if std::env::args().len() > 1 {
        return tokio::runtime::Runtime::new()?.block_on(serve());
    }
    let mut command = Command::new(std::env::current_exe()?);
    let mut server = command.arg("serve").stdin(Stdio::piped()).spawn()?;
    let outcome = tokio::runtime::Runtime::new()?.block_on(call());
    server.wait()?;
    outcome
}

#[cfg(not(unix))]
fn main() {
    eprintln!("The async transports need Unix.");
}
