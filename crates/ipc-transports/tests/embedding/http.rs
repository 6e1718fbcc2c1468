//! tonic, axum and hyper over an endpoint, with the server in another process.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Stdio};
use std::{env, process, thread};

use axum::extract::ConnectInfo;
use axum::{Router, routing};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use ipc_transports::http::{Channel, Connector, Incoming, Peer};
use ipc_transports::payload;
use tokio::runtime::Runtime;
use tonic::service::InterceptorLayer;
use tonic::transport::Server;
use tonic::{Code, Request, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::harness::{Named, Outcome, named, options, peer, runtimes};

pub const TESTS: &[Named] = named![
    a_call_after_a_kill_is_unavailable_and_a_restart_is_found,
    a_grpc_handler_learns_who_calls,
    axum_and_hyper_carry_bodies_over_any_endpoint,
    a_missing_server_is_named,
    incoming_ends_with_its_listener,
];
pub const ROLES: &[Named] = named![grpc_server, axum_server];

const ENDPOINT: &str = "IPC_TEST_ENDPOINT";

/// Says where it listens, and ends with its input.
fn bind() -> Outcome<Incoming> {
    let incoming = Incoming::bind(&env::var(ENDPOINT)?, &options())?;
    println!("{}", incoming.endpoint());
    thread::spawn(|| process::exit(io::read_to_string(io::stdin()).is_err().into()));
    Ok(incoming)
}

fn start(role: &str, endpoint: &str) -> Outcome<(Child, String)> {
    let mut command = peer(role);
    command.env(ENDPOINT, endpoint).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = command.spawn()?;
    let bound =
        BufReader::new(server.stdout.take().unwrap()).lines().next().ok_or("no server")??;
    Ok((server, bound))
}

/// It refuses a call that asks who made it, with the answer.
fn grpc_server() -> Outcome {
    let tell = |request: Request<()>| match request.metadata().get("who") {
        None => Ok(request),
        Some(_) => {
            let caller = request.extensions().get::<Peer>().unwrap().credentials().unwrap();
            Err(Status::aborted(format!("{} {:?}", caller.uid, caller.pid)))
        }
    };
    let mut server = Server::builder().layer(InterceptorLayer::new(tell));
    let router = server.add_service(tonic_health::server::health_reporter().1);
    Runtime::new()?.block_on(async { Ok(router.serve_with_incoming(bind()?).await?) })
}

fn axum_server() -> Outcome {
    let who = async |ConnectInfo(peer): ConnectInfo<Peer>| match peer.credentials() {
        Ok(caller) => caller.uid.to_string(),
        Err(error) => error.to_string(),
    };
    let app = Router::new().route("/", routing::get(who).post(async |body: Bytes| body));
    let app = app.into_make_service_with_connect_info::<Peer>();
    Runtime::new()?.block_on(async { Ok(axum::serve(bind()?, app).await?) })
}

async fn check(client: &mut HealthClient<Channel>) -> Code {
    client.check(HealthCheckRequest::default()).await.map_or_else(|it| it.code(), |_| Code::Ok)
}

fn a_call_after_a_kill_is_unavailable_and_a_restart_is_found() -> Outcome {
    let folder = tempfile::tempdir()?;
    let endpoint = format!("shm_ring:{}/grpc", folder.path().display());
    for runtime in runtimes()? {
        let connector = Connector::new(&endpoint, &ipc_transports::Options::default());
        let (mut server, _) = start("grpc_server", &endpoint)?;
        let mut client = HealthClient::new(runtime.block_on(connector.channel())?);
        for _ in 0..10 {
            runtime.block_on(async {
                for _ in 0..5 {
                    assert_eq!(check(&mut client).await, Code::Ok);
                }
                let mut changes = client.watch(HealthCheckRequest::default()).await?.into_inner();
                changes.message().await?;
                server.kill()?;
                server.wait()?;
                // The first call may meet the old connection. Soon one finds that nobody listens.
                loop {
                    let status = client.check(HealthCheckRequest::default()).await.unwrap_err();
                    assert_eq!(status.code(), Code::Unavailable, "{status:?}");
                    if status.message().contains("nobody is listening") {
                        break;
                    }
                }
                assert_eq!(changes.message().await.unwrap_err().code(), Code::Unavailable);
                Outcome::Ok(())
            })?;
            (server, _) = start("grpc_server", &endpoint)?;
        }

        server.wait()?;
    }
    Ok(())
}

fn a_grpc_handler_learns_who_calls() -> Outcome {
    let folder = tempfile::tempdir()?;
    for name in ["shm_ring", "unix_stream"] {
        let address = format!("{name}:{}/{name}", folder.path().display());
        let (mut server, endpoint) = start("grpc_server", &address)?;
        let status = Runtime::new()?.block_on(async {
            let channel = Connector::new(&endpoint, &options()).channel().await?;
            let mut request = Request::new(HealthCheckRequest::default());
            request.metadata_mut().insert("who", "me".parse()?);
            Outcome::Ok(HealthClient::new(channel).check(request).await.unwrap_err())
        })?;
        let pid = cfg!(all(target_os = "linux", not(ipc_portable))).then(process::id);
        assert_eq!(status.message(), format!("{} {pid:?}", rustix::process::geteuid().as_raw()));
        server.wait()?;
    }
    Ok(())
}

fn axum_and_hyper_carry_bodies_over_any_endpoint() -> Outcome {
    let folder = tempfile::tempdir()?;
    let at = |name| format!("{name}:{}/{name}", folder.path().display());
    let user = rustix::process::geteuid().as_raw().to_string();
    let unknown = "the peer's user is unknown".to_owned();
    for (address, caller) in
        [(at("shm_ring"), &user), (at("unix_stream"), &user), ("tcp:127.0.0.1:0".into(), &unknown)]
    {
        let (mut server, endpoint) = start("axum_server", &address)?;
        for runtime in runtimes()? {
            let connector = Connector::new(&endpoint, &options());
            let client = Client::builder(TokioExecutor::new()).build(connector);
            let ask = async |method, body: Bytes| {
                let request = hyper::Request::builder().method(method).uri("http://app/");
                let response = client.request(request.body(Full::new(body))?).await?;
                assert!(response.extensions().get::<Peer>().is_some());
                Outcome::Ok(response.collect().await?.to_bytes())
            };
            runtime.block_on(async {
                let who = ask("GET", Bytes::new()).await?;
                assert!(String::from_utf8_lossy(&who).contains(caller), "{who:?}");
                for len in [1, 1_900_000, 70_000, 0, 1_900_000] {
                    let body = Bytes::from(payload::request(4, len));
                    let both =
                        tokio::try_join!(ask("POST", body.clone()), ask("POST", body.clone()))?;
                    assert!(both.0 == body && both.1 == body, "{len} bytes over {address}");
                }
                Outcome::Ok(())
            })?;
        }
        server.wait()?;
    }
    Ok(())
}

fn a_missing_server_is_named() -> Outcome {
    let folder = tempfile::tempdir()?;
    let endpoint = format!("shm_ring:{}/none", folder.path().display());
    let error =
        Runtime::new()?.block_on(Connector::new(&endpoint, &options()).channel()).unwrap_err();
    let status = Status::from_error(error.into());
    assert_eq!(status.code(), Code::Unavailable);
    assert!(status.message().contains("nobody is listening at"), "{status}");
    Ok(())
}

fn incoming_ends_with_its_listener() -> Outcome {
    let folder = tempfile::tempdir()?;
    let endpoint = format!("shm_ring:{}/grpc", folder.path().display());
    Runtime::new()?.block_on(async {
        let listener = Incoming::from(ipc_transports::listen_async(&endpoint, &options())?);
        let handle = listener.shutdown_handle()?;
        let router = Server::builder().add_service(tonic_health::server::health_reporter().1);
        let serving = tokio::spawn(router.serve_with_incoming(listener));
        let channel = Connector::new(&endpoint, &options()).channel().await?;
        assert_eq!(check(&mut HealthClient::new(channel)).await, Code::Ok);
        handle.shutdown();
        Ok(serving.await??)
    })
}
