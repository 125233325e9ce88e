//! The edits and the hosts that cannot be brought about safely, each with what to do instead.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use bootstrap::{Distribution, Shape, preflight};
use plan::{Change, Fault};
use topology::{Cni, Lab, Version};

use super::roster::{Roster, Seat, State};
use crate::facts::Facts;
use crate::ownership;

/// Kubernetes 1.34 brings etcd 3.6, which can bring back removed members from the data of an older 3.5.
const ETCD_3_6_FROM: Version = Version::new(1, 34, 0);
const SAFE_ETCD_3_5: Version = Version::new(3, 5, 26);

pub fn check(lab: &Lab, distribution: &dyn Distribution, facts: &Facts, roster: &Roster) -> Result<()> {
    check_shape(lab, roster)?;
    check_versions(lab, facts, roster)?;
    check_pool(lab, roster)?;
    let mut problems = between_seats(lab, roster);
    for seat in &roster.seats {
        problems
            .extend(of_seat(lab, distribution, facts, seat).into_iter().map(|text| format!("{}: {text}", seat.name)));
    }
    if !problems.is_empty() {
        bail!("the hosts are not fit for this lab, and nothing was changed:\n  {}", problems.join("\n  "));
    }
    Ok(())
}

fn check_shape(lab: &Lab, roster: &Roster) -> Result<()> {
    let wanted = Shape::of(lab).settings();
    for place in roster.seats.iter().filter(|seat| seat.state != State::Replaced).filter_map(Seat::place) {
        if let Some(Change { field, old: Some(old), new: Some(new) }) =
            Change::between(&place.shape.settings(), &wanted).pop()
        {
            bail!(
                Fault::new(format!("{field} cannot change from {old} to {new}: every node and pod is built on it"))
                    .hint(format!(
                        "set {field} = \"{old}\" again; or `homelab down`, then `up`, for a new and empty cluster"
                    ))
            );
        }
    }
    Ok(())
}

fn check_versions(lab: &Lab, facts: &Facts, roster: &Roster) -> Result<()> {
    let wanted = lab.cluster.version;
    for seat in &roster.seats {
        let State::Member { version, .. } = seat.state else { continue };
        if version > wanted {
            bail!(
                Fault::new(format!("{} runs v{version}, and Kubernetes cannot go down to v{wanted}", seat.name))
                    .hint(format!("set version = \"v{version}\" again, or `homelab restore` a backup from v{wanted}"))
            );
        }
        if (wanted.major, wanted.minor) > (version.major, version.minor.saturating_add(1)) {
            let path: Vec<_> = (version.minor + 1..wanted.minor).map(|minor| format!("v1.{minor}.x")).collect();
            bail!(
                Fault::new(format!("{} runs v{version}, and an upgrade cannot skip a minor version", seat.name))
                    .hint(format!("run `homelab up` with {}, then with v{wanted}", path.join(", then ")))
            );
        }
        let etcd = facts.cluster.present().and_then(|cluster| cluster.api.etcd_version);
        if let Some(etcd) =
            etcd.filter(|etcd| version < ETCD_3_6_FROM && wanted >= ETCD_3_6_FROM && *etcd < SAFE_ETCD_3_5)
        {
            bail!(
                Fault::new(format!(
                    "v{wanted} brings etcd 3.6, which is safe only from {SAFE_ETCD_3_5}, not from {etcd}"
                ))
                .hint(format!(
                    "stay on v{version} for one `up` with etcd_version = \"{SAFE_ETCD_3_5}\" in [kubeadm]; \
                     with k3s, upgrade to the newest v1.33 first"
                ))
            );
        }
    }
    Ok(())
}

/// Loading the lab checks only the addresses that its file spells out.
fn check_pool(lab: &Lab, roster: &Roster) -> Result<()> {
    let nodes = roster.seats.iter().map(|seat| (seat.member.address, format!("the address of {}", seat.name)));
    for (address, what) in nodes.chain(roster.vip.map(|vip| (vip, "the cluster's vip".to_owned()))) {
        if let Some(range) = lab.apps.pool.iter().find(|range| range.overlaps(address)) {
            bail!(
                Fault::new(format!("MetalLB's pool {range} holds {address}, which is {what}"))
                    .hint("set `pool` in [addon.metallb] to addresses that nothing else uses")
            );
        }
    }
    Ok(())
}

