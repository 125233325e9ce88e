//! The lab's NAT network. It is defined first and removed last, so its mark also speaks for the lab's volumes.

use anyhow::{Context as _, Result, bail};
use ipnet::Ipv4Net;
use plan::Fault;
use topology::{Name, Owner};

use super::libvirt::{Libvirt, Network};
use super::mark::{Mark, OfNetwork};
use super::power::Halt;
use super::{names, xml};

pub fn clash(lab: &Name) -> Fault {
    Fault::new(format!("a libvirt network named {} exists, and is not this lab's", names::network(lab)))
        .hint("rename that network, or give the lab another `name`")
}

fn find(libvirt: &dyn Libvirt, lab: &Name) -> Result<Option<(Network, Mark<OfNetwork>)>> {
    let name = names::network(lab);
    let Some(network) = libvirt.networks()?.into_iter().find(|network| network.name == name) else { return Ok(None) };
    match Mark::read(&network.definition, lab, &format!("network {name}"))? {
        Some(mark) => Ok(Some((network, mark))),
        None => bail!(clash(lab)),
    }
}

fn require(libvirt: &dyn Libvirt, lab: &Name) -> Result<(Network, Mark<OfNetwork>)> {
    find(libvirt, lab)?.with_context(|| format!("network {} is gone", names::network(lab)))
}

pub fn define(libvirt: &dyn Libvirt, owner: &Owner, subnet: Ipv4Net, autostart: bool) -> Result<()> {
    if find(libvirt, &owner.lab)?.is_none() {
        libvirt.define_network(&xml::network(&Mark::new(owner, OfNetwork { subnet, halt: None }))?)?;
    }
    libvirt.set_network_autostart(&names::network(&owner.lab), autostart)
}

pub fn start(libvirt: &dyn Libvirt, lab: &Name) -> Result<()> {
    let (network, _) = require(libvirt, lab)?;
    if network.active {
        return Ok(());
    }
    let hint = "`homelab doctor` says whether something is missing; if the subnet is in use, run `homelab down` and \
                set `[network] subnet`";
    libvirt.start_network(&network.name).context(Fault::new("the lab's network does not start").hint(hint))
}

pub fn update(libvirt: &dyn Libvirt, owner: &Owner, autostart: bool) -> Result<()> {
    let (network, mark) = require(libvirt, &owner.lab)?;
    if mark.owner != *owner || !network.persistent {
        libvirt.define_network(&Mark::new(owner, mark.remembers).replace_in(&network.definition)?)?;
    }
    libvirt.set_network_autostart(&network.name, autostart)
}

pub fn mark_halt(libvirt: &dyn Libvirt, lab: &Name, halt: Option<Halt>) -> Result<()> {
    let (network, mut mark) = require(libvirt, lab)?;
    mark.remembers.halt = halt;
    libvirt.define_network(&mark.replace_in(&network.definition)?)
}

pub fn remove(libvirt: &dyn Libvirt, lab: &Name) -> Result<()> {
    let Some((network, _)) = find(libvirt, lab)? else { return Ok(()) };
    let source = format!("<source network='{}'", network.name);
    if let Some(user) = libvirt.domains()?.iter().find(|it| it.xml.contains(&source) || it.definition.contains(&source))
    {
        let message = format!("network {} is used by VM {}, which is not the lab's", network.name, user.name);
        bail!(Fault::new(message).hint("move that VM to another network, then run this again"));
    }
    if network.active {
        libvirt.stop_network(&network.name)?;
    }
    if network.persistent {
        libvirt.undefine_network(&network.name)?;
    }
    Ok(())
}
