use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::{Field, Item, Place, Raw, Report};
use crate::apps::SecretSource;

const DEFAULT_LENGTH: usize = 32;
const LENGTHS: RangeInclusive<usize> = 8..=1024;
const FORMS: &str = "expects where the secret comes from, never its value: \
                     env:NAME, file:PATH, age:PATH, command:LINE or generate:[LENGTH]";

impl SecretSource {
    /// `key` is what a generated value is kept under. The error never repeats `text`, which may be the secret itself.
    pub fn parse(text: &str, key: String, place: &Place) -> Result<Self, String> {
        let (kind, rest) = text.split_once(':').ok_or(FORMS)?;
        let rest = rest.trim();
        let is_variable = !rest.is_empty() && rest.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        match kind.trim().to_ascii_lowercase().as_str() {
            "env" if is_variable => Ok(Self::Env(rest.to_owned())),
            "env" => Err("expects the name of a variable after env:".into()),
            "file" => Ok(Self::File(place.resolve(rest)?)),
            "age" => Ok(Self::Age(place.resolve(rest)?)),
            "command" if rest.is_empty() => Err("expects a command after command:".into()),
            "command" => Ok(Self::Command { line: rest.to_owned(), folder: place.folder().to_owned() }),
            "generate" if rest.is_empty() => Ok(Self::Generate { key, length: DEFAULT_LENGTH }),
            "generate" => match rest.parse() {
                Ok(length) if LENGTHS.contains(&length) => Ok(Self::Generate { key, length }),
                _ => Err(format!("expects a length from {} to {} after generate:", LENGTHS.start(), LENGTHS.end())),
            },
            _ => Err(FORMS.into()),
        }
    }
}

/// A generated value is kept under the block and the last key: `secret.db.password`.
impl Field for SecretSource {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        let place = item.place.unquoted();
        let Raw::Text(text) = &item.raw else { return report.refuse(&place, FORMS) };
        let key: Vec<_> = place.block().into_iter().chain(place.field().pop()).collect();
        report.check(&place, Self::parse(text, key.join("."), &place))
    }

    fn schema() -> Value {
        json!({ "type": "string", "title": "secret source", "pattern": "^(env|file|age|command|generate):" })
    }
}
