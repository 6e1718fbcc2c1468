//! Where zbus's reading task runs.

use std::{panic, thread};

use ipc_core::{Error, Result};
use tokio::runtime::{Builder, Handle, Runtime};

/// A tokio runtime with no thread, reactor or timer, which can be used and dropped inside another.
#[derive(Debug)]
pub(crate) struct Executor(Option<Runtime>);

impl Executor {
    pub(crate) fn new() -> Result<Self> {
        let runtime = Builder::new_current_thread().build();
        Ok(Self(Some(runtime.map_err(|cause| Error::io("start a runtime for D-Bus", cause))?)))
    }

    /// Runs `work`, which must not wait for anything outside this runtime, and the spawned tasks.
    pub(crate) fn run<T: Send>(&self, work: impl Future<Output = T> + Send) -> Result<T> {
        let runtime = self.0.as_ref().expect("only a drop takes the runtime");
        if Handle::try_current().is_err() {
            return Ok(runtime.block_on(work));
        }
        thread::scope(|scope| {
            let helper = thread::Builder::new()
                .spawn_scoped(scope, || runtime.block_on(work))
                .map_err(|cause| Error::io("start a thread for D-Bus", cause))?;
            Ok(helper.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
        })
    }
}

impl Drop for Executor {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            // A plain drop panics inside another runtime.
            runtime.shutdown_background();
        }
    }
}
