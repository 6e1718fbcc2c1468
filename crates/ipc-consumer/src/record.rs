//! The messages of the JSON workload.
//!
//! At [`default_size`], a message is a small record with two ids and the time. At any other size it
//! is a numbered list of objects, with a string that pads it to exactly that many bytes.

use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::shape::Side;

const PRODUCER_ID: &str = "3f2b8c1e-7a54-4d09-9b6e-0c5d1a47e8f3";
const CONSUMER_ID: &str = "b61d0e97-25c3-4f8a-a1d4-6e93f7085c2b";
const NAMES: [&str; 5] = ["pressure", "wind speed", "temperature", "rain", "relative humidity"];
/// Added to a sequence number, so that each has ten digits.
const FIRST_NUMBER: u64 = 1_000_000_000;
/// Longer than an item together with the key of the list.
const PADDING: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ\
    abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// Bytes in the shortest message: a number and an empty string.
pub const SMALLEST_SIZE: usize = r#"{"number":1000000000,"padding":""}"#.len();

/// Bytes in a message when no size is asked for.
pub fn default_size() -> usize {
    static SIZE: LazyLock<usize> = LazyLock::new(|| json_len(Record::small(Side::Producer).at(0)));
    *SIZE
}

/// A request or a reply. It has either the first three fields or the others.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    sender_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    receiver_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sent_at_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    number: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty", borrow)]
    items: Vec<Item<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    padding: Option<&'a str>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Item<'a> {
    id: u32,
    name: &'a str,
    value: i32,
    valid: bool,
}

impl Record<'static> {
    /// What `sender` sends: `size` bytes, or [`SMALLEST_SIZE`] if that is more.
    pub(crate) fn new(sender: Side, size: usize) -> Self {
        if size == default_size() {
            return Self::small(sender);
        }
        let mut room = size.saturating_sub(SMALLEST_SIZE);
        let mut items = Vec::new();
        for id in 0_u32.. {
            let mixed = (2 * id + sender as u32 + 1).wrapping_mul(0x9e37_79b9);
            let name = NAMES[mixed as usize % NAMES.len()];
            let item = Item { id, name, value: mixed as i32 >> 12, valid: mixed >> 31 == 0 };
            let punctuation = if id == 0 { r#""items":[],"# } else { "," };
            let Some(left) = room.checked_sub(json_len(&item) + punctuation.len()) else { break };
            room = left;
            items.push(item);
        }
        Self {
            number: Some(FIRST_NUMBER),
            items,
            padding: Some(&PADDING[..room]),
            ..Self::default()
        }
    }

    fn small(sender: Side) -> Self {
        let [sender_id, receiver_id] = match sender {
            Side::Producer => [PRODUCER_ID, CONSUMER_ID].map(Some),
            Side::Consumer => [CONSUMER_ID, PRODUCER_ID].map(Some),
        };
        Self { sender_id, receiver_id, ..Self::default() }
    }

    /// The message to send now, with this sequence number.
    pub(crate) fn at(&mut self, sequence: u32) -> &Self {
        match &mut self.number {
            Some(number) => *number = FIRST_NUMBER + u64::from(sequence),
            None => {
                let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
                self.sent_at_ms = Some(since_epoch.as_millis() as u64);
            }
        }
        self
    }

    /// Checks every field of `got` but the time against this message, with this sequence number.
    pub(crate) fn check(&self, sequence: u32, got: &Record<'_>) -> Result<(), Fault> {
        let wrong = if (got.sender_id, got.receiver_id) != (self.sender_id, self.receiver_id) {
            "ids"
        } else if got.number != self.number.map(|_| FIRST_NUMBER + u64::from(sequence)) {
            "sequence number"
        } else if got.items != self.items || got.padding != self.padding {
            "contents"
        } else {
            return Ok(());
        };
        Err(Fault::Wrong(format!("a JSON message has the wrong {wrong}")))
    }
}

fn json_len(value: &impl Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_has_exactly_the_size_asked_for() {
        for size in (SMALLEST_SIZE..700).chain([50 << 10, 1 << 20]) {
            for (side, sequence) in [(Side::Producer, 0), (Side::Consumer, u32::MAX)] {
                assert_eq!(json_len(Record::new(side, size).at(sequence)), size);
            }
        }
    }

    #[test]
    fn the_small_record_passes_only_on_the_other_side() {
        let [mut ping, pong] = [Side::Producer, Side::Consumer].map(Record::small);
        let json = serde_json::to_string(ping.at(0)).unwrap();
        let ids = format!(r#"{{"sender_id":"{PRODUCER_ID}","receiver_id":"{CONSUMER_ID}","#);
        assert!(json.starts_with(&(ids + r#""sent_at_ms":"#)), "{json}");
        let got = serde_json::from_str(&json).unwrap();
        assert!(ping.check(5, &got).is_ok());
        assert!(pong.check(5, &got).unwrap_err().to_string().contains("wrong ids"));
    }

    #[test]
    fn any_wrong_byte_of_a_sized_message_is_found() {
        let mut due = Record::new(Side::Consumer, 300);
        let good = serde_json::to_vec(due.at(7)).unwrap();
        let passes = |json: &[u8], sequence| {
            serde_json::from_slice(json).is_ok_and(|got| due.check(sequence, &got).is_ok())
        };
        assert!(passes(&good, 7) && !passes(&good, 8));
        for at in 0..good.len() {
            let mut bad = good.clone();
            bad[at] ^= 1;
            assert!(!passes(&bad, 7), "byte {at}");
        }
    }
}
