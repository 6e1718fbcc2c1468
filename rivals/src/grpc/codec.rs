//! A codec that costs what Protobuf's `bytes` field does at best: one copy to send, none to receive.

use bytes::{Buf, BufMut, Bytes};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

scoped_tls_hkt::scoped_thread_local!(
    /// The message that is being sent. tonic takes only owned items, which would mean another copy.
    pub static OUTGOING: [u8]
);

#[derive(Clone, Copy)]
pub struct RawBytes;

impl Codec for RawBytes {
    type Encode = ();
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for RawBytes {
    type Item = ();
    type Error = Status;

    fn encode(&mut self, (): (), buffer: &mut EncodeBuf<'_>) -> Result<(), Status> {
        OUTGOING.with(|message| buffer.put_slice(message));
        Ok(())
    }
}

impl Decoder for RawBytes {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}
