//! Handles on their way to a client.
//!
//! The listener copies each handle into the client's process, and sends a record for it ahead of
//! its hello: a tag, which no hello starts with, and what the client needs to use the copy.

#![allow(unsafe_code)]

use std::os::windows::io::{AsRawHandle, AsRawSocket, FromRawHandle, FromRawSocket};
use std::os::windows::io::{HandleOrNull, OwnedHandle};
use std::{io, mem, ptr};

use windows_sys::Win32::Foundation::{DUPLICATE_SAME_ACCESS, DuplicateHandle};
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::Networking::WinSock::{
    FROM_PROTOCOL_INFO, INVALID_SOCKET, WSA_FLAG_NO_HANDLE_INHERIT, WSA_FLAG_OVERLAPPED,
    WSADuplicateSocketW, WSAPROTOCOL_INFOW, WSASocketW,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcess, PROCESS_DUP_HANDLE};

use super::{BorrowedHandle, Handle, check};

/// The tag before a handle's number, which is four bytes, little-endian.
const OBJECT: u8 = 1;
/// The tag before a `WSAPROTOCOL_INFOW`.
const SOCKET: u8 = 2;
const INFO_SIZE: usize = size_of::<WSAPROTOCOL_INFOW>();
/// The length of the longest record.
pub(super) const LONGEST: usize = 1 + INFO_SIZE;

/// The length of the record that starts with `tag`, if one does.
pub(super) fn length(tag: u8) -> Option<usize> {
    match tag {
        OBJECT => Some(1 + size_of::<u32>()),
        SOCKET => Some(LONGEST),
        _ => None,
    }
}

/// A client's process. While this lives, its id goes to no other process.
pub(super) struct Recipient {
    process: OwnedHandle,
    id: u32,
}

impl Recipient {
    pub(super) fn open(id: u32) -> io::Result<Self> {
        // SAFETY: the call takes numbers, and its handle is new and so ours alone.
        let process =
            unsafe { HandleOrNull::from_raw_handle(OpenProcess(PROCESS_DUP_HANDLE, 0, id)) };
        Ok(Self { process: process.try_into().map_err(|_| io::Error::last_os_error())?, id })
    }

    /// Copies `handle` into the process, and adds its record to `bytes`.
    pub(super) fn pack(&self, handle: BorrowedHandle<'_>, bytes: &mut Vec<u8>) -> io::Result<()> {
        match handle {
            BorrowedHandle::Object(object) => {
                let (object, to) = (object.as_raw_handle(), self.process.as_raw_handle());
                let mut copy = ptr::null_mut();
                // SAFETY: both handles are open, and `copy` is only used as a number here.
                check(unsafe {
                    let from = GetCurrentProcess();
                    DuplicateHandle(from, object, to, &raw mut copy, 0, 0, DUPLICATE_SAME_ACCESS)
                })?;
                bytes.push(OBJECT);
                // Only the low 32 bits of a handle count.
                bytes.extend((copy.addr() as u32).to_le_bytes());
            }
            BorrowedHandle::Socket(socket) => {
                let (socket, mut info) = (socket.as_raw_socket(), WSAPROTOCOL_INFOW::default());
                // SAFETY: the socket is open, and `info` is what the call fills.
                let outcome = unsafe { WSADuplicateSocketW(socket as _, self.id, &raw mut info) };
                check((outcome == 0).into())?;
                bytes.push(SOCKET);
                // SAFETY: the structure is all integers, with no padding.
                bytes.extend(unsafe { mem::transmute::<WSAPROTOCOL_INFOW, [u8; INFO_SIZE]>(info) });
            }
        }
        Ok(())
    }
}

/// Takes over the handle that a whole record names.
///
/// # Safety
/// The record comes from [`Recipient::pack`] for this process, and is unpacked once.
pub(super) unsafe fn unpack(record: &[u8]) -> io::Result<Handle> {
    match *record {
        [OBJECT, a, b, c, d] => {
            let object = ptr::without_provenance_mut(u32::from_le_bytes([a, b, c, d]) as usize);
            // SAFETY: the caller's promise.
            Ok(Handle::Object(unsafe { OwnedHandle::from_raw_handle(object) }))
        }
        // SAFETY: the bytes are as many as the structure has, and any of them are valid for it.
        // The socket is new, and so ours alone.
        [SOCKET, ref info @ ..] if info.len() == INFO_SIZE => unsafe {
            let info = info.as_ptr().cast::<WSAPROTOCOL_INFOW>().read_unaligned();
            let (same, flags) =
                (FROM_PROTOCOL_INFO, WSA_FLAG_OVERLAPPED | WSA_FLAG_NO_HANDLE_INHERIT);
            let socket = WSASocketW(same, same, same, &raw const info, 0, flags);
            check((socket != INVALID_SOCKET).into())?;
            // The handle was made by the listener, before that flag could apply.
            SetHandleInformation(socket as _, HANDLE_FLAG_INHERIT, 0);
            Ok(Handle::Socket(FromRawSocket::from_raw_socket(socket as _)))
        },
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}
