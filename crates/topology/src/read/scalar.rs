use std::net::Ipv4Addr;
use std::path::PathBuf;

use ipnet::Ipv4Net;
use serde_json::{Value, json};
use url::Url;

use super::{Field, Item, Raw, Report};
use crate::{Name, Version};

/// Makes a type with `FromStr` a field. Spaces around the text are dropped, and the parse error is the cause.
/// The braces hold its JSON Schema keywords; `title` names the type on the reference page.
macro_rules! text_field {
    ($type:ty, { $($schema:tt)* }) => {
        impl $crate::read::Field for $type {
            fn read(item: &$crate::read::Item, report: &mut $crate::read::Report) -> Option<Self> {
                let parsed = item.text(report)?.trim().parse::<Self>();
                report.check(&item.place, parsed.map_err(|error| format!("is not valid: {error}")))
            }

            fn schema() -> serde_json::Value {
                serde_json::json!({ "type": "string", $($schema)* })
            }
        }
    };
}
pub(crate) use text_field;

text_field!(Name, { "title": "name", "pattern": "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$" });
text_field!(Version, { "title": "version", "pattern": r"^[vV]?[0-9]+\.[0-9]+\.[0-9]+$" });
text_field!(Ipv4Addr, { "title": "IPv4 address", "format": "ipv4" });

/// A whole number within bounds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Int<const MIN: u32, const MAX: u32>(pub u32);

impl<const MIN: u32, const MAX: u32> Field for Int<MIN, MAX> {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        let number = match &item.raw {
            Raw::Number(number) => number,
            Raw::Text(text) if text.trim().parse::<i64>().is_ok() => {
                return report.refuse(&item.place, "expects a number, without quotes");
            }
            _ => return report.refuse(&item.place, "expects a number"),
        };
        match number.as_u64().and_then(|number| u32::try_from(number).ok()) {
            Some(number) if (MIN..=MAX).contains(&number) => Some(Self(number)),
            _ => report.refuse(&item.place, format!("expects a whole number from {MIN} to {MAX}")),
        }
    }

    fn schema() -> Value {
        json!({ "type": "integer", "minimum": MIN, "maximum": MAX })
    }
}

impl Field for bool {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        match item.raw {
            Raw::Bool(flag) => Some(flag),
            _ => report.refuse(&item.place, "expects true or false, without quotes"),
        }
    }

    fn schema() -> Value {
        json!({ "type": "boolean" })
    }
}

/// Exactly as typed.
impl Field for String {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        item.text(report).map(str::to_owned)
    }

    fn schema() -> Value {
        json!({ "type": "string" })
    }
}

/// Absolute: resolved against the declaring file, or the home folder.
impl Field for PathBuf {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        let path = item.place.resolve(item.text(report)?);
        report.check(&item.place, path)
    }

    fn schema() -> Value {
        json!({ "type": "string", "title": "path", "minLength": 1 })
    }
}

/// HTTP or HTTPS, with no credentials in it, since URLs show up in plans and logs.
impl Field for Url {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        let text = item.text(report)?;
        let place = if text.contains('@') { item.place.unquoted() } else { item.place.clone() };
        match Url::parse(text.trim()) {
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                report.refuse(&place, "must not hold a user name or password")
            }
            Ok(url) if matches!(url.scheme(), "http" | "https") => Some(url),
            _ => report.refuse(&place, "expects a URL that starts with https:// or http://"),
        }
    }

    fn schema() -> Value {
        json!({ "type": "string", "title": "URL", "pattern": "^https?://" })
    }
}

impl Field for Ipv4Net {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        match item.text(report)?.trim().parse::<Self>() {
            Ok(net) if net == net.trunc() => Some(net),
            Ok(net) => {
                report.refuse(&item.place, format!("is not the start of a subnet; did you mean {}?", net.trunc()))
            }
            Err(_) => report.refuse(&item.place, "expects an IPv4 subnet, such as 10.20.0.0/16"),
        }
    }

    fn schema() -> Value {
        json!({ "type": "string", "title": "IPv4 subnet", "pattern": r"^([0-9]{1,3}\.){3}[0-9]{1,3}/[0-9]{1,2}$" })
    }
}
