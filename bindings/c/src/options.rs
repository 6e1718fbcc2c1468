//! Settings.

use std::ffi::{c_char, c_int, c_void};
use std::mem::{MaybeUninit, take};
use std::time::Duration;

use ipc_transports::topic::{Limits, MessageType};
use ipc_transports::{Options, Wait};

use crate::arguments::{duration, free, open, os_str, required};
use crate::status::{Failure, c_text, guarded, ipc_status, with_c_names};

/// A wait spins only when a message is likely, and otherwise sleeps. This is the default.
pub const IPC_WAIT_ADAPTIVE: c_int = 0;
/// A wait never sleeps: the lowest latency, at the cost of a whole core.
pub const IPC_WAIT_SPIN: c_int = 1;
/// A wait sleeps at once.
pub const IPC_WAIT_BLOCK: c_int = 2;

/// Settings for opening a handle, which copies them. Pass NULL in their place for the defaults.
#[derive(Clone, Default)]
pub struct ipc_options {
    pub(crate) options: Options,
    pub(crate) limits: Limits,
    pub(crate) retain: usize,
    pub(crate) message_type: Option<MessageType>,
}

pub(crate) fn or_default(options: Option<&ipc_options>) -> ipc_options {
    options.cloned().unwrap_or_default()
}

fn set(options: Option<&mut ipc_options>, change: impl FnOnce(Options) -> Options) -> ipc_status {
    guarded(|| {
        let options = &mut required(options, "options")?.options;
        *options = change(take(options));
        Ok(())
    })
}

fn limit(options: Option<&mut ipc_options>, change: impl FnOnce(Limits) -> Limits) -> ipc_status {
    guarded(|| {
        let limits = &mut required(options, "options")?.limits;
        *limits = change(*limits);
        Ok(())
    })
}

/// Makes a copy of the settings `from`, or the default settings if `from` is NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_copy(
    from: Option<&ipc_options>,
    options: Option<&mut MaybeUninit<*mut ipc_options>>,
) -> ipc_status {
    open(options, "options", || Ok(or_default(from)))
}

/// Makes the default settings.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_new(
    options: Option<&mut MaybeUninit<*mut ipc_options>>,
) -> ipc_status {
    open(options, "options", || Ok(ipc_options::default()))
}

/// Frees the settings. `options` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_free(options: Option<Box<ipc_options>>) {
    free(options);
}

/// How this side waits: one of the IPC_WAIT_ constants.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_set_wait(
    options: Option<&mut ipc_options>,
    wait: c_int,
) -> ipc_status {
    let wait = match wait {
        IPC_WAIT_ADAPTIVE => Wait::Adaptive,
        IPC_WAIT_SPIN => Wait::Spin,
        IPC_WAIT_BLOCK => Wait::Block,
        _ => return guarded(|| Err(Failure::Invalid("`wait` must be an IPC_WAIT_ constant"))),
    };
    set(options, |options| options.wait(wait))
}

/// The longest that IPC_WAIT_ADAPTIVE spins for a message, on average: 100 microseconds by default,
/// and at most a second.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_set_spin_limit(
    options: Option<&mut ipc_options>,
    microseconds: u32,
) -> ipc_status {
    if microseconds > 1_000_000 {
        return guarded(|| Err(Failure::Invalid("`microseconds` must be at most 1000000")));
    }
    set(options, |options| options.spin_limit(Duration::from_micros(microseconds.into())))
}

/// How many unread bytes each direction of shm_ring can hold: 4 MiB by default, and at most 1 GiB.
/// One side can set it for both; if both do, the smaller counts.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_set_capacity(
    options: Option<&mut ipc_options>,
    bytes: usize,
) -> ipc_status {
    if bytes > Options::MESSAGE_CEILING {
        return guarded(|| Err(Failure::Invalid("`bytes` must be at most 1 GiB")));
    }
    set(options, |options| options.capacity(bytes))
}

/// The longest message: 64 MiB by default, and at most 1 GiB. A connection uses the smaller of the
/// two sides' limits.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_set_max_message(
    options: Option<&mut ipc_options>,
    bytes: usize,
) -> ipc_status {
    if bytes > Options::MESSAGE_CEILING {
        let rule = "`bytes` must be at most 1 GiB; send a longer message in parts";
        return guarded(|| Err(Failure::Invalid(rule)));
    }
    set(options, |options| options.max_message(bytes))
}

/// How long ipc_connect() waits to be accepted: 5 s by default.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_set_connect_timeout(
    options: Option<&mut ipc_options>,
    timeout_ms: c_int,
) -> ipc_status {
    set(options, |options| options.connect_timeout(duration(timeout_ms)))
}

/// Makes connecting try again while nobody listens, until the connect timeout.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_set_wait_for_listener(
    options: Option<&mut ipc_options>,
    wait: bool,
) -> ipc_status {
    set(options, |options| options.wait_for_listener(wait))
}

