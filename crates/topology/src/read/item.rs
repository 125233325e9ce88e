use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde_json::{Number, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Place, Report, Source};

/// How deep tables and lists may nest.
pub const MAX_DEPTH: usize = 32;

/// A line with one of these is not quoted when its syntax is wrong.
const SECRET_WORDS: [&str; 4] = ["pass", "secret", "source", "token"];

pub type Table = BTreeMap<String, Item>;

/// A value as it was written, before it has a type.
#[derive(Debug, Clone)]
pub struct Item {
    pub place: Place,
    key_span: Range<usize>,
    pub raw: Raw,
}

#[derive(Debug, Clone)]
pub enum Raw {
    Text(String),
    Number(Number),
    Bool(bool),
    List(Vec<Item>),
    Table(Table),
}

impl Item {
    /// Parses a file. `is_collection` tells the top-level keys that hold named blocks, as `node` does.
    pub fn parse(source: &Arc<Source>, is_collection: &dyn Fn(&str) -> bool, report: &mut Report) -> Option<Table> {
        // What follows a syntax error is guesswork, so only the first is reported.
        let root = match DeTable::parse(&source.text) {
            Ok(root) => root,
            Err(error) => return report_syntax(source, &error, report),
        };
        let entries = root.get_ref().iter().filter_map(|(key, value)| {
            let block_keys = if is_collection(key.get_ref()) { 2 } else { 1 };
            let place = Place { block_keys, ..Place::in_file(source, 0..0, 0..0) }.child(key.get_ref());
            Some((key.get_ref().to_string(), Self::convert(place, key.span(), value, 1, report)?))
        });
        Some(entries.collect())
    }

    fn convert(
        mut place: Place,
        key_span: Range<usize>,
        value: &Spanned<DeValue<'_>>,
        depth: usize,
        report: &mut Report,
    ) -> Option<Self> {
        let span = value.span();
        let is_header = place.source.text.get(span.clone()).is_some_and(|text| text.starts_with('['));
        place.quote = match value.get_ref() {
            DeValue::Table(_) if is_header => span.clone(),
            DeValue::Table(_) | DeValue::Array(_) => key_span.clone(),
            _ if key_span.is_empty() => span.clone(),
            _ => key_span.start..span.end,
        };
        place.span = span;
        place.written = true;
        if depth > MAX_DEPTH {
            return report.refuse(&place, format!("nests deeper than the limit of {MAX_DEPTH} levels"));
        }
        let raw = match value.get_ref() {
            DeValue::String(text) => Raw::Text(text.to_string()),
            DeValue::Boolean(flag) => Raw::Bool(*flag),
            DeValue::Datetime(time) => Raw::Text(time.to_string()),
            DeValue::Integer(number) => {
                let number = i64::from_str_radix(number.as_str(), number.radix());
                Raw::Number(report.check(&place, number.map_err(|_| "is too large a number"))?.into())
            }
            DeValue::Float(number) => {
                let number = number.as_str().parse().ok().and_then(Number::from_f64);
                Raw::Number(report.check(&place, number.ok_or("is not a finite number"))?)
            }
            DeValue::Array(list) => {
                let items = list.iter().filter_map(|item| Self::convert(place.clone(), 0..0, item, depth + 1, report));
                Raw::List(items.collect())
            }
            DeValue::Table(table) => {
                let entries = table.iter().filter_map(|(key, item)| {
                    let item = Self::convert(place.child(key.get_ref()), key.span(), item, depth + 1, report)?;
                    Some((key.get_ref().to_string(), item))
                });
                Raw::Table(entries.collect())
            }
        };
        Some(Self { place, key_span, raw })
    }

    /// A value that no file holds, such as a default.
    pub fn new(place: &Place, raw: Raw) -> Self {
        Self { place: place.clone(), key_span: place.span.clone(), raw }
    }

    /// TOML has no null, so one reads as an empty table.
    pub fn from_json(place: &Place, value: &Value) -> Self {
        let raw = match value {
            Value::Null => Raw::Table(Table::new()),
            Value::Bool(flag) => Raw::Bool(*flag),
            Value::Number(number) => Raw::Number(number.clone()),
            Value::String(text) => Raw::Text(text.clone()),
            Value::Array(list) => Raw::List(list.iter().map(|value| Self::from_json(place, value)).collect()),
            Value::Object(map) => Raw::Table(
                map.iter().map(|(key, value)| (key.clone(), Self::from_json(&place.child(key), value))).collect(),
            ),
        };
        Self::new(place, raw)
    }

    pub fn to_json(&self) -> Value {
        match &self.raw {
            Raw::Text(text) => text.as_str().into(),
            Raw::Number(number) => number.clone().into(),
            Raw::Bool(flag) => (*flag).into(),
            Raw::List(list) => list.iter().map(Self::to_json).collect(),
            Raw::Table(table) => table.iter().map(|(key, item)| (key.clone(), item.to_json())).collect(),
        }
    }

    /// The place of this value's key.
    pub fn key_place(&self) -> Place {
        Place { span: self.key_span.clone(), quote: self.key_span.clone(), ..self.place.clone() }
    }

    pub fn text(&self, report: &mut Report) -> Option<&str> {
        match &self.raw {
            Raw::Text(text) => Some(text),
            _ => report.refuse(&self.place, "expects text in quotes"),
        }
    }

    pub fn table(&self, report: &mut Report) -> Option<&Table> {
        match &self.raw {
            Raw::Table(table) => Some(table),
            _ => report.refuse(&self.key_place(), "expects a table"),
        }
    }
}

fn report_syntax<T>(source: &Arc<Source>, error: &toml::de::Error, report: &mut Report) -> Option<T> {
    let start = error.span().map_or(0, |span| span.start);
    let (before, after) = source.text.split_at_checked(start).unwrap_or_default();
    let range = before.rfind('\n').map_or(0, |end| end + 1)..start + after.find('\n').unwrap_or(after.len());
    let line = source.text.get(range.clone()).unwrap_or_default();
    let cause = match source.text.get(..range.start).and_then(|earlier| earlier_header(earlier, line)) {
        Some(first) => format!("declared twice, here and at {}", Place::in_file(source, first, 0..0)),
        None if line.contains(['\u{a0}', '“', '”', '‘', '’']) => {
            format!("not valid TOML: {}; the line has a no-break space or a curly quote", error.message())
        }
        None => format!("not valid TOML: {}", error.message()),
    };
    let place = Place::in_file(source, start..start + 1, range);
    let lower = line.to_lowercase();
    report.refuse(&if SECRET_WORDS.iter().any(|word| lower.contains(word)) { place.unquoted() } else { place }, cause)
}

/// Where `earlier` already has the table that `line` is the header of. The parser names only the second place.
fn earlier_header(earlier: &str, line: &str) -> Option<Range<usize>> {
    let header = DeTable::parse(line.trim().starts_with('[').then_some(line)?).ok()?;
    let earlier = DeTable::parse(earlier).ok()?;
    let (mut keys, mut table) = (header.get_ref(), earlier.get_ref());
    loop {
        let (key, below) = keys.iter().next()?;
        let found = table.get(key)?;
        keys = below.get_ref().as_table()?;
        if keys.is_empty() {
            return Some(found.span());
        }
        table = found.get_ref().as_table()?;
    }
}
