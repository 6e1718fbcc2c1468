//! A transport's own name for its async form.

/// Defines `$name` as [`Async`](crate::Async) of `$blocking` under a name of its own.
#[doc(hidden)]
#[macro_export]
macro_rules! named_async {
    ($(#[$doc:meta])* $name:ident, $blocking:ty) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub struct $name($crate::Async<$blocking>);

        impl From<$crate::Async<$blocking>> for $name {
            fn from(connection: $crate::Async<$blocking>) -> Self {
                Self(connection)
            }
        }

        impl From<$name> for $crate::Async<$blocking> {
            fn from(connection: $name) -> Self {
                connection.0
            }
        }

        impl $crate::FromBlocking<$blocking> for $name {
            fn from_blocking(
                connection: $blocking,
                options: &::ipc_core::Options,
            ) -> ::ipc_core::Result<Self> {
                $crate::Async::new(connection, options).map(Self)
            }
        }

        const _: () = {
            use ::std::ffi::OsStr;
            use ::std::os::fd::{BorrowedFd, OwnedFd};
            use ::std::process::Command;

            use ::ipc_core::{AsyncTransport, Child, Credentials, Info, Message, Options, Result};
            use ::ipc_core::ShutdownHandle;
            use $crate::{Async, AsyncAcceptor, AsyncRecvHalf, AsyncSendHalf};

            impl AsyncTransport for $name {
                const INFO: Info = Async::<$blocking>::INFO;

                type Listener = AsyncAcceptor<$blocking, Self>;
                type Sender = AsyncSendHalf;
                type Receiver = AsyncRecvHalf;

                fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
                    AsyncAcceptor::open(address.as_ref(), options)
                }

                fn listen_on(socket: OwnedFd, options: &Options) -> Result<Self::Listener> {
                    AsyncAcceptor::adopt(socket, options)
                }

                async fn connect(address: impl AsRef<OsStr> + Send, options: &Options) -> Result<Self> {
                    Async::connect(address, options).await.map(Self)
                }

                async fn spawn(command: &mut Command, options: &Options) -> Result<(Child, Self)> {
                    let (child, connection) = Async::spawn(command, options).await?;
                    Ok((child, Self(connection)))
                }

                $crate::named_async! {
                    @forward
                    send(message: &[u8]) -> ();
                    send_with(len: usize, fill: impl FnOnce(&mut [u8]) + Send) -> ();
                    send_batch(messages: &[&[u8]]) -> ();
                    recv() -> &[u8];
                    recv_into(buffer: &mut Vec<u8>) -> ();
                    recv_pieces(each: impl FnMut(usize, &[u8]) + Send) -> usize;
                    recv_owned() -> Message;
                    send_with_fds(message: &[u8], fds: &[BorrowedFd<'_>]) -> ();
                    recv_with_fds(fds: &mut Vec<OwnedFd>) -> &[u8];
                }

                fn peer_credentials(&self) -> Result<Credentials> {
                    self.0.peer_credentials()
                }

                fn shutdown_handle(&self) -> Result<ShutdownHandle> {
                    self.0.shutdown_handle()
                }

                fn max_message(&self) -> usize {
                    self.0.max_message()
                }

                fn close(self) -> impl Future<Output = Result<()>> + Send {
                    self.0.close()
                }

                fn split(self) -> (AsyncSendHalf, AsyncRecvHalf) {
                    self.0.split()
                }
            }
        };
    };
    (@forward $($call:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {$(
        #[inline]
        fn $call(&mut self, $($argument: $type),*) -> impl Future<Output = Result<$output>> + Send {
            self.0.$call($($argument),*)
        }
    )*};
}