/// Lets the members of a Unix group connect to a path, which is otherwise open to its owner alone.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_set_group(options: Option<&mut ipc_options>, gid: u32) -> ipc_status {
    set(options, |options| options.group(gid))
}

/// Trusts the peer not to attack this process, whichever user it runs as. By default only a peer
/// that runs as this process's user or as root is trusted.
///
/// An untrusted peer's messages are copied out of shared memory before they are lent, and trusting
/// it saves that copy. A transport that cannot defend itself gives IPC_PERMISSION_DENIED for an
/// untrusted peer. This setting does not let anybody connect: ipc_options_set_group() does that.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_set_trust_peer(
    options: Option<&mut ipc_options>,
    trust: bool,
) -> ipc_status {
    set(options, |options| options.trust_peer(trust))
}

/// Asks for kernel socket or pipe buffers of this size.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_set_socket_buffer(
    options: Option<&mut ipc_options>,
    bytes: usize,
) -> ipc_status {
    set(options, |options| options.socket_buffer(bytes))
}

/// The folder with the certificates of a transport that uses TLS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_options_set_certificates(
    options: Option<&mut ipc_options>,
    folder: *const c_char,
) -> ipc_status {
    // SAFETY: the caller passes a C string.
    match unsafe { os_str(folder, "folder") } {
        Ok(folder) => set(options, |options| options.certificates(folder)),
        Err(failure) => guarded(|| Err(failure)),
    }
}

/// Reads the address @NAME as a name in Linux's abstract namespace, and not as a file.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_set_at_is_abstract(
    options: Option<&mut ipc_options>,
    is_abstract: bool,
) -> ipc_status {
    set(options, |options| options.at_is_abstract(is_abstract))
}

/// A callback that is told why a client was refused. `reason` is valid during the call. The
/// callback runs inside ipc_accept(), or on the library's own thread for publishers, so it must be
/// short and thread-safe. It must not use a handle, throw, longjmp or end the thread.
pub type ipc_refusal = Option<unsafe extern "C" fn(context: *mut c_void, reason: *const c_char)>;

struct Context(*mut c_void);

// SAFETY: it is only passed to a function that any thread may call with it.
unsafe impl Send for Context {}
// SAFETY: as for `Send`.
unsafe impl Sync for Context {}

/// Has a listener or a publisher call `report` whenever it refuses a client and goes on waiting.
/// `context` may be NULL, and must stay valid until every such handle has been closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_options_set_on_refusal(
    options: Option<&mut ipc_options>,
    report: ipc_refusal,
    context: *mut c_void,
) -> ipc_status {
    let Some(report) = report else { return guarded(|| Err(Failure::Null("report"))) };
    let context = Context(context);
    set(options, |options| {
        options.on_refusal(move |reason| {
            let (context, reason) = (&context, c_text(&with_c_names(reason.to_string())));
            // SAFETY: the caller keeps the rules of `ipc_refusal`.
            unsafe { report(context.0, reason.as_ptr()) }
        })
    })
}

/// How many subscribers a publisher admits: 256 by default.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_set_max_subscribers(
    options: Option<&mut ipc_options>,
    count: usize,
) -> ipc_status {
    limit(options, |limits| limits.max_subscribers(count))
}

/// A publisher waits while an IPC_DELIVER_EVERY subscriber has this many messages or bytes unread:
/// 1,024 and 32 MiB by default.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_set_backlog(
    options: Option<&mut ipc_options>,
    messages: usize,
    bytes: usize,
) -> ipc_status {
    limit(options, |limits| limits.backlog(messages).backlog_bytes(bytes))
}

/// Has a topic's publisher keep its last `messages`, up to 1,000,000, for subscribers that come later.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_options_set_retain(
    options: Option<&mut ipc_options>,
    messages: usize,
) -> ipc_status {
    guarded(|| {
        if messages > Limits::BACKLOG_CEILING {
            return Err(Failure::Invalid("`messages` must be at most 1000000"));
        }
        required(options, "options").map(|options| options.retain = messages)
    })
}

/// Declares the type of a topic's messages, as in ("Pose", sizeof(Pose), alignof(Pose)). Joining
/// the topic gives IPC_TYPE_MISMATCH while a publisher or subscriber that declared another type is
/// in it. One that declares no type is never refused.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_options_set_message_type(
    options: Option<&mut ipc_options>,
    name: *const c_char,
    size: usize,
    alignment: usize,
) -> ipc_status {
    guarded(|| {
        // SAFETY: the caller passes a C string.
        let name = unsafe { os_str(name, "name") }?
            .to_str()
            .ok_or(Failure::Invalid("`name` must be UTF-8"))?;
        required(options, "options")?.message_type = Some(MessageType::new(name, size, alignment));
        Ok(())
    })
}
