use serde_json::{Value, json};

use super::{Field, Item, Raw, Report};

const MIB_PER_GIB: u64 = 1024;

/// A size in whole MiB. The bounds are in MiB.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mib<const MIN: u64, const MAX: u64>(pub u64);

/// A size in whole GiB. The bounds are in GiB.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gib<const MIN: u64, const MAX: u64>(pub u64);

impl<const MIN: u64, const MAX: u64> Field for Mib<MIN, MAX> {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        read_mib(item, MIN, MAX, report).map(Self)
    }

    fn schema() -> Value {
        schema(MIN, MAX)
    }
}

impl<const MIN: u64, const MAX: u64> Field for Gib<MIN, MAX> {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        match read_mib(item, MIN * MIB_PER_GIB, MAX * MIB_PER_GIB, report)? {
            mib if mib % MIB_PER_GIB == 0 => Some(Self(mib / MIB_PER_GIB)),
            _ => report.refuse(&item.place, "expects a whole number of GiB"),
        }
    }

    fn schema() -> Value {
        schema(MIN * MIB_PER_GIB, MAX * MIB_PER_GIB)
    }
}

fn read_mib(item: &Item, min: u64, max: u64, report: &mut Report) -> Option<u64> {
    let mib = match &item.raw {
        Raw::Text(text) => parse_mib(text),
        _ => None,
    };
    match mib {
        Some(mib) if (min..=max).contains(&mib) => Some(mib),
        Some(_) => report.refuse(&item.place, format!("expects a size from {}", bounds(min, max))),
        None => report.refuse(&item.place, "expects a size with a unit, such as \"4GiB\" or \"1536MiB\""),
    }
}

/// Every unit is binary, however it is spelled. A fraction of a MiB is rounded.
fn parse_mib(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at_checked(text.find(|c: char| !c.is_ascii_digit() && c != '.')?)?;
    let scale = match unit.trim() {
        "m" | "mb" | "mi" | "mib" => 1,
        "g" | "gb" | "gi" | "gib" => MIB_PER_GIB,
        "t" | "tb" | "ti" | "tib" => MIB_PER_GIB * MIB_PER_GIB,
        _ => return None,
    };
    Some((number.parse::<f64>().ok()? * scale as f64).round() as u64)
}

fn bounds(min: u64, max: u64) -> String {
    let show = |mib| if mib % MIB_PER_GIB == 0 { format!("{} GiB", mib / MIB_PER_GIB) } else { format!("{mib} MiB") };
    format!("{} to {}", show(min), show(max))
}

fn schema(min: u64, max: u64) -> Value {
    let title = format!("size, {}", bounds(min, max));
    json!({ "type": "string", "title": title, "pattern": r"^\s*[0-9.]+\s*[MmGgTt][Ii]?[Bb]?\s*$" })
}
