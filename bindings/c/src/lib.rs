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
mod connection;
mod lent;
mod listener;
mod options;
mod readiness;
mod status;
