//! Looks transports up by name, and runs generic code for one. Not a stable API.

use std::sync::LazyLock;

use ipc_core::{Error, Info, Result};

pub use crate::entry::{AsyncVisitor, Entry, Visitor};
use crate::list::Table;
use crate::opener::Opener;

impl Entry {
    /// What the transport says about itself, or why this build lacks it.
    pub fn info(&self) -> Result<Info> {
        Ok(self.opener()?.info)
    }

    /// Runs `visitor` for the transport's fastest form, which may not be `Send`.
    pub fn visit<V: Visitor>(&self, visitor: V) -> Result<V::Output> {
        Table::visit(self.name, visitor).ok_or_else(|| self.missing())
    }

    /// Runs `visitor` for the transport's async form, if it has one.
    pub fn visit_async<V: AsyncVisitor>(&self, visitor: V) -> Result<V::Output> {
        self.opener()?;
        Table::visit_async(self.name, visitor)
            .ok_or_else(|| Error::unsupported(format_args!("{} has no async form", self.name)))
    }

    pub(crate) fn opener(&self) -> Result<&Opener> {
        self.opener.as_ref().ok_or_else(|| self.missing())
    }

    fn missing(&self) -> Error {
        let Self { name, feature, .. } = self;
        Error::unsupported(if self.on_platform {
            format!(
                "{name} is not in this build; turn on the feature `{feature}` of ipc-transports"
            )
        } else {
            format!("{name} {}", self.obstacle.unwrap_or("has not been ported to this platform"))
        })
    }
}

/// The entries of all transports, in the order of `list.rs`.
pub fn entries() -> &'static [Entry] {
    static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(Table::entries);
    &ENTRIES
}

/// The entry with this name or alias, in any letter case and with `-` for `_`.
pub fn find(name: &str) -> Result<&'static Entry> {
    let wanted = name.trim().to_ascii_lowercase().replace('-', "_");
    let found = |entry: &&Entry| entry.name == wanted || entry.aliases.contains(&&*wanted);
    entries().iter().find(found).ok_or_else(|| {
        let names: Vec<_> =
            entries().iter().filter(|it| it.opener.is_some()).map(|it| it.name).collect();
        Error::unsupported(format_args!(
            "no transport is called {name:?}; this build has {}",
            names.join(", ")
        ))
    })
}
