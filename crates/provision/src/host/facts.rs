use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::Ipv4Net;

use super::part::Installed;
use super::{Part, PartState, Record, record};
use crate::ssh::{Connection, Script};

/// What to look for, beyond what every host is asked.
#[derive(Debug, Clone, Default)]
pub struct Probe {
    pub commands: Vec<&'static str>,
    pub paths: Vec<&'static str>,
    pub units: Vec<&'static str>,
    pub certificates: Vec<&'static str>,
}

#[derive(Debug, Clone, Default)]
pub struct Facts {
    /// As `uname -s` and `uname -m` print them.
    pub kernel: String,
    pub processor: String,
    /// How far the host's clock is ahead of ours.
    pub clock_skew_seconds: i64,
    pub cpus: u32,
    pub memory_mib: u64,
    pub free_mib: u64,
    pub machine_id: String,
    pub boot_id: String,
    pub systemd: bool,
    /// `None` where the memory controller is off.
    pub cgroups: Option<Cgroups>,
    pub interfaces: Vec<Interface>,
    pub default_route: Option<String>,
    pub listening: BTreeSet<u16>,
    pub ufw: bool,
    /// Of those probed: the commands found, the paths that hold a file, and the active units.
    pub commands: BTreeSet<String>,
    pub paths: BTreeSet<String>,
    pub units: BTreeSet<String>,
    /// The first certificate in each probed file, as DER.
    pub certificates: BTreeMap<String, Vec<u8>>,
    /// The folders of local volumes.
    pub volumes: Vec<String>,
    records: BTreeMap<String, String>,
    altered: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cgroups {
    V1,
    V2,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Interface {
    pub name: String,
    /// The host's address, with its subnet's prefix.
    pub address: Ipv4Net,
}

impl Facts {
    /// One round trip, which changes nothing.
    pub async fn gather(host: &Connection, probe: &Probe) -> Result<Self> {
        let script = Script::new("read the facts", include_str!("../../scripts/facts.sh"))
            .with_lines("commands", &probe.commands)
            .with_lines("paths", &probe.paths)
            .with_lines("units", &probe.units)
            .with_lines("certificates", &probe.certificates)
            .with("volumes", topology::apps::VOLUME_FOLDER);
        let mut facts = Self::default();
        for line in host.run(script).await?.lines() {
            facts.learn(line).with_context(|| format!("{} gave a fact that makes no sense", host.destination.host))?;
        }
        Ok(facts)
    }

    fn learn(&mut self, line: &str) -> Result<()> {
        let (key, value) = first_word(line);
        let (first, rest) = first_word(value);
        match key {
            "kernel" => (self.kernel, self.processor) = (first.into(), rest.into()),
            "time" => {
                let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs().cast_signed();
                self.clock_skew_seconds = number::<i64>(key, value)?.saturating_sub(now);
            }
            "cpus" => self.cpus = number(key, value)?,
            "memory_kib" => self.memory_mib = number::<u64>(key, value)? >> 10,
            "free_kib" => self.free_mib = number::<u64>(key, value)? >> 10,
            "machine_id" => self.machine_id = value.into(),
            "boot_id" => self.boot_id = value.into(),
            "systemd" => self.systemd = true,
            "cgroups" => self.cgroups = Some(if value == "2" { Cgroups::V2 } else { Cgroups::V1 }),
            "interface" => {
                // A point-to-point address is listed with no prefix.
                let address = rest.parse().or_else(|_| format!("{rest}/32").parse())?;
                self.interfaces.push(Interface { name: first.into(), address });
            }
            "default_route" => _ = self.default_route.get_or_insert(value.into()),
            "port" => _ = self.listening.insert(u16::from_str_radix(value, 16)?),
            "ufw" => self.ufw = true,
            "command" => _ = self.commands.insert(value.into()),
            "path" => _ = self.paths.insert(value.into()),
            "unit" => _ = self.units.insert(value.into()),
            "certificate" => _ = self.certificates.insert(first.into(), BASE64_STANDARD.decode(rest)?),
            "volume" => self.volumes.push(value.escape_debug().to_string()),
            "record" => _ = self.records.insert(first.into(), rest.into()),
            "altered" => _ = self.altered.insert(value.into()),
            _ => {}
        }
        Ok(())
    }

    pub fn record<R: Record>(&self) -> Result<Option<R>> {
        self.records.get(R::NAME).map(|text| record::decode(R::NAME, text)).transpose()
    }

    pub fn has_part(&self, name: &str) -> bool {
        self.records.contains_key(&format!("part.{name}"))
    }

    pub fn state_of(&self, part: &Part) -> Result<PartState> {
        let name = format!("part.{}", part.name);
        let Some(text) = self.records.get(&name) else { return Ok(PartState::Missing) };
        let installed: Installed = record::decode(&name, text)?;
        Ok(if installed.digest != part.installed().digest {
            PartState::Outdated(installed.settings)
        } else if self.altered.contains(part.name) {
            PartState::Altered
        } else if part.unit.is_some_and(|unit| !self.units.contains(unit)) {
            PartState::Stopped
        } else {
            PartState::Current
        })
    }

    /// The facts as they would be after `write_record`, for planning ahead and for simulation.
    pub fn note_record<R: Record>(&mut self, record: &R) -> Result<()> {
        self.records.insert(R::NAME.to_owned(), record::encode(record)?);
        Ok(())
    }

    /// The same, after `install`.
    pub fn note_part(&mut self, part: &Part) -> Result<()> {
        self.records.insert(format!("part.{}", part.name), record::encode(&part.installed())?);
        self.altered.remove(part.name);
        self.units.extend(part.unit.map(str::to_owned));
        Ok(())
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

fn number<T: FromStr>(key: &str, value: &str) -> Result<T> {
    value.parse().ok().with_context(|| format!("{key} is {value:?}"))
}
