//! The registry entry for each transport, and the macro that generates the entries from `list.rs`.

use ipc_core::{AsyncTransport, Transport};

use crate::opener::Opener;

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

/// Describes one transport of `list.rs`, whether or not this build has it.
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

/// Turns the list into re-exports and a `Table`. Each line reads:
/// `NAME [ALIASES] FEATURE PLATFORM [else WHY] => CRATE::TYPE [, async [TYPE]]
/// [, measured as TYPE];`. `async` says that it works with tokio, and names its alias for that.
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
            pub(crate) fn entries() -> Vec<$crate::entry::Entry> {
                vec![$($crate::entry::Entry {
                    name: $name,
                    aliases: &$aliases,
                    feature: $feature,
                    on_platform: cfg!($platform),
                    obstacle: None$(.or(Some($why)))?,
                    visits_another_form: !stringify!($($fast)?).is_empty(),
                    #[cfg(all(feature = $feature, $platform))]
                    opener: Some($crate::opener::Opener::of::<$type>()),
                    #[cfg(not(all(feature = $feature, $platform)))]
                    opener: None,
                }),*]
            }

            pub(crate) fn visit<V: $crate::entry::Visitor>(
                name: &str,
                visitor: V,
            ) -> Option<V::Output> {
                match name {
                    $(
                        #[cfg(all(feature = $feature, $platform))]
                        $name => Some(visitor.visit::<$crate::entry::first!($($krate::$fast,)? $type)>()),
                    )*
                    _ => None,
                }
            }

            pub(crate) fn visit_async<V: $crate::entry::AsyncVisitor>(
                name: &str,
                visitor: V,
            ) -> Option<V::Output> {
                match name {
                    $($(
                        #[cfg(all(feature = $feature, feature = "tokio", unix, $platform))]
                        $name => Some(visitor.visit::<$crate::entry::first!($($async,)? ipc_tokio::Async<$type>)>()),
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
