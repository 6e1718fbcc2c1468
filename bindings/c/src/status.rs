//! Error codes and messages, and the guard that keeps panics out of C and cancellation out of Rust.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use ipc_sys::Uncancellable;
use ipc_transports::Error;

/// The outcome of a call. Later versions may add codes.
#[repr(C)]
#[derive(Clone, Copy)]
#[allow(clippy::upper_case_acronyms)]
pub enum ipc_status {
    /// Success.
    IPC_OK = 0,
    /// The time ran out. Nothing was received or delivered, and the handle still works.
    IPC_TIMED_OUT = 1,
    /// The peer closed the connection or died. A receive gives this only after every message has
    /// been received. ipc_error_is_abrupt() says whether the end is known not to be a close.
    IPC_DISCONNECTED = 2,
    /// The message is longer than the limit, or does not fit the buffer. The handle still works.
    IPC_TOO_LARGE = 3,
    /// A live listener or publisher has the address.
    IPC_ADDRESS_IN_USE = 4,
    /// Nobody listens at the address.
    IPC_NO_LISTENER = 5,
    /// This user may not use the address.
    IPC_PERMISSION_DENIED = 6,
    /// The address cannot be used as it is written.
    IPC_INVALID_ADDRESS = 7,
    /// The peer broke the protocol, or speaks another transport. Close the handle.
    IPC_PROTOCOL_ERROR = 8,
    /// The transport, this build or the platform does not offer what was asked for.
    IPC_UNSUPPORTED = 9,
    /// A call to the operating system failed.
    IPC_SYSTEM_ERROR = 10,
    /// A pointer is null, a value is out of range, or the call is not allowed in the handle's
    /// present state, such as ipc_commit() without ipc_reserve(). Nothing was done.
    IPC_INVALID_ARGUMENT = 11,
    /// The library has a bug: its Rust code panicked, and the panic was caught. Close the handle.
    IPC_INTERNAL_ERROR = 12,
    /// The program that ipc_spawn() started has ended before it connected.
    IPC_CHILD_EXITED = 13,
    /// Another member of the topic has another message type.
    IPC_TYPE_MISMATCH = 14,
}

/// Why a call failed.
pub(crate) enum Failure {
    Transport(Error),
    Null(&'static str),
    Invalid(&'static str),
    BufferTooShort { size: usize, capacity: usize },
    Overrun { used: usize, reserved: usize },
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Transport(error)
    }
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

thread_local! {
    static MESSAGE: RefCell<CString> = RefCell::default();
    static IS_ABRUPT: Cell<bool> = const { Cell::new(false) };
}

/// Pairs of a name in the Rust crates' error messages and its name in C. Any other `Options::` or
/// `Limits::` setting has the same name after `ipc_options_set_`.
const C_NAMES: [(&str, &str); 9] = [
    ("`Limits::backlog_bytes`", "`ipc_options_set_backlog`"),
    ("`max_message`", "`ipc_options_set_max_message`"),
    ("`Options::", "`ipc_options_set_"),
    ("`Limits::", "`ipc_options_set_"),
    ("`MessageType::new`", "`ipc_options_set_message_type`"),
    ("`spawn`", "`ipc_spawn`"),
    ("`accept`", "`ipc_accept`"),
    ("`connect`", "`ipc_connect`"),
    ("`connect_parent`", "`ipc_connect_parent`"),
];

/// The cause and remedy of this thread's last error, or "" if it has had none. The text is valid
/// until the thread's next call that fails.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_error_message() -> *const c_char {
    MESSAGE.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Whether this thread's last error was an IPC_DISCONNECTED that is known not to be a close: the
/// peer died, as when a shm_ring peer is killed, the connection was reset, or it ended within a
/// message. The peer may then not have sent all that it meant to. A socket or a pipe mostly cannot
/// tell a death from a close.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_error_is_abrupt() -> bool {
    IS_ABRUPT.get()
}

/// Runs the body of an exported function.
#[inline(always)]
pub(crate) fn guarded(body: impl FnOnce() -> Result<()>) -> ipc_status {
    guarded_unless(false, body)
}

/// Runs the body of an exported function. Thread cancellation is disabled meanwhile, unless
/// `is_cancel_safe` says that the body reaches no cancellation point.
#[inline(always)]
pub(crate) fn guarded_unless(
    is_cancel_safe: bool,
    body: impl FnOnce() -> Result<()>,
) -> ipc_status {
    let _uncancellable = (!is_cancel_safe).then(Uncancellable::begin);
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => ipc_status::IPC_OK,
        Ok(Err(failure)) => report(failure),
        Err(panic) => {
            let words = panic.downcast_ref::<String>().map(String::as_str);
            let words = words.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
            remember(&format!("internal error: {words}; close the handle, and report this"), false);
            ipc_status::IPC_INTERNAL_ERROR
        }
    }
}

