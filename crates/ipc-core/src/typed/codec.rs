//! The formats of typed messages.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A buffer that has grown past this is freed after its message, so that an idle channel does not
/// hold on to a burst's memory.
const KEEP: usize = 4 << 20;

/// A serde format. Implement it to use one of your own. Each half of a split channel gets a clone.
///
/// ```
/// # #[cfg(feature = "json")] {
/// use ipc_core::typed::{Codec, Json};
///
/// let mut bytes = Vec::new();
/// Json.encode(&("sum", 6), &mut bytes).unwrap();
/// assert_eq!(bytes, br#"["sum",6]"#);
/// assert_eq!(Json.decode::<(&str, u8)>(&bytes).unwrap(), ("sum", 6));
/// # }
/// ```
pub trait Codec: Clone {
    /// Why a value could not be encoded or decoded.
    type Error: Display;

    /// Appends `value` to `buffer`.
    fn encode<M: Serialize + ?Sized>(
        &self,
        value: &M,
        buffer: &mut Vec<u8>,
    ) -> Result<(), Self::Error>;

    /// Reads one value that takes up all of `bytes`.
    fn decode<'a, M: Deserialize<'a>>(&self, bytes: &'a [u8]) -> Result<M, Self::Error>;
}

/// JSON, through serde_json: any language reads it.
///
/// A string that contains an escape sequence cannot be borrowed from the message, so decoding it as
/// `&str` fails. For arbitrary text, use `String`, or `Cow<str>` with `#[serde(borrow)]`.
#[cfg(feature = "json")]
#[derive(Clone, Copy, Debug, Default)]
pub struct Json;

#[cfg(feature = "json")]
impl Codec for Json {
    type Error = serde_json::Error;

    fn encode<M: Serialize + ?Sized>(
        &self,
        value: &M,
        buffer: &mut Vec<u8>,
    ) -> Result<(), Self::Error> {
        serde_json::to_writer(Appender(buffer), value)
    }

    fn decode<'a, M: Deserialize<'a>>(&self, bytes: &'a [u8]) -> Result<M, Self::Error> {
        // Validating the whole text as UTF-8 once is faster than validating each string in it.
        match std::str::from_utf8(bytes) {
            Ok(text) => serde_json::from_str(text),
            Err(error) => Err(serde::de::Error::custom(error)),
        }
    }
}

/// The postcard format, which is compact and fast.
///
/// It does not encode field names, so both sides need exactly the same types. It does not limit
/// nesting depth, so use [`Json`] for recursive types if the peer is untrusted.
#[cfg(feature = "postcard")]
#[derive(Clone, Copy, Debug, Default)]
pub struct Postcard;

#[cfg(feature = "postcard")]
impl Codec for Postcard {
    type Error = postcard::Error;

    fn encode<M: Serialize + ?Sized>(
        &self,
        value: &M,
        buffer: &mut Vec<u8>,
    ) -> Result<(), Self::Error> {
        postcard::to_io(value, Appender(buffer)).map(drop)
    }

    fn decode<'a, M: Deserialize<'a>>(&self, bytes: &'a [u8]) -> Result<M, Self::Error> {
        match postcard::take_from_bytes(bytes)? {
            (value, []) => Ok(value),
            _ => Err(postcard::Error::DeserializeBadEncoding),
        }
    }
}

/// Appends to a buffer, and fails where `Vec`'s own `Write` would abort for lack of memory.
#[cfg(any(feature = "json", feature = "postcard"))]
struct Appender<'a>(&'a mut Vec<u8>);

#[cfg(any(feature = "json", feature = "postcard"))]
impl std::io::Write for Appender<'_> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    #[inline]
    fn write_all(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        self.0
            .try_reserve(bytes.len())
            .map_err(|_| Error::out_of_memory(self.0.len() + bytes.len()))?;
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// A codec with the buffer that it reuses.
#[derive(Debug)]
pub(super) struct Buffered<C> {
    format: C,
    buffer: Vec<u8>,
}

impl<C: Codec> Buffered<C> {
    pub(super) fn new(format: C) -> Self {
        Self { format, buffer: Vec::new() }
    }

    pub(super) fn format(&self) -> C {
        self.format.clone()
    }

    pub(super) fn encode<M: Serialize + ?Sized>(&mut self, value: &M) -> Result<Encoded<'_>> {
        self.buffer.clear();
        let message = Encoded(&mut self.buffer);
        self.format.encode(value, message.0).map_err(Error::codec)?;
        Ok(message)
    }

    /// Ends the use of the last message, and returns the buffer for the next one.
    pub(super) fn recycle(&mut self) -> &mut Vec<u8> {
        free_if_large(&mut self.buffer);
        &mut self.buffer
    }

    /// Decodes what was received into the buffer.
    pub(super) fn decode<'a, M: Deserialize<'a>>(&'a self) -> Result<M> {
        self.format.decode(&self.buffer).map_err(Error::codec)
    }
}

/// A message to send. However the send ends, dropping this frees a large buffer.
pub(super) struct Encoded<'a>(&'a mut Vec<u8>);

impl Encoded<'_> {
    pub(super) fn bytes(&self) -> &[u8] {
        self.0
    }
}

impl Drop for Encoded<'_> {
    #[inline]
    fn drop(&mut self) {
        free_if_large(self.0);
    }
}

#[inline]
fn free_if_large(buffer: &mut Vec<u8>) {
    if buffer.capacity() > KEEP {
        *buffer = Vec::new();
    }
}

#[cfg(all(test, feature = "json"))]
mod tests {
    use super::*;

    #[test]
    fn a_float_arrives_with_every_bit() {
        let sent = Vec::from_iter((1..2000).map(|n| f64::from(n).sqrt() / 7e9));
        let mut bytes = Vec::new();
        Json.encode(&sent, &mut bytes).unwrap();
        assert!(Json.decode::<Vec<f64>>(&bytes).unwrap() == sent);
    }
}
