//! Waits whose descriptors change from one to the next, as those of a handshake do.

use std::future::poll_fn;
use std::time::Duration;

use ipc_core::readiness::Connecting;
use ipc_core::{Deadline, Readiness, Result};

use crate::reactor::Registrations;

/// Drives a handshake to its end.
pub(crate) async fn finish_connecting<T>(mut connecting: Connecting<T>) -> Result<T> {
    loop {
        if let Some(connection) = connecting.try_finish()? {
            return Ok(connection);
        }
        sleep_on(connecting.arm()?).await?;
    }
}

/// Sleeps until one of the descriptors in `readiness` is ready or its `recheck_at` passes. For
/// `Ready`, it only yields.
pub async fn sleep_on(readiness: Readiness<'_>) -> Result<()> {
    let Readiness::Wait { descriptors, recheck_at, .. } = readiness else {
        tokio::task::yield_now().await;
        return Ok(());
    };
    let mut registrations = Registrations::default();
    poll_fn(|context| {
        registrations.follow_runtime();
        registrations.poll(context, descriptors, recheck_at)
    })
    .await
}

/// Sleeps by the system's clock.
pub(crate) async fn sleep(duration: Duration) -> Result<()> {
    sleep_on(Readiness::wait_until(Deadline::after(duration))).await
}
