//! Ending waits from another thread. Nothing here keeps a descriptor open.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use ipc_core::half::Controls;
use ipc_core::{Credentials, Error, Result, ShutdownHandle};
use ipc_sys::Socket;

type Step = Box<dyn Fn() + Send>;

/// Collects a connection's [`Controls`] while its parts are made. Clones share one list of steps.
#[derive(Clone, Default)]
pub struct ControlsBuilder {
    pub(crate) credentials: Option<Credentials>,
    steps: Arc<Mutex<Vec<Step>>>,
}

impl ControlsBuilder {
    /// For a connection whose two sides met on `socket`.
    pub fn new(socket: &Socket) -> Self {
        Self { credentials: socket.peer_credentials(), steps: Arc::default() }
    }

    fn steps(&self) -> MutexGuard<'_, Vec<Step>> {
        self.steps.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a step to shutting the connection down. It must hold only weak references.
    pub fn on_shutdown(&self, step: impl Fn() + Send + 'static) {
        self.steps().push(Box::new(step));
    }

    /// Adds the step of shutting `socket` down in both directions, which wakes whoever waits on it.
    pub fn shut_down(&self, socket: &Arc<Socket>) {
        let socket = Arc::downgrade(socket);
        self.on_shutdown(move || socket.upgrade().iter().for_each(|socket| socket.shut_down()));
    }

    /// The controls. They have a shutdown handle if any part has added a step.
    pub fn build(self) -> Controls {
        let mut controls = Controls::default();
        controls.credentials = self.credentials;
        if !self.steps().is_empty() {
            let run = move || self.steps().iter().for_each(|step| step());
            controls.shutdown = Some(ShutdownHandle::new(run));
        }
        controls
    }
}

impl fmt::Debug for ControlsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ControlsBuilder").field(&self.credentials).finish()
    }
}

/// A signal that ends a listener's wait. The listening socket itself cannot be shut down, because a
/// service manager may share it. The signal takes descriptors only once a handle is asked for.
#[derive(Debug, Default)]
pub struct StopSignal(OnceLock<Arc<Signal>>);

#[derive(Debug)]
struct Signal {
    raised: AtomicBool,
    watched: Socket,
    other_end: Socket,
}

impl StopSignal {
    /// A handle that raises the signal.
    pub fn handle(&self) -> Result<ShutdownHandle> {
        let signal = match self.0.get() {
            Some(signal) => signal,
            None => {
                let ((watched, other_end), raised) = (Socket::pair()?, AtomicBool::new(false));
                self.0.get_or_init(|| Arc::new(Signal { raised, watched, other_end }))
            }
        };
        let signal = Arc::downgrade(signal);
        Ok(ShutdownHandle::new(move || {
            if let Some(signal) = signal.upgrade() {
                signal.raised.store(true, Relaxed);
                signal.other_end.shut_down();
            }
        }))
    }

    /// The socket that has input once the signal is raised, if there is a handle.
    pub fn socket(&self) -> Option<&Socket> {
        self.0.get().map(|signal| &signal.watched)
    }

    /// Fails with `Disconnected` once the signal is raised.
    pub fn check(&self) -> Result<()> {
        let raised = self.0.get().is_some_and(|signal| signal.raised.load(Relaxed));
        if raised { Err(Error::disconnected()) } else { Ok(()) }
    }
}
