//! Opening, splitting, arming and closing a connection.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::ptr;

use ipc_transports::half::Sends;
use ipc_transports::readiness::Source;
use ipc_transports::{AnyTransport, Interest, Loan};

use crate::arguments::{answer, open, os_str, required};
use crate::end::{End, Kind};
use crate::member::Watchable;
use crate::options::{ipc_options, or_default};
use crate::readiness::{describe, ipc_readiness};
use crate::status::{Failure, Result, guarded, guarded_unless, ipc_status};

/// A connection to one other process. Messages arrive whole, once and in order.
///
/// The handle can also stand for one half of a split connection, a publisher or a subscriber. Each
/// of those only sends or only receives, and gives IPC_UNSUPPORTED for calls in the other
/// direction.
pub struct ipc_connection {
    /// From ipc_reserve(). It borrows the end, and so is dropped first.
    pub(crate) loan: Option<Loan<'static, End>>,
    pub(crate) end: Watchable<End>,
    /// The message size limit, cached because ipc_max_message() may be called while `end` is
    /// borrowed.
    pub(crate) limit: usize,
    /// Whether sending and receiving reach no pthread cancellation point. They then need not
    /// disable cancellation, which would add a fifth to a round trip on shared memory.
    is_cancel_safe: bool,
}

impl ipc_connection {
    pub(crate) fn new(end: impl Into<Kind>) -> Self {
        let kind = end.into();
        let receives = !matches!(kind, Kind::Publisher(..));
        let end = End { kind, lent: Default::default(), waiting: None, receives };
        let is_cancel_safe = end.kind.connection().is_ok_and(|it| it.info().never_cancelled);
        Self { loan: None, limit: end.max_message(), end: Watchable::new(end), is_cancel_safe }
    }

    #[inline(always)]
    pub(crate) fn check_no_loan(&self) -> Result<()> {
        match self.loan {
            None => Ok(()),
            Some(_) => Err(Failure::Invalid(
                "bytes are reserved; call `ipc_commit` or `ipc_cancel` before any other call",
            )),
        }
    }

    pub(crate) fn kind(&self) -> Result<&Kind> {
        self.check_no_loan().map(|()| &self.end.get().kind)
    }

    #[inline(always)]
    pub(crate) fn end(&mut self) -> Result<&mut End> {
        self.check_no_loan()?;
        Ok(self.end.get_mut())
    }
}

/// Checks a handle for null. The error names no parameter, because the publisher and subscriber
/// functions forward to the calls that use this.
#[inline(always)]
pub(crate) fn handle<T>(connection: Option<T>) -> Result<T> {
    let Some(connection) = connection else {
        return Err(Failure::Invalid("the handle is NULL; pass a valid pointer"));
    };
    Ok(connection)
}

/// The body of a function that only sends or receives.
#[inline(always)]
pub(crate) fn transfer(
    connection: Option<&mut ipc_connection>,
    body: impl FnOnce(Result<&mut ipc_connection>) -> Result<()>,
) -> ipc_status {
    let is_cancel_safe = connection.as_ref().is_some_and(|it| it.is_cancel_safe);
    guarded_unless(is_cancel_safe, || body(handle(connection)))
}

/// Connects to an endpoint written NAME:ADDRESS, and waits for the listener to accept.
///
/// If nobody listens there, it gives IPC_NO_LISTENER. To wait for a listener, use
/// ipc_options_set_wait_for_listener().
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_connect(
    endpoint: *const c_char,
    options: Option<&ipc_options>,
    connection: Option<&mut MaybeUninit<*mut ipc_connection>>,
) -> ipc_status {
    open(connection, "connection", || {
        // SAFETY: the caller passes a C string.
        let endpoint = unsafe { os_str(endpoint, "endpoint") }?;
        let options = &or_default(options).options;
        Ok(ipc_connection::new(<AnyTransport as ipc_transports::Transport>::connect(
            endpoint, options,
        )?))
    })
}

/// Gets the size limit for one message, in bytes. On a connection it is the smaller of the two
/// sides' limits.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_max_message(
    connection: Option<&ipc_connection>,
    bytes: Option<&mut MaybeUninit<usize>>,
) -> ipc_status {
    answer(bytes, "bytes", || Ok(required(connection, "connection")?.limit))
}

/// Splits a connection into a sender and a receiver, so that one thread can send while another
/// receives. It frees `connection`, unless it gives IPC_INVALID_ARGUMENT. Remove the connection
/// from its wait set first, and copy what you need of the message that ipc_recv() has lent.
///
/// Close both halves. Closing the sender ends that direction alone: the peer receives all that was
/// sent, then IPC_DISCONNECTED, and can still send.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_split(
    connection: *mut ipc_connection,
    sender: Option<&mut MaybeUninit<*mut ipc_connection>>,
    receiver: Option<&mut MaybeUninit<*mut ipc_connection>>,
) -> ipc_status {
    let [sender, receiver] = [sender, receiver].map(|it| it.map(|it| it.write(ptr::null_mut())));
    guarded(|| {
        let places = (required(sender, "sender")?, required(receiver, "receiver")?);
        // SAFETY: the caller passes a handle, or null.
        let whole = required(unsafe { connection.as_ref() }, "connection")?;
        if whole.kind()?.connection().is_err() {
            return Err(Failure::Invalid("a publisher or a subscriber has only one direction"));
        }
        whole.end.check_not_member()?;
        // SAFETY: a handle is a `Box`, and the caller gives this one up.
        let ipc_connection { end, is_cancel_safe, .. } = *unsafe { Box::from_raw(connection) };
        let End { kind: Kind::Connection(whole), waiting, .. } = end.into_inner() else {
            unreachable!("its kind was checked")
        };
        let (sender, receiver) = ipc_transports::Transport::split(whole)?;
        let boxed = |half| Box::new(ipc_connection { is_cancel_safe, ..ipc_connection::new(half) });
        let (mut sender, mut receiver) =
            (boxed(AnyTransport::new(sender)), boxed(AnyTransport::new(receiver)));
        (sender.end()?.receives, receiver.end()?.waiting) = (false, waiting);
        (*places.0, *places.1) = (Box::into_raw(sender), Box::into_raw(receiver));
        Ok(())
    })
}

/// For your own event loop: reports whether a receive is ready, and if not, what to poll. See
/// ipc_readiness.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_arm_recv(
    connection: Option<&mut ipc_connection>,
    readiness: Option<&mut MaybeUninit<ipc_readiness>>,
) -> ipc_status {
    describe(readiness, || {
        let end = handle(connection)?.end()?;
        end.lent.forget();
        Ok(end.arm(Interest::Recv)?)
    })
}

/// For your own event loop: reports whether the send that last found no room can continue, and if
/// not, what to poll. See ipc_readiness.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_arm_send(
    connection: Option<&mut ipc_connection>,
    readiness: Option<&mut MaybeUninit<ipc_readiness>>,
) -> ipc_status {
    describe(readiness, || Ok(handle(connection)?.end()?.arm(Interest::Send)?))
}

/// Closes the connection and frees the handle, even if it returns an error. The peer receives all
/// that was sent, then IPC_DISCONNECTED. Only TCP waits here, if the peer is slow to read what was
/// sent. `connection` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_close(connection: Option<Box<ipc_connection>>) -> ipc_status {
    guarded(|| {
        let Some(mut connection) = connection else { return Ok(()) };
        connection.loan = None;
        match connection.end.into_inner().kind {
            Kind::Connection(connection) => Ok(ipc_transports::Transport::close(connection)?),
            _ => Ok(()),
        }
    })
}
