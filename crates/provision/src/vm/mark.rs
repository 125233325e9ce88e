//! The ownership mark in a domain's or network's `<metadata>`: one element that holds JSON.

use std::ops::Range;

use anyhow::{Context as _, Result};
use ipnet::Ipv4Net;
use plan::Fault;
use quick_xml::Reader;
use quick_xml::escape::{escape, unescape};
use quick_xml::events::Event;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use topology::{Name, Owner};

use super::power::Halt;

pub const VERSION: u32 = 1;
const ELEMENT: &str = "homelab-mark";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mark<T> {
    version: u32,
    pub owner: Owner,
    pub remembers: T,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OfVm {
    pub node: Name,
    /// The VM's address, with the prefix length of its network.
    pub address: Ipv4Net,
    pub host_key: String,
    /// Unknown for a root disk that was found without its domain.
    pub image: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OfNetwork {
    pub subnet: Ipv4Net,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Halt>,
}

impl<T: Serialize + DeserializeOwned> Mark<T> {
    pub fn new(owner: &Owner, remembers: T) -> Self {
        Self { version: VERSION, owner: owner.clone(), remembers }
    }

    /// The mark of `what`, if it has one that names this lab.
    pub fn read(xml: &str, lab: &Name, what: &str) -> Result<Option<Self>> {
        let Some(text) = span(xml)?.and_then(|span| xml.get(span)) else { return Ok(None) };
        let mark: Self = parse_versioned(&unescape(text)?, what)?;
        Ok((mark.owner.lab == *lab).then_some(mark))
    }

    pub fn element(&self) -> Result<String> {
        Ok(format!("<homelab:{ELEMENT} xmlns:homelab='urn:homelab.internal'>{}</homelab:{ELEMENT}>", self.text()?))
    }

    /// Puts this mark in the place of the one in `xml`, and keeps whatever else the user has changed there.
    pub fn replace_in(&self, xml: &str) -> Result<String> {
        let span = span(xml)?.context("there is no mark to replace")?;
        let (before, after) = xml.get(..span.start).zip(xml.get(span.end..)).context("the mark is damaged")?;
        Ok(format!("{before}{}{after}", self.text()?))
    }

    fn text(&self) -> Result<String> {
        Ok(escape(serde_json::to_string(self)?).into_owned())
    }
}

/// The version is read first, since the rest of a newer format may not parse.
pub fn parse_versioned<T: DeserializeOwned>(json: &str, what: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }

    let damaged = || format!("the mark on {what} is damaged");
    require_known(serde_json::from_str::<Versioned>(json).with_context(damaged)?.version, what)?;
    serde_json::from_str(json).with_context(damaged)
}

pub fn require_known(version: u32, what: &str) -> Result<()> {
    if version > VERSION {
        let message = format!("{what} was made by a newer homelab: its mark has version {version}, not {VERSION}");
        return Err(Fault::new(message).hint("upgrade homelab").into());
    }
    Ok(())
}

/// Where the mark's text lies.
fn span(xml: &str) -> Result<Option<Range<usize>>> {
    let mut reader = Reader::from_str(xml);
    loop {
        match reader.read_event()? {
            Event::Start(tag) if tag.local_name().as_ref() == ELEMENT => {
                let span = reader.read_to_end(tag.name())?;
                return Ok(Some(span.start.try_into()?..span.end.try_into()?));
            }
            Event::Eof => return Ok(None),
            _ => {}
        }
    }
}
