//! Plain structs as messages, through [`bytemuck`]: no serialising, and no copy where memory is
//! lent.
//!
//! Import these traits, and every connection, half, publisher and subscriber gains their calls. A
//! message is a value's own bytes, so both sides need the same `#[repr(C)]` type. A type whose
//! alignment is greater than [`ALIGNMENT`] cannot be received or written in place: the program does
//! not compile.
//!
//! ```
//! use ipc_core::values::{RecvValues, SendValues};
//! use ipc_core::{Result, Transport};
//!
//! // A struct of your own derives `bytemuck::Pod`.
//! type Pose = [f64; 3];
//!
//! fn mirror(mut peer: impl Transport) -> Result<()> {
//!     let [x, y, heading] = *peer.recv_value::<Pose>()?;
//!     peer.send_value(&[-x, y, -heading])
//! }
//! ```
//!
//! After any other receive, such as `try_recv` or `recv_owned`, call [`view`] on the bytes.

use std::any::type_name;

use bytemuck::{AnyBitPattern, NoUninit, Pod, PodCastError};

use crate::driving::{self, AsyncReceives, AsyncSends};
use crate::half::{Receives, Sends};
use crate::{ALIGNMENT, AsyncLoan, Deadline, Error, Result};

#[inline(always)]
const fn size_in_message<T>() -> usize {
    const { assert!(align_of::<T>() <= ALIGNMENT, "a message's bytes are only 8-byte aligned") };
    size_of::<T>()
}

#[cold]
fn misfit<T>(len: usize, cause: PodCastError) -> Error {
    let (name, size) = (type_name::<T>(), size_in_message::<T>());
    match cause {
        PodCastError::TargetAlignmentGreaterAndInputNotAligned => Error::codec(format_args!(
            "its bytes are not aligned for {name}; copy them with `bytemuck::pod_read_unaligned`"
        )),
        _ => Error::codec(format_args!("it has {len} bytes, and {name} has {size}")),
    }
}

/// Reinterprets the bytes of `message` as a `T`, without copying.
///
/// # Errors
/// [`Error::Codec`] if the length of `message` is not the size of `T`, or it is not aligned for
/// `T`.
#[inline]
pub fn view<T: AnyBitPattern>(message: &[u8]) -> Result<&T> {
    bytemuck::try_from_bytes(message).map_err(|cause| misfit::<T>(message.len(), cause))
}

/// Reinterprets the bytes of `message` as a slice of `T`, without copying.
///
/// # Errors
/// [`Error::Codec`] if the length of `message` is not a multiple of the size of `T`, or it is not
/// aligned for `T`.
#[inline]
pub fn view_slice<T: AnyBitPattern>(message: &[u8]) -> Result<&[T]> {
    if message.is_empty() {
        return Ok(&[]);
    }
    bytemuck::try_cast_slice(message).map_err(|cause| misfit::<T>(message.len(), cause))
}

#[inline]
fn view_mut<T: Pod>(bytes: &mut [u8]) -> Result<&mut T> {
    let len = bytes.len();
    bytemuck::try_from_bytes_mut(bytes).map_err(|cause| misfit::<T>(len, cause))
}

/// Methods that send plain structs, for any connection, sending half or publisher.
pub trait SendValues: Sends {
    /// Sends a copy of `value`, as `send` does.
    #[inline]
    fn send_value<T: NoUninit>(&mut self, value: &T) -> Result<()> {
        self.send(bytemuck::bytes_of(value))
    }

    /// Sends a copy of `values` as one message.
    #[inline]
    fn send_values<T: NoUninit>(&mut self, values: &[T]) -> Result<()> {
        self.send(bytemuck::cast_slice(values))
    }

    /// Sends a value that `fill` writes in place, as `send_with` does. The value may still hold
    /// bytes of earlier messages, so write every field.
    #[inline]
    fn send_value_with<T: Pod>(&mut self, fill: impl FnOnce(&mut T)) -> Result<()> {
        let mut loan = self.reserve(size_in_message::<T>())?;
        fill(view_mut(&mut loan)?);
        loan.commit(size_of::<T>())
    }
}

impl<E: Sends> SendValues for E {}

/// Methods that receive plain structs, for any connection, receiving half or subscriber. A message
/// of the wrong length gets [`Error::Codec`], and the next one still arrives.
pub trait RecvValues: Receives {
    /// Waits for the next message, and returns it as a `&T`, which is valid until the next call.
    #[inline]
    fn recv_value<T: AnyBitPattern>(&mut self) -> Result<&T> {
        self.recv_value_by(Deadline::NEVER)
    }

    /// Like [`recv_value`](Self::recv_value), waiting until `deadline`.
    #[inline]
    fn recv_value_by<T: AnyBitPattern>(&mut self, deadline: Deadline) -> Result<&T> {
        view(self.recv_by(deadline)?)
    }

    /// Waits for the next message, and returns it as a slice of `T`, which is valid until the next
    /// call.
    #[inline]
    fn recv_values<T: AnyBitPattern>(&mut self) -> Result<&[T]> {
        view_slice(self.recv()?)
    }
}

impl<E: Receives> RecvValues for E {}

/// [`SendValues`] for an async end. A call that is cancelled delivers nothing.
pub trait AsyncSendValues: AsyncSends {
    /// See [`SendValues::send_value`].
    fn send_value<T: NoUninit + Sync>(
        &mut self,
        value: &T,
    ) -> impl Future<Output = Result<()>> + Send {
        async move { driving::send(self.sending(), &[bytemuck::bytes_of(value)]).await }
    }

    /// See [`SendValues::send_values`].
    fn send_values<T: NoUninit + Sync>(
        &mut self,
        values: &[T],
    ) -> impl Future<Output = Result<()>> + Send {
        async move { driving::send(self.sending(), &[bytemuck::cast_slice(values)]).await }
    }

    /// See [`SendValues::send_value_with`].
    fn send_value_with<T: Pod>(
        &mut self,
        fill: impl FnOnce(&mut T) + Send,
    ) -> impl Future<Output = Result<()>> + Send {
        async move {
            let mut loan = AsyncLoan::new(self, size_in_message::<T>()).await?;
            fill(view_mut(&mut loan)?);
            loan.commit(size_of::<T>()).await
        }
    }
}

impl<E: AsyncSends> AsyncSendValues for E {}

/// [`RecvValues`] for an async end. A call that is cancelled loses nothing.
pub trait AsyncRecvValues: AsyncReceives {
    /// See [`RecvValues::recv_value`].
    fn recv_value<T: AnyBitPattern>(&mut self) -> impl Future<Output = Result<&T>> + Send {
        async move { view(driving::lend(self.receiving(), |end| end.recv_by(Deadline::NOW)).await?) }
    }

    /// See [`RecvValues::recv_values`].
    fn recv_values<T: AnyBitPattern>(&mut self) -> impl Future<Output = Result<&[T]>> + Send {
        async move {
            view_slice(driving::lend(self.receiving(), |end| end.recv_by(Deadline::NOW)).await?)
        }
    }
}

impl<E: AsyncReceives> AsyncRecvValues for E {}