fn of_seat(lab: &Lab, distribution: &dyn Distribution, facts: &Facts, seat: &Seat) -> Vec<String> {
    let Some(host) = seat.host.filter(|_| seat.size.is_none() || seat.state != State::Replaced) else {
        return Vec::new();
    };
    let (address, replace) = (seat.member.address, format!("`homelab up --replace {}` rebuilds it", seat.name));
    let mut problems = Vec::new();
    let has_address = host.facts.interfaces.iter().any(|interface| interface.address.addr() == address);
    match &host.mark {
        None if seat.size.is_some() => {}
        None => {
            let packages = super::packages(lab, distribution, seat.member.role);
            problems = preflight::problems(lab, seat.member.role, &packages, &host.facts);
            let before = facts.node(&seat.member.name).and_then(|node| node.registration.as_ref()?.ssh.as_ref());
            if let Some(before) =
                before.filter(|before| Some(*before) != seat.reach.ssh() && seat.state != State::Replaced)
            {
                problems.push(format!(
                    "that name is taken by the machine at {before}; give the new machine another name, \
                     or if the old one is gone for good, {replace}"
                ));
            }
        }
        Some(_) if seat.state == State::Replaced => {}
        Some(mark) => {
            if Some(&mark.owner.id) != ownership::marked_id(facts) {
                problems.push(format!("it is left over from an earlier lab of this name; {replace}"));
            }
            if mark.place.role != seat.member.role {
                problems.push(format!("it is a {}, and a role cannot change in place; {replace}", mark.place.role));
            }
            let is_control_plane = seat.is_member() && seat.is_control_plane() && mark.place.role == seat.member.role;
            if is_control_plane && distribution.holds_etcd(&host.facts) != seat.member.etcd {
                let has = if seat.member.etcd { "has no" } else { "has an" };
                problems.push(format!("it {has} etcd member, and `etcd` cannot change in place; {replace}"));
            }
            if mark.place.address != address || !has_address {
                let old = mark.place.address;
                problems.push(format!("the cluster knows it at {old}; give it that address again, or {replace}"));
                return problems;
            }
        }
    }
    if !has_address {
        problems.push(format!("it has no interface with {address}; set `address` to one of its own"));
    }
    problems
}

fn between_seats(lab: &Lab, roster: &Roster) -> Vec<String> {
    let mut problems = Vec::new();
    let mut seen = BTreeMap::new();
    for seat in &roster.seats {
        let host = seat.kept_host().map(|host| &host.facts);
        let traits = [
            ("name in Kubernetes", Some(seat.member.name.to_string()), "rename one of them"),
            ("address", host.map(|_| seat.member.address.to_string()), "is it one machine under two names?"),
            (
                "machine id",
                host.map(|host| host.machine_id.clone()).filter(|id| !id.is_empty()),
                "on a clone, run `rm /etc/machine-id && systemd-machine-id-setup` and reboot",
            ),
        ];
        for (what, value, remedy) in traits {
            if let Some(other) = value.and_then(|value| seen.insert((what, value), seat.name)) {
                problems.push(format!("{} has the same {what} as {other}; {remedy}", seat.name));
            }
        }

        let interfaces = host.into_iter().flat_map(|host| &host.interfaces);
        let Some(subnet) = interfaces.map(|interface| interface.address).find(|own| own.addr() == seat.member.address)
        else {
            continue;
        };
        let mut others = roster.seats.iter().filter(|other| !other.member.address.is_unspecified());
        if lab.cluster.cni == Cni::Routed
            && let Some(other) = others.find(|other| !subnet.contains(&other.member.address))
        {
            problems.push(format!(
                "{}: {} at {} is not on its subnet {}, which cni = \"routed\" needs; flannel, cilium and calico do not",
                seat.name,
                other.name,
                other.member.address,
                subnet.trunc()
            ));
        }
        if let Some(vip) = roster.vip.filter(|vip| seat.is_control_plane() && !subnet.contains(vip)) {
            problems.push(format!("{}: the vip {vip} is not on its subnet {}", seat.name, subnet.trunc()));
        }
    }
    problems
}
