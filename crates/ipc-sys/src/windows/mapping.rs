//! Memory that is shared with the peer: a section of the paging file, which cannot shrink.

#![allow(unsafe_code)]

use std::io;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::ptr::{self, NonNull};

use ipc_core::{Error, Result};
use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP_WRITE, MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFile, PAGE_READWRITE,
    UnmapViewOfFile,
};

use super::Handle;
use super::handle::wrong_kind;
use crate::Mapping;

impl Mapping {
    /// `size` bytes of zeros that are committed at once, and a handle for the peer.
    pub fn create(size: usize) -> Result<(Self, Handle)> {
        let (high, low) = ((size as u64 >> 32) as u32, size as u32);
        // SAFETY: the section has no file, no name and the default rights. Its handle is new, and
        // so ours alone.
        let section = unsafe {
            let (file, name) = (INVALID_HANDLE_VALUE, ptr::null());
            let section = CreateFileMappingW(file, ptr::null(), PAGE_READWRITE, high, low, name);
            HandleOrNull::from_raw_handle(section)
        };
        let section = OwnedHandle::try_from(section).map(Handle::Object).map_err(|_| {
            let cause = io::Error::last_os_error();
            Error::io(format_args!("create {size} bytes of shared memory"), cause)
        })?;
        Ok((Self::open(&section, size)?, section))
    }

    /// Maps what the peer made with [`create`](Self::create).
    pub fn open(memory: &Handle, size: usize) -> Result<Self> {
        let Handle::Object(section) = memory else { return Err(wrong_kind()) };
        // SAFETY: the kernel picks the address, so nothing that exists is replaced.
        let view = unsafe { MapViewOfFile(section.as_raw_handle(), FILE_MAP_WRITE, 0, 0, size) };
        match NonNull::new(view.Value.cast()).ok_or_else(io::Error::last_os_error) {
            Ok(start) => Ok(Self { start, size }),
            // This is also the answer for a view that is longer than its section.
            Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => Err(Error::protocol(
                format_args!("the peer's memory lacks the {size} writable bytes that are needed"),
            )),
            Err(cause) => Err(Error::io(format_args!("map {size} bytes of shared memory"), cause)),
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // It fails only for an address that is not a view.
        // SAFETY: this is our view, and whoever holds a pointer into it also holds `self`.
        unsafe {
            UnmapViewOfFile(MEMORY_MAPPED_VIEW_ADDRESS { Value: self.start.as_ptr().cast() })
        };
    }
}
