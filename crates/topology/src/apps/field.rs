//! The small types that app blocks share.

use std::collections::BTreeMap;
use std::str::FromStr;

use serde::Serialize;
use serde_json::{Value, json};

use super::object::{patch, plain, text};
use crate::label::{LabelKey, is_dns_name};
use crate::read::{Field, Int, Item, Mib, Place, Raw, Report, choice, text_field};

pub type PortNumber = Int<1, 65535>;

/// Text, which may be written as a number or as true or false.
#[derive(Debug, Clone, Serialize)]
pub struct Scalar(pub String);

impl Field for Scalar {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        match &item.raw {
            Raw::List(_) | Raw::Table(_) => report.refuse(&item.place, "expects text"),
            // 1.10 would become "1.1".
            Raw::Number(number) if number.is_f64() => report.refuse(&item.place, "needs quotes to keep its digits"),
            _ => Some(Self(plain(&item.to_json()))),
        }
    }

    fn schema() -> Value {
        json!({ "type": ["string", "integer", "boolean"], "title": "text" })
    }
}

/// Text with no spaces in it, such as an image or a version.
#[derive(Debug, Clone, Serialize)]
pub struct Word(pub String);

impl FromStr for Word {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let valid = text.chars().all(|c| c.is_ascii_graphic()) && !text.is_empty() && !text.starts_with('-');
        valid.then(|| Self(text.to_owned())).ok_or("it is one word of ASCII, which does not start with '-'")
    }
}

text_field!(Word, { "pattern": r"^[!-,.-~][!-~]*$" });

/// A DNS name, which is what most objects may be called.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ObjectName(pub String);

impl FromStr for ObjectName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rule = "a name is lower-case letters, digits, hyphens and dots, with a letter or digit at each end";
        is_dns_name(text).then(|| Self(text.to_owned())).ok_or(rule)
    }
}

text_field!(ObjectName, { "title": "DNS name", "pattern": "^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$" });

/// A key of a ConfigMap or a Secret.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct DataKey(pub String);

impl FromStr for DataKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let allowed = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        let valid = allowed && (1..=253).contains(&text.len()) && text != "." && !text.starts_with("..");
        valid.then(|| Self(text.to_owned())).ok_or("a key is letters, digits, '-', '_' and '.'")
    }
}

text_field!(DataKey, { "title": "key", "pattern": "^[A-Za-z0-9._-]{1,253}$" });

/// A path on a node, in a container or on a server, not on this machine.
#[derive(Debug, Clone, Serialize)]
pub struct AbsolutePath(pub String);

impl FromStr for AbsolutePath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let valid = text.starts_with('/') && !text.contains(char::is_control);
        valid.then(|| Self(text.to_owned())).ok_or("it must be a path that starts with /")
    }
}

text_field!(AbsolutePath, { "title": "absolute path", "pattern": "^/" });

#[derive(Debug, Clone)]
pub struct NfsExport {
    pub server: String,
    pub path: AbsolutePath,
}

impl FromStr for NfsExport {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "an export is SERVER:/PATH, such as nas:/media";
        let (server, path) = text.split_once(':').ok_or(FORM)?;
        let server = Some(server.trim().to_ascii_lowercase()).filter(|server| is_dns_name(server)).ok_or(FORM)?;
        Ok(Self { server, path: path.trim().parse().map_err(|_| FORM)? })
    }
}

text_field!(NfsExport, { "title": "SERVER:/PATH", "pattern": "^[^:]+:/" });

choice! { pub enum Protocol { Tcp = "TCP", Udp = "UDP", Sctp = "SCTP" } }

/// `80` or `"53/udp"`.
#[derive(Debug, Clone, Copy)]
pub struct Port {
    pub number: u32,
    pub protocol: Protocol,
}

impl FromStr for Port {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "expects a port from 1 to 65535, or one with its protocol, such as \"53/udp\"";
        let (number, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
        let number = number.trim().parse::<u16>().ok().filter(|number| *number > 0).ok_or(FORM)?;
        let mut known = [Protocol::Tcp, Protocol::Udp, Protocol::Sctp].into_iter();
        let protocol = known.find(|known| known.as_str().eq_ignore_ascii_case(protocol.trim())).ok_or(FORM)?;
        Ok(Self { number: number.into(), protocol })
    }
}

impl Field for Port {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        report.check(&item.place, plain(&item.to_json()).parse())
    }

    fn schema() -> Value {
        json!({ "type": ["integer", "string"], "title": "port[/protocol]", "minimum": 1, "maximum": 65535 })
    }
}

impl Port {
    /// As a NetworkPolicy has it.
    pub fn to_json(self) -> Value {
        json!({ "port": self.number, "protocol": self.protocol.as_str() })
    }
}

/// A port's number or its name.
#[derive(Debug, Clone, Serialize)]
pub struct PortRef(pub Value);

