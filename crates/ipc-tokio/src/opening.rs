//! Accepting and connecting.

use std::ffi::OsStr;
use std::fmt;
use std::future::poll_fn;
use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::time::Duration;

use ipc_core::readiness::{Connecting, Source};
use ipc_core::{AsyncListener, AsyncTransport, Endpoint, Interest, Listener, Options, Readiness};
use ipc_core::{Deadline, Result, ShutdownHandle, Transport, Wait};

use crate::reactor::{Registrations, check_runtime};
use crate::waiting::Waiting;

/// An async form of `T`.
pub trait FromBlocking<T>: Sized {
    /// Wraps a connection that was opened with `options`.
    fn from_blocking(connection: T, options: &Options) -> Result<Self>;
}

/// A listener of the transport `T`, whose clients become an `A`. See [`AsyncListener`] for its
/// methods.
pub struct AsyncAcceptor<T: Transport, A> {
    waiting: Waiting,
    listener: Armable<T::Listener>,
    options: Options,
    accepts: PhantomData<fn() -> A>,
}

struct Armable<L>(L);

impl<L: Listener> Source for Armable<L> {
    fn arm(&mut self, _: Interest) -> Result<Readiness<'_>> {
        self.0.arm()
    }
}

impl<T: Transport, A> AsyncAcceptor<T, A> {
    /// Takes over a blocking listener. Give it the `options` that it was opened with.
    ///
    /// # Errors
    /// [`Error::Unsupported`](ipc_core::Error::Unsupported) if `T` has nothing to sleep on.
    pub fn new(mut listener: T::Listener, options: &Options) -> Result<Self> {
        // Only whether it can be armed matters here.
        let _ = listener.arm()?;
        let (waiting, listener) = (Waiting::new(Interest::Recv, Wait::Block), Armable(listener));
        Ok(Self { waiting, listener, options: options.clone(), accepts: PhantomData })
    }

    #[doc(hidden)]
    pub fn open(address: &OsStr, options: &Options) -> Result<Self> {
        check_runtime()?;
        Self::new(T::listen(address, options)?, options)
    }

    #[doc(hidden)]
    pub fn adopt(socket: OwnedFd, options: &Options) -> Result<Self> {
        check_runtime()?;
        Self::new(T::listen_on(socket, options)?, options)
    }

    /// The listener beneath.
    pub fn get_ref(&self) -> &T::Listener {
        &self.listener.0
    }
}

impl<T, A> AsyncListener for AsyncAcceptor<T, A>
where
    T: Transport<Listener: Send> + 'static,
    A: AsyncTransport + FromBlocking<T>,
{
    type Transport = A;

    fn endpoint(&self) -> &Endpoint {
        self.listener.0.endpoint()
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.listener.0.shutdown_handle()
    }

    async fn accept(&mut self) -> Result<A> {
        loop {
            self.waiting.ready(&mut self.listener).await?;
            if let Some(connection) = self.listener.0.try_accept()? {
                return A::from_blocking(connection, &self.options);
            }
            self.waiting.unfinished();
        }
    }
}

impl<T: Transport, A> fmt::Debug for AsyncAcceptor<T, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("AsyncAcceptor").field(self.listener.0.endpoint()).finish()
    }
}

/// Drives a handshake to its end.
pub async fn finish_connecting<T>(mut connecting: Connecting<T>) -> Result<T> {
    loop {
        if let Some(connection) = connecting.try_finish()? {
            return Ok(connection);
        }
        sleep_on(connecting.arm()?).await?;
    }
}

/// Sleeps once as `readiness` says, for descriptors that change from one wait to the next.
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
