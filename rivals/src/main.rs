//! `ipc-bench` with the systems that people would use otherwise: ZeroMQ, gRPC and POSIX message
//! queues. It takes the same arguments.

mod adapter;
mod grpc;
mod message_queue;
mod zeromq;

use std::process::ExitCode;

use self::adapter::Adapter;

fn main() -> ExitCode {
    ipc_bench::Bench::new()
        .transport::<Adapter<zeromq::ZeroMq>>()
        .transport::<Adapter<grpc::Grpc>>()
        .transport::<Adapter<message_queue::MessageQueues>>()
        .run()
}
