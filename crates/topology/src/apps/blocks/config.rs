use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Scope, Site};
use crate::apps::SecretSource;
use crate::apps::draft::{Body, Draft, Namespaced};
use crate::apps::field::{DataKey, Scalar, Word};
use crate::apps::reference::SHARED_SECRET;
use crate::apps::yaml::read_text;
use crate::read::{At, Field, Item, Place, Raw, Report, block};

/// The API server's limit.
const MAX_BYTES: usize = 1 << 20;

block! {
    pub struct ConfigMap includes common: Namespaced {
        /// Values by key.
        data: BTreeMap<DataKey, Scalar>,
        /// Text files by key. References in them are not filled in.
        files: BTreeMap<DataKey, At<PathBuf>>,
    }

    pub struct Secret includes common: Namespaced {
        /// Where each key's value comes from: `env:`, `file:`, `age:`, `command:`, `generate:` or `${secret.KEY.FIELD}`.
        source: At<BTreeMap<DataKey, Source>>,
        /// Such as `kubernetes.io/tls`.
        r#type: Word = "Opaque",
    }
}

impl ConfigMap {
    pub fn draft(&self, site: &Site<'_>, report: &mut Report) -> Option<Draft> {
        let mut data = self.data.clone();
        let too_large =
            |data: &BTreeMap<DataKey, Scalar>| data.values().map(|it| it.0.len()).sum::<usize>() > MAX_BYTES;
        for (key, path) in &self.files {
            if too_large(&data) {
                break;
            }
            let text = read_text(path, &path.place, report).unwrap_or_default();
            if data.insert(key.clone(), Scalar(text.replace("\r\n", "\n"))).is_some() {
                report.error(&path.place, "is also a key of `data`");
            }
        }
        if too_large(&data) {
            return report.refuse(site.place, "holds more than the 1 MiB that Kubernetes allows");
        }
        let object = self.common.object(site.key, ("v1", "ConfigMap"), json!({ "data": data }));
        Some(site.draft(&self.common.control, vec![object]))
    }
}

impl Secret {
    pub fn draft(&self, site: &Site<'_>, report: &mut Report) -> Option<Draft> {
        let required: &[&str] = match self.r#type.0.as_str() {
            "kubernetes.io/tls" => &["tls.crt", "tls.key"],
            "kubernetes.io/dockerconfigjson" => &[".dockerconfigjson"],
            "kubernetes.io/ssh-auth" => &["ssh-privatekey"],
            _ => &[],
        };
        let place = self.source.place.unquoted();
        if report.is_broken(&place.keys().collect::<Vec<_>>()) {
            return None;
        } else if self.source.is_empty() {
            return report.refuse(&place, "is required");
        } else if !required.iter().all(|key| self.source.contains_key(&DataKey((*key).into()))) {
            report.error(&place, format!("needs \"{}\" for this type", required.join("\" and \"")));
        }
        let sources = self.source.iter().filter_map(|(key, it)| Some((key.0.clone(), it.resolve(site.scope, report)?)));
        let body = Body::Secret(sources.collect());
        let object = self.common.object(site.key, ("v1", "Secret"), json!({ "type": self.r#type }));
        Some(Draft { body, ..site.draft(&self.common.control, vec![object]) })
    }
}

/// A secret source, or the same one as a key of a `[secret]` block has.
#[derive(Debug, Clone)]
pub enum Source {
    Own(SecretSource),
    Shared { block: String, key: DataKey, place: Place },
}

impl Field for Source {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        if let Raw::Text(text) = &item.raw
            && let Some((block, key)) = text.strip_prefix(SHARED_SECRET).and_then(|path| path.split_once('.'))
        {
            return Some(Self::Shared { block: block.into(), key: DataKey(key.into()), place: item.place.unquoted() });
        }
        SecretSource::read(item, report).map(Self::Own)
    }

    fn schema() -> Value {
        json!({ "type": "string", "title": "secret source", "pattern": r"^((env|file|age|command|generate):|\$\{)" })
    }
}

impl Source {
    pub fn resolve(&self, scope: &Scope<'_>, report: &mut Report) -> Option<SecretSource> {
        match self {
            Self::Own(source) => Some(source.clone()),
            Self::Shared { block, key, place } => {
                match scope.blocks.secret.get(block.as_str()).and_then(|secret| secret.source.get(key)) {
                    Some(Self::Own(source)) => Some(source.clone()),
                    None if report.is_broken(&["secret", block]) => None,
                    _ => report.refuse(place, "must refer to a key of a [secret] block that has a source of its own"),
                }
            }
        }
    }
}
