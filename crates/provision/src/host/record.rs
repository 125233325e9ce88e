use anyhow::{Context, Result, bail};
use plan::Fault;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ssh::{Connection, Script};

const FORMAT: u32 = 1;

/// Something that a host remembers for the lab, in a file under `/var/lib/homelab/records`.
pub trait Record: Serialize + DeserializeOwned {
    const NAME: &'static str;
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    value: T,
}

pub async fn write_record<R: Record>(host: &Connection, record: &R) -> Result<()> {
    let script =
        Script::new(format!("write the {} record", R::NAME), r#"write_private "$state/records/$name" "$text""#);
    host.run(script.with("name", R::NAME).with("text", encode(record)?)).await.map(drop)
}

pub(super) fn encode(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(&Stored { format: FORMAT, value })?)
}

pub(super) fn decode<T: DeserializeOwned>(name: &str, text: &str) -> Result<T> {
    let damaged = || format!("/var/lib/homelab/records/{name} is damaged");
    let stored: Stored<serde_json::Value> = serde_json::from_str(text).with_context(damaged)?;
    if stored.format > FORMAT {
        bail!(Fault::new("a newer homelab set this host up").hint("upgrade homelab"));
    }
    serde_json::from_value(stored.value).with_context(damaged)
}
