//! Whether what was observed is this lab's to change.

use anyhow::{Result, bail};
use plan::Fault;
use topology::{Lab, Name, Owner, Role};

use crate::facts::Facts;

/// Refuses a host of another lab, and a lab of this name that another file made.
pub fn check(lab: &Lab, facts: &Facts, adopt: bool) -> Result<()> {
    let stored = facts.keys.credentials().map(|credentials| &credentials.owner);
    for (reach, host) in facts.reached() {
        if let Some(Owner { lab: other, file, .. }) = host.mark.as_ref().map(|mark| &mark.owner)
            && *other != lab.name
        {
            let message = format!("{reach} belongs to the lab {other} ({})", file.display());
            bail!(Fault::new(message).hint(format!(
                "take it out of that lab first; if this is that lab, set name = \"{other}\" in [cluster]"
            )));
        }
    }
    if let Some(other) = marks(facts).chain(stored).find(|owner| owner.file != lab.path && !adopt) {
        bail!(Fault::new(format!("a lab named {} exists, and {} made it", lab.name, other.file.display())).hint(
            "if you moved the file, add --adopt to take the lab over; if this is another lab, give it another name"
        ));
    }
    Ok(())
}

/// The id that the lab's machines bear. Where they differ, the keys decide, and then a control plane.
pub fn marked_id(facts: &Facts) -> Option<&Name> {
    let control_planes = facts.reached().filter(|(_, host)| host.has_role(Role::ControlPlane));
    let owners = control_planes.filter_map(|(_, host)| host.mark.as_ref()).map(|mark| &mark.owner);
    let ids = || marks(facts).map(|owner| &owner.id);
    let of_keys =
        facts.keys.credentials().map(|credentials| &credentials.owner.id).filter(|id| ids().any(|other| other == *id));
    of_keys.or_else(|| owners.map(|owner| &owner.id).chain(ids()).next())
}

fn marks(facts: &Facts) -> impl Iterator<Item = &Owner> {
    let on_hosts = facts.reached().filter_map(|(_, host)| Some(&host.mark.as_ref()?.owner));
    on_hosts.chain(facts.hypervisor.iter().flat_map(|hypervisor| hypervisor.owners()))
}
