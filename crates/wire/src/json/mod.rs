//! Google's JSON conventions, stated once for every resource.

mod scalar;
mod times;

use serde::{Deserialize, Deserializer};

pub use scalar::{Empty, Int64, Labels, OtherFields, Seconds, Secret};
pub(crate) use times::with_whole_times;

/// Declares structs that serve both as request bodies and as replies.
///
/// As in Google's own encoding, a field at its default (`""`, `0`, `false`, empty, `None`) is not sent, and one that
/// is absent or `null` reads as its default. A field is an `Option` where absence means something else than that.
macro_rules! messages {
    ($($(#[$meta:meta])* pub struct $name:ident { $($(#[$field_meta:meta])* pub $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $(#[$meta])*
        pub struct $name {$(
            $(#[$field_meta])*
            #[serde(skip_serializing_if = "crate::json::is_default", deserialize_with = "crate::json::or_default")]
            pub $field: $type,
        )*}
    )*};
}

/// Declares enums to which Google may add values. Each gains `Unspecified`, for an absent field, and `Other`.
macro_rules! open_enums {
    ($($(#[$meta:meta])* pub enum $name:ident { $($(#[$variant_meta:meta])* $variant:ident),* $(,)? })*) => {$(
        #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, strum::AsRefStr, strum::Display, strum::EnumIter)]
        #[serde(from = "String", into = "String")]
        #[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
        $(#[$meta])*
        pub enum $name {
            #[default]
            Unspecified,
            $($(#[$variant_meta])* $variant,)*
            #[strum(transparent)]
            Other(Box<str>),
        }

        impl From<String> for $name {
            fn from(text: String) -> Self {
                if text.is_empty() || text.contains("UNSPECIFIED") {
                    return Self::Unspecified;
                }
                let mut known = <Self as strum::IntoEnumIterator>::iter();
                known.find(|value| value.as_ref() == text).unwrap_or_else(|| Self::Other(text.into()))
            }
        }

        impl From<$name> for String {
            fn from(value: $name) -> Self {
                value.to_string()
            }
        }
    )*};
}

pub(crate) use {messages, open_enums};

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(crate) fn or_default<'de, T: Default + Deserialize<'de>, D: Deserializer<'de>>(input: D) -> Result<T, D::Error> {
    Option::deserialize(input).map(Option::unwrap_or_default)
}
