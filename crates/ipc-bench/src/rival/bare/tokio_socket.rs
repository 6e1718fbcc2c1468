//! The bare loop over tokio's own `UnixStream`.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::pin;

use ipc_consumer::executor::Executor;
use ipc_core::Error;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::design::Layout;
use super::turns::{check, turns};
use crate::rival::control::Loop;
use crate::rival::end::End;

pub(super) fn open(end: End, layout: Layout) -> io::Result<Loop> {
    let executor = Executor::new(layout.multi_thread)?;
    let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(end.incoming));
    socket.set_nonblocking(true)?;
    let mut socket = executor.block_on(async { tokio::net::UnixStream::from_std(socket) })?;
    let mut buffer = vec![0; layout.size];
    Ok(Box::new(move |task, traffic| {
        let ((count, receives, sends), timer) = (turns(task)?, traffic.has_timer());
        let (outgoing, incoming) = traffic.series();
        let work = async {
            for _ in 0..count {
                if receives {
                    socket.read_exact(&mut buffer).await.map_err(|_| Error::disconnected())?;
                    check(incoming, &buffer)?;
                }
                if sends {
                    socket
                        .write_all(outgoing.stamped())
                        .await
                        .map_err(|_| Error::disconnected())?;
                }
            }
            Ok(())
        };
        let lateness = executor.run(pin!(work), timer)?;
        traffic.timer_lateness = traffic.timer_lateness.max(lateness);
        Ok(())
    }))
}
