//! The formats of typed messages.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::{Error, Result, fill};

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
        serde_json::to_writer(buffer, value)
    }

    fn decode<'a, M: Deserialize<'a>>(&self, bytes: &'a [u8]) -> Result<M, Self::Error> {
        // Checking the text once is faster than checking each string in it.
        match std::str::from_utf8(bytes) {
            Ok(text) => serde_json::from_str(text),
            Err(error) => Err(serde::de::Error::custom(error)),
        }
    }
}

/// postcard: compact and fast. It names no fields, so both sides need the very same types, and it
/// does not bound the depth of a recursive type, so use [`Json`] for those with an untrusted peer.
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
        postcard::to_io(value, buffer).map(drop)
    }

    fn decode<'a, M: Deserialize<'a>>(&self, bytes: &'a [u8]) -> Result<M, Self::Error> {
        match postcard::take_from_bytes(bytes)? {
            (value, []) => Ok(value),
            _ => Err(postcard::Error::DeserializeBadEncoding),
        }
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

    pub(super) fn encode<M: Serialize + ?Sized>(&mut self, value: &M) -> Result<&[u8]> {
        self.buffer.clear();
        self.format.encode(value, &mut self.buffer).map_err(codec_error)?;
        Ok(&self.buffer)
    }

    pub(super) fn decode<'a, M: Deserialize<'a>>(&'a mut self, message: &[u8]) -> Result<M> {
        fill::replace(&mut self.buffer, message);
        self.format.decode(&self.buffer).map_err(codec_error)
    }
}

fn codec_error(reason: impl Display) -> Error {
    Error::Codec { reason: reason.to_string() }
}
