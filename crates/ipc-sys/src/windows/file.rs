//! Files that only their owner may open, and that go with their last handle.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::FromRawHandle;
use std::path::Path;
use std::{io, ptr};

use windows_sys::Win32::Foundation::{GENERIC_READ, GENERIC_WRITE};
use windows_sys::Win32::Foundation::{INVALID_HANDLE_VALUE, LocalFree};
use windows_sys::Win32::Security::Authorization::{
    ConvertStringSecurityDescriptorToSecurityDescriptorW as parse_descriptor, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::SECURITY_ATTRIBUTES;
use windows_sys::Win32::Storage::FileSystem::{
    CREATE_NEW, CreateFileW, FILE_ATTRIBUTE_TEMPORARY, FILE_FLAG_DELETE_ON_CLOSE, FILE_SHARE_READ,
};
use windows_sys::core::{PCWSTR, w};

use super::check;

/// Nothing is inherited from the folder, and the file's owner (`S-1-3-4`) has every right.
const OWNER_ALONE: PCWSTR = w!("D:P(A;;FA;;;S-1-3-4)");

/// Creates a file that its owner alone may read, and that nobody can change or remove by name.
/// Windows deletes it when its last handle is closed, after a crash too.
pub fn private_file(path: &Path) -> io::Result<File> {
    let mut name: Vec<u16> = path.as_os_str().encode_wide().collect();
    if name.contains(&0) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    name.push(0);
    let mut descriptor = ptr::null_mut();
    // SAFETY: the text is terminated, and the size may go unreported.
    check(unsafe {
        parse_descriptor(OWNER_ALONE, SDDL_REVISION_1, &raw mut descriptor, ptr::null_mut())
    })?;
    let security = SECURITY_ATTRIBUTES {
        nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
        lpSecurityDescriptor: descriptor,
        bInheritHandle: 0,
    };
    // SAFETY: the name is terminated, and the descriptor is freed once, after its only use. A
    // handle that is valid is new, and so ours alone.
    unsafe {
        let handle = CreateFileW(
            name.as_ptr(),
            GENERIC_READ | GENERIC_WRITE,
            FILE_SHARE_READ,
            &raw const security,
            CREATE_NEW,
            FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE,
            ptr::null_mut(),
        );
        let created = check((handle != INVALID_HANDLE_VALUE).into());
        LocalFree(descriptor);
        created.map(|()| File::from_raw_handle(handle))
    }
}

/// Grows an empty file to `size` bytes with storage behind all of them. Setting the length does
/// that for a file that is not sparse.
pub fn reserve(file: &File, size: usize) -> io::Result<()> {
    file.set_len(size as u64)
}
