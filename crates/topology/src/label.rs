//! Labels and taints, in Kubernetes' syntax.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crate::read::text_field;
use crate::{Name, Taint, TaintEffect};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LabelKey(pub String);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LabelValue(pub String);

pub type Labels = BTreeMap<LabelKey, LabelValue>;

#[derive(Debug, thiserror::Error)]
pub enum InvalidLabel {
    #[error(
        "a key is an optional lower-case DNS name and /, then 1 to 63 letters, digits, '-', '_' and '.', \
         with a letter or digit at each end"
    )]
    Key,
    #[error("a value is up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end")]
    Value,
    #[error("a taint is key[=value]:Effect, with the effect NoSchedule, PreferNoSchedule or NoExecute")]
    Taint,
}

pub fn plain(labels: &Labels) -> BTreeMap<String, String> {
    labels.iter().map(|(key, value)| (key.0.clone(), value.0.clone())).collect()
}

/// Lower-case DNS labels with dots between them.
pub fn is_dns_name(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|label| label.parse::<Name>().is_ok())
}

fn is_segment(text: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    let allowed = text.chars().all(|c| is_edge(c) || "-_.".contains(c));
    allowed && text.len() <= 63 && text.starts_with(is_edge) && text.ends_with(is_edge)
}

impl FromStr for LabelKey {
    type Err = InvalidLabel;

    fn from_str(text: &str) -> Result<Self, InvalidLabel> {
        let valid = match text.split_once('/') {
            Some((prefix, name)) => is_dns_name(prefix) && is_segment(name),
            None => is_segment(text),
        };
        valid.then(|| Self(text.to_owned())).ok_or(InvalidLabel::Key)
    }
}

impl FromStr for LabelValue {
    type Err = InvalidLabel;

    fn from_str(text: &str) -> Result<Self, InvalidLabel> {
        (text.is_empty() || is_segment(text)).then(|| Self(text.to_owned())).ok_or(InvalidLabel::Value)
    }
}

impl FromStr for Taint {
    type Err = InvalidLabel;

    fn from_str(text: &str) -> Result<Self, InvalidLabel> {
        let (pair, effect) = text.rsplit_once(':').ok_or(InvalidLabel::Taint)?;
        let effect = [TaintEffect::NoSchedule, TaintEffect::PreferNoSchedule, TaintEffect::NoExecute]
            .into_iter()
            .find(|known| known.as_str().eq_ignore_ascii_case(effect.trim()))
            .ok_or(InvalidLabel::Taint)?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        let (LabelKey(key), LabelValue(value)) = (key.trim().parse()?, value.trim().parse()?);
        Ok(Self { key, value: Some(value).filter(|value| !value.is_empty()), effect })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.value.as_ref().map(|value| format!("={value}")).unwrap_or_default();
        f.pad(&format!("{}{value}:{}", self.key, self.effect))
    }
}

text_field!(LabelKey, { "title": "label key", "pattern": "^([a-z0-9.-]+/)?[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?$" });
text_field!(LabelValue, { "title": "label value", "pattern": "^([A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?)?$" });
text_field!(Taint, { "title": "key[=value]:Effect", "pattern": "^[^:]+:(NoSchedule|PreferNoSchedule|NoExecute)$" });
