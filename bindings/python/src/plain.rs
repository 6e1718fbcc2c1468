//! The pickle of a small object that is made only of Python's basic types.
//!
//! Setting a pickler up takes longer than delivering a short message. Python's `pickletools`
//! describes the opcodes.

use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

/// Past these limits, the real pickler's speed and its memo outweigh its setup.
const LONGEST: usize = 1024;
const MOST_CONTAINERS: usize = 16;

const PROTOCOL_5: &[u8] = b"\x80\x05";
const STOP: u8 = b'.';
const NONE: u8 = b'N';
const TRUE: u8 = 0x88;
const FALSE: u8 = 0x89;
const INT_4: u8 = b'J';
/// The opcode for an integer of any length, and that length.
const INT_8: &[u8] = b"\x8a\x08";
const FLOAT: u8 = b'G';
const STRING: u8 = b'X';
const BYTES: u8 = b'B';
/// A container's items stand between a mark and the opcode that collects them.
const MARK: u8 = b'(';
const TUPLE: u8 = b't';
const LIST: u8 = b'l';
const DICT: u8 = b'd';

struct Writer {
    bytes: Vec<u8>,
    /// The addresses of the containers so far. One that comes twice needs a memo.
    containers: [usize; MOST_CONTAINERS],
    count: usize,
}

impl Writer {
    fn put(&mut self, opcode: &[u8], argument: &[u8]) -> Option<()> {
        (self.bytes.len() + argument.len() <= LONGEST).then(|| {
            self.bytes.extend_from_slice(opcode);
            self.bytes.extend_from_slice(argument);
        })
    }

    fn put_counted(&mut self, opcode: u8, bytes: &[u8]) -> Option<()> {
        self.put(&[opcode], &(bytes.len() as u32).to_le_bytes())?;
        self.put(&[], bytes)
    }

    fn begin(&mut self, container: &Bound<'_, PyAny>) -> Option<()> {
        let address = container.as_ptr().addr();
        if self.containers[..self.count].contains(&address) {
            return None;
        }
        *self.containers.get_mut(self.count)? = address;
        self.count += 1;
        self.put(&[MARK], &[])
    }

    /// It runs none of Python's code, so no container changes meanwhile.
    fn write(&mut self, object: &Bound<'_, PyAny>) -> Option<()> {
        if let Ok(text) = object.cast_exact::<PyString>() {
            // Encoding a long string would leave a cached UTF-8 copy in the object.
            text.len().ok().filter(|&len| len <= LONGEST)?;
            self.put_counted(STRING, text.to_str().ok()?.as_bytes())
        } else if let Ok(number) = object.cast_exact::<PyInt>() {
            let number: i64 = number.extract().ok()?;
            match i32::try_from(number) {
                Ok(short) => self.put(&[INT_4], &short.to_le_bytes()),
                Err(_) => self.put(INT_8, &number.to_le_bytes()),
            }
        } else if let Ok(number) = object.cast_exact::<PyFloat>() {
            self.put(&[FLOAT], &number.value().to_be_bytes())
        } else if let Ok(dict) = object.cast_exact::<PyDict>() {
            self.begin(object)?;
            dict.iter()
                .try_for_each(|(key, value)| self.write(&key).and_then(|()| self.write(&value)))?;
            self.put(&[DICT], &[])
        } else if let Ok(list) = object.cast_exact::<PyList>() {
            self.begin(object)?;
            list.iter().try_for_each(|item| self.write(&item))?;
            self.put(&[LIST], &[])
        } else if let Ok(tuple) = object.cast_exact::<PyTuple>() {
            self.begin(object)?;
            tuple.iter().try_for_each(|item| self.write(&item))?;
            self.put(&[TUPLE], &[])
        } else if let Ok(bytes) = object.cast_exact::<PyBytes>() {
            self.put_counted(BYTES, bytes.as_bytes())
        } else if let Ok(truth) = object.cast_exact::<PyBool>() {
            self.put(&[if truth.is_true() { TRUE } else { FALSE }], &[])
        } else {
            object.is_none().then(|| self.put(&[NONE], &[]))?
        }
    }
}

/// The pickle of `object`, unless it needs a pickler.
#[inline]
pub(crate) fn pickle(object: &Bound<'_, PyAny>) -> Option<Vec<u8>> {
    let mut writer =
        Writer { bytes: Vec::with_capacity(256), containers: [0; MOST_CONTAINERS], count: 0 };
    writer.put(PROTOCOL_5, &[])?;
    writer.write(object)?;
    writer.put(&[STOP], &[]).map(|()| writer.bytes)
}
