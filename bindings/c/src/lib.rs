//! The C library. `include/ipc_transports.h` is generated from this crate, so the comments on public
//! items are written for C.
//!
//! Pointers arrive as `Option<&mut T>` or `Option<Box<T>>`, which have the layout of a C pointer.
//! So a null pointer is a value to check, and only bytes and strings need `unsafe`.

#![cfg(unix)]
#![allow(unsafe_code, reason = "exporting a symbol counts as unsafe")]
#![allow(non_camel_case_types, reason = "the types have their C names")]
#![allow(clippy::missing_safety_doc, reason = "as in any C library, pointers must be valid")]

mod arguments;
mod broadcast;
mod child;
mod connection;
mod controls;
mod end;
mod lent;
mod listener;
mod member;
mod options;
mod readiness;
mod receiving;
mod sending;
mod status;
mod wait_set;

/// The version of the library that is loaded, such as "0.1.0". IPC_TRANSPORTS_VERSION is the header's.
#[unsafe(no_mangle)]
pub extern "C" fn ipc_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
