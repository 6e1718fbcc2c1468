//! A parent and the child that it starts.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::ptr;

use ipc_transports::{Child, Error};

use crate::arguments::{answer, free, open, os_str, required};
use crate::connection::ipc_connection;
use crate::options::{ipc_options, or_default};
use crate::status::{guarded, ipc_status};

/// A process that ipc_spawn() has started.
pub struct ipc_child(Child);

/// Starts a program, and waits for it to connect over `transport`, such as "shm_ring". No address
/// is needed. `argv` ends with NULL, as for execvp(), and its first string names the program. The
/// child inherits the environment and the standard streams, and must call ipc_connect_parent(), or
/// `connect_parent` in Rust or Python. If this call fails, the child has been killed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ipc_spawn(
    transport: *const c_char,
    argv: *const *mut c_char,
    options: Option<&ipc_options>,
    child: Option<&mut MaybeUninit<*mut ipc_child>>,
    connection: Option<&mut MaybeUninit<*mut ipc_connection>>,
) -> ipc_status {
    let child = child.map(|place| place.write(ptr::null_mut()));
    open(connection, "connection", || {
        let child = required(child, "child")?;
        required((!argv.is_null()).then_some(()), "argv")?;
        // SAFETY: the caller passes C strings, in an array that ends with null.
        let (transport, mut command) = unsafe {
            let mut command = Command::new(os_str(*argv, "argv[0]")?);
            for argument in (1..).map(|index| *argv.add(index)).take_while(|it| !it.is_null()) {
                command.arg(os_str(argument, "argv")?);
            }
            (os_str(transport, "transport")?.to_string_lossy(), command)
        };
        let (process, connection) =
            ipc_transports::spawn(&transport, &mut command, &or_default(options).options)?;
        *child = Box::into_raw(Box::new(ipc_child(process)));
        Ok(ipc_connection::new(connection))
    })
}

/// Connects to the program that started this process with ipc_spawn(), or with `spawn` in Rust or
/// Python.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_connect_parent(
    options: Option<&ipc_options>,
    connection: Option<&mut MaybeUninit<*mut ipc_connection>>,
) -> ipc_status {
    open(connection, "connection", || {
        Ok(ipc_connection::new(ipc_transports::connect_parent(&or_default(options).options)?))
    })
}

/// The child's process id.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_child_pid(
    child: Option<&ipc_child>,
    pid: Option<&mut MaybeUninit<u32>>,
) -> ipc_status {
    answer(pid, "pid", || Ok(required(child, "child")?.0.id()))
}

/// Waits for the child to end. `status` is as from waitpid(), for WIFEXITED() and the related
/// macros.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_child_wait(
    child: Option<&mut ipc_child>,
    status: Option<&mut MaybeUninit<c_int>>,
) -> ipc_status {
    answer(status, "status", || {
        let outcome = required(child, "child")?.0.wait();
        Ok(outcome.map_err(|cause| Error::io("wait for the child", cause))?.into_raw())
    })
}

/// Sends the child SIGKILL, unless it has been waited for.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_child_kill(child: Option<&mut ipc_child>) -> ipc_status {
    guarded(|| {
        Ok(required(child, "child")?
            .0
            .kill()
            .map_err(|cause| Error::io("kill the child", cause))?)
    })
}

/// Frees the handle. A child that is still running keeps running, and a background thread reaps it
/// when it ends. `child` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_child_free(child: Option<Box<ipc_child>>) {
    free(child);
}
