//! Looks transports up by name, and runs generic code for one. Not a stable API.

use std::sync::LazyLock;

use ipc_core::{AsyncTransport, Error, Info, Result, Transport};

use crate::any::Opener;
use crate::list::Table;

/// Code that is generic over a transport, to be compiled for each and chosen by name.
pub trait Visitor {
    /// What the code returns.
    type Output;
    /// Runs the code for `T`.
    fn visit<T: Transport + 'static>(self) -> Self::Output;
}

/// Like [`Visitor`], for the async form of a transport.
pub trait AsyncVisitor {
    /// What the code returns.
    type Output;
    /// Runs the code for `T`.
    fn visit<T: AsyncTransport>(self) -> Self::Output;
}

/// One line of the list, whether or not this build has the transport.
#[derive(Debug)]
pub struct Entry {
    /// The transport's name.
    pub name: &'static str,
    /// Other names that it answers to.
    pub aliases: &'static [&'static str],
    /// The feature that turns it on.
    pub feature: &'static str,
    /// Whether this platform has it.
    pub on_platform: bool,
    /// Whether [`visit`](Self::visit) gives another type than the one that is opened by name.
    pub visits_another_form: bool,
    /// Why a platform lacks it, if that is more than its not having been ported.
    pub(crate) obstacle: Option<&'static str>,
    pub(crate) opener: Option<Opener>,
}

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

/// Every line of the list, in its order.
pub fn entries() -> &'static [Entry] {
    static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(Table::entries);
    &ENTRIES
}

/// The entry with this name or alias, in any letter case and with `-` for `_`.
pub fn find(name: &str) -> Result<&'static Entry> {
    let wanted = name.trim().to_ascii_lowercase().replace('-', "_");
    let found = |entry: &&Entry| entry.name == wanted || entry.aliases.contains(&&*wanted);
    entries().iter().find(found).ok_or_else(|| {
        let names: Vec<_> = crate::available().map(|info| info.name).collect();
        Error::unsupported(format_args!(
            "no transport is called {name:?}; this build has {}",
            names.join(", ")
        ))
    })
}

/// Turns the list into re-exports and a `Table`. Each line reads:
/// `NAME [ALIASES] FEATURE PLATFORM [else WHY] => CRATE::TYPE [, async [TYPE]]
/// [, measured as TYPE];`. `async []` stands for `Async<TYPE>`.
macro_rules! transports {
    ($($name:literal $aliases:tt $feature:literal $platform:meta $(else $why:literal)?
        => $krate:ident::$type:ident $(, async [$($async:ident)?])? $(, measured as $fast:ident)?;)*) => {
        $(
            #[cfg(all(feature = $feature, $platform))]
            pub use $krate::$type;
            $($(
                #[cfg(all(feature = $feature, feature = "tokio", unix, $platform))]
                pub use $krate::$async;
            )?)?
        )*

        pub(crate) struct Table;

        // A build may have no transport at all.
        #[allow(unused_variables, clippy::match_single_binding)]
        #[allow(clippy::non_minimal_cfg)]
        impl Table {
            pub(crate) fn entries() -> Vec<$crate::registry::Entry> {
                vec![$($crate::registry::Entry {
                    name: $name,
                    aliases: &$aliases,
                    feature: $feature,
                    on_platform: cfg!($platform),
                    obstacle: None$(.or(Some($why)))?,
                    visits_another_form: !stringify!($($fast)?).is_empty(),
                    #[cfg(all(feature = $feature, $platform))]
                    opener: Some($crate::any::Opener::of::<$type>()),
                    #[cfg(not(all(feature = $feature, $platform)))]
                    opener: None,
                }),*]
            }

            pub(crate) fn visit<V: $crate::registry::Visitor>(
                name: &str,
                visitor: V,
            ) -> Option<V::Output> {
                match name {
                    $(
                        #[cfg(all(feature = $feature, $platform))]
                        $name => Some(visitor.visit::<$crate::registry::first!($($krate::$fast,)? $type)>()),
                    )*
                    _ => None,
                }
            }

            pub(crate) fn visit_async<V: $crate::registry::AsyncVisitor>(
                name: &str,
                visitor: V,
            ) -> Option<V::Output> {
                match name {
                    $($(
                        #[cfg(all(feature = $feature, feature = "tokio", unix, $platform))]
                        $name => Some(visitor.visit::<$crate::registry::first!($($async,)? $crate::Async<$type>)>()),
                    )?)*
                    _ => None,
                }
            }
        }
    };
}

/// The first of one or two types.
#[allow(unused_macros, reason = "a build may have no transport at all")]
macro_rules! first {
    ($first:ty $(, $second:ty)?) => {
        $first
    };
}

#[allow(unused_imports, reason = "a build may have no transport at all")]
pub(crate) use {first, transports};