impl Field for PortRef {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        match &item.raw {
            Raw::Text(text) if text.contains(char::is_alphabetic) => Some(Self(json!(PortName::read(item, report)?))),
            _ => Some(Self(PortNumber::read(item, report)?.0.into())),
        }
    }

    fn schema() -> Value {
        json!({ "type": ["integer", "string"], "title": "port number or name", "minimum": 1, "maximum": 65535 })
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct PortName(pub String);

impl FromStr for PortName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_label = text.parse::<crate::Name>().is_ok() && !text.contains("--");
        let valid = is_label && text.len() <= 15 && text.contains(char::is_alphabetic);
        valid.then(|| Self(text.to_owned())).ok_or("a port's name is up to 15 lower-case letters, digits and hyphens")
    }
}

text_field!(PortName, { "title": "port name", "pattern": "^[a-z0-9]([a-z0-9-]{0,13}[a-z0-9])?$" });

/// A value in its short form, or a table that says more.
#[derive(Debug, Clone)]
pub enum OrTable<S, T> {
    Short(S),
    Table(T),
}

impl<S: Field, T: Field> Field for OrTable<S, T> {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        match item.raw {
            Raw::Table(_) => T::read(item, report).map(Self::Table),
            _ => S::read(item, report).map(Self::Short),
        }
    }

    fn schema() -> Value {
        // The table's keywords say nothing about other types, so they can stand beside the choice.
        let (short, mut schema) = (S::schema(), T::schema());
        let title = format!("{} or table", text(&short, "/title"));
        schema.as_object_mut().and_then(|schema| schema.remove("type"));
        patch(&mut schema, &json!({ "title": title, "anyOf": [short, { "type": "object" }] }));
        schema
    }
}

/// A list, whose brackets may be left out around one item.
#[derive(Debug, Clone)]
pub struct OneOrMore<T>(pub Vec<T>);

impl<T: Field> Field for OneOrMore<T> {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        match &item.raw {
            Raw::List(list) if list.is_empty() => report.refuse(&item.place, "is empty"),
            Raw::List(_) => Vec::read(item, report).map(Self),
            _ => Some(Self(vec![T::read(item, report)?])),
        }
    }

    fn schema() -> Value {
        let title = format!("{}, or a list", text(&T::schema(), "/title"));
        json!({ "title": title, "anyOf": [T::schema(), Vec::<T>::schema()] })
    }
}

/// Amounts by resource, each spelled as the API server would spell it back.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Amounts(pub BTreeMap<String, String>);

impl Amounts {
    /// A resource of which this has more than `other` does.
    pub fn exceeds(&self, other: &Self) -> Option<&str> {
        let number = |text: &str| {
            let units = [("m", 1e-3), ("Mi", 1.0), ("Gi", 1024.0), ("Ti", 1024.0 * 1024.0), ("", 1.0)];
            units.iter().find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale))
        };
        let is_more =
            |key: &&String| self.0.get(*key).zip(other.0.get(*key)).is_some_and(|(a, b)| number(a) > number(b));
        self.0.keys().find(is_more).map(String::as_str)
    }
}

impl Field for Amounts {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        let entries = BTreeMap::<LabelKey, Item>::read(item, report)?.into_iter();
        Some(Self(entries.filter_map(|(key, item)| amount(&key.0, &item, report).map(|text| (key.0, text))).collect()))
    }

    fn schema() -> Value {
        json!({ "type": "object", "title": "amounts", "additionalProperties": { "type": ["string", "number"] } })
    }

    fn absent(_: &Place) -> Option<Self> {
        Some(Self::default())
    }
}

fn amount(resource: &str, item: &Item, report: &mut Report) -> Option<String> {
    const PEBIBYTE: u64 = 1 << 30;
    if resource.ends_with("cpu") {
        let text = plain(&item.to_json());
        let (number, scale) = text.trim().strip_suffix('m').map_or((text.trim(), 1000.0), |number| (number, 1.0));
        let millis = number.trim().parse::<f64>().ok().map(|number| (number * scale).round());
        return match millis.filter(|millis| (1.0..1e6).contains(millis)) {
            Some(millis) if millis % 1000.0 == 0.0 => Some(format!("{}", millis / 1000.0)),
            Some(millis) => Some(format!("{millis}m")),
            None => report.refuse(&item.place, "expects a number of CPUs, such as 2, 0.5 or \"100m\""),
        };
    }
    if resource.ends_with("memory") || resource.ends_with("storage") || resource.contains("hugepages-") {
        return Some(quantity(Mib::<1, PEBIBYTE>::read(item, report)?.0));
    }
    if resource.contains(['/', '.']) || COUNTED.contains(&resource) {
        return Some(Int::<0, 1_000_000>::read(item, report)?.0.to_string());
    }
    let known = ["cpu", "memory", "ephemeral-storage"].into_iter().chain(COUNTED);
    report.refuse(&item.key_place(), format!("is an unknown resource{}", crate::read::suggestion(resource, known)))
}

const COUNTED: [&str; 5] = ["configmaps", "persistentvolumeclaims", "pods", "secrets", "services"];

pub fn quantity(mib: u64) -> String {
    match mib {
        _ if mib.is_multiple_of(1 << 20) => format!("{}Ti", mib >> 20),
        _ if mib.is_multiple_of(1 << 10) => format!("{}Gi", mib >> 10),
        _ => format!("{mib}Mi"),
    }
}