#[cold]
pub(crate) fn report(failure: Failure) -> ipc_status {
    let is_abrupt = matches!(failure, Failure::Transport(Error::Disconnected { abrupt: true, .. }));
    let (status, message) = match failure {
        Failure::Transport(error) => (status_of(&error), with_c_names(error.to_string())),
        Failure::Null(name) => {
            (ipc_status::IPC_INVALID_ARGUMENT, format!("`{name}` is NULL; pass a valid pointer"))
        }
        Failure::Overrun { used, reserved } => (
            ipc_status::IPC_TOO_LARGE,
            format!(
                "a message of {used} bytes is past the {reserved} that were reserved; reserve more"
            ),
        ),
        Failure::BufferTooShort { size, capacity } => (
            ipc_status::IPC_TOO_LARGE,
            format!(
                "a message of {size} bytes does not fit a buffer of {capacity}; receive it again with a longer one"
            ),
        ),
        Failure::Invalid(rule) => (ipc_status::IPC_INVALID_ARGUMENT, rule.to_owned()),
    };
    remember(&message, is_abrupt);
    status
}

pub(crate) fn with_c_names(message: String) -> String {
    if !message.contains('`') {
        return message;
    }
    C_NAMES.iter().fold(message, |message, (rust, c)| message.replace(rust, c))
}

pub(crate) fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

fn remember(message: &str, is_abrupt: bool) {
    IS_ABRUPT.set(is_abrupt);
    let message = c_text(message);
    // A thread that is ending, as in an `atexit` handler, gets only the code.
    let _ = MESSAGE.try_with(|place| place.replace(message));
}

fn status_of(error: &Error) -> ipc_status {
    match error {
        Error::TimedOut { .. } => ipc_status::IPC_TIMED_OUT,
        Error::Disconnected { .. } => ipc_status::IPC_DISCONNECTED,
        Error::TooLarge { .. } => ipc_status::IPC_TOO_LARGE,
        Error::AddrInUse { .. } => ipc_status::IPC_ADDRESS_IN_USE,
        Error::NoListener { .. } => ipc_status::IPC_NO_LISTENER,
        Error::PermissionDenied { .. } => ipc_status::IPC_PERMISSION_DENIED,
        Error::InvalidAddress { .. } => ipc_status::IPC_INVALID_ADDRESS,
        Error::Protocol { .. } => ipc_status::IPC_PROTOCOL_ERROR,
        Error::Unsupported { .. } => ipc_status::IPC_UNSUPPORTED,
        Error::ChildExited { .. } => ipc_status::IPC_CHILD_EXITED,
        Error::Codec { .. } => ipc_status::IPC_TYPE_MISMATCH,
        _ => ipc_status::IPC_SYSTEM_ERROR,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        assert!(matches!(guarded(|| panic!("boom")), ipc_status::IPC_INTERNAL_ERROR));
        assert!(MESSAGE.with_borrow(|message| message.to_string_lossy().contains("boom")));
    }
}
