//! The file name of a member's socket, which tells all that a publisher must know to admit a
//! subscriber.
//!
//! ```text
//! pub-PID-ID.sock
//! sub-PID-ID-DELIVERY[-spin].sock     DELIVERY is every, latest, or the count of recent messages
//! ```

use std::fmt;

use ipc_core::Result;

use crate::handshake;
use crate::settings::Delivery;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Publisher,
    Subscriber { delivery: Delivery, sleeps: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Name {
    pub(crate) role: Role,
    /// The id of the process that joined, in its own PID namespace.
    pub(crate) pid: u32,
    pub(crate) id: u64,
}

impl Name {
    pub(crate) fn new(role: Role) -> Result<Self> {
        Ok(Self { role, pid: std::process::id(), id: handshake::new_id()? })
    }

    /// `None` for any file name that no member would have written.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let fields = Vec::from_iter(text.strip_suffix(".sock")?.split('-'));
        let (role, pid, id) = match fields[..] {
            ["pub", pid, id] => (Role::Publisher, pid, id),
            ["sub", pid, id, delivery, ..] => {
                let delivery = match delivery {
                    "every" => Delivery::Every,
                    "latest" => Delivery::Latest,
                    count => Delivery::Recent(count.parse().ok()?).check().ok()?,
                };
                (Role::Subscriber { delivery, sleeps: fields.len() == 4 }, pid, id)
            }
            _ => return None,
        };
        let name = Self { role, pid: pid.parse().ok()?, id: u64::from_str_radix(id, 16).ok()? };
        (name.to_string() == text).then_some(name)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { role, pid, id } = self;
        let Role::Subscriber { delivery, sleeps } = role else {
            return write!(f, "pub-{pid}-{id:012x}.sock");
        };
        let spins = if *sleeps { "" } else { "-spin" };
        match delivery {
            Delivery::Recent(count) => write!(f, "sub-{pid}-{id:012x}-{count}{spins}.sock"),
            named => write!(f, "sub-{pid}-{id:012x}-{named}{spins}.sock"),
        }
    }
}

#[cfg(all(test, not(ipc_loom)))]
mod tests {
    use super::*;

    #[test]
    fn only_a_members_own_spelling_is_a_name() {
        let deliveries = [Delivery::Every, Delivery::Latest, Delivery::Recent(1024)];
        let subscribers = deliveries
            .into_iter()
            .flat_map(|delivery| [false, true].map(|sleeps| Role::Subscriber { delivery, sleeps }));
        for role in subscribers.chain([Role::Publisher]) {
            let name = Name::new(role).unwrap();
            assert_eq!(Name::parse(&name.to_string()), Some(name));
        }
        for stray in
            ["pub-1-2.sock", "sub-1-00000000000a-0.sock", "sub-1-00000000000a-every-x.sock"]
        {
            assert_eq!(Name::parse(stray), None);
        }
    }
}
