use std::fmt::Write as _;

use insta::assert_snapshot;
use plan::{Draft, Failure, Plan};
use topology::{Arch, Lab, Machine, OsImage, Size};

use super::lab::{SIZE, lab, name};
use super::owner;
use crate::vm::facts::{NetworkState, Settings};
use crate::vm::host::Taken;
use crate::vm::libvirt::Power;
use crate::vm::names::Volume;
use crate::vm::storage::PoolState;
use crate::vm::{Action, Capacity, Facts, Vm, place, plan, plan_down, xml};

fn empty() -> Facts {
    let capacity = Some(Capacity { cpus: 16, memory_mib: 16384, pool_free_gib: Some(500) });
    Facts {
        capacity,
        arch: Arch::Amd64,
        pool: PoolState::Active { name: "default".into(), free_gib: 500 },
        ..Facts::offline()
    }
}

/// What `up` leaves for a lab of these nodes.
pub fn converged(nodes: &[&str]) -> Facts {
    let layout = place(&lab(nodes), &empty()).unwrap();
    let settings = Settings { owner: owner("acme"), autostart: true, persistent: true };
    let vm = |address| Vm {
        size: SIZE,
        address,
        running: true,
        host_key: String::new(),
        subnet: layout.subnet,
        power: Power::Running,
        max_cpus: xml::Platform { arch: Arch::Amd64, kvm: true }.max_cpus(SIZE.cpus),
        kvm: true,
        image: Some("debian-13".into()),
        pool: Some("default".into()),
        disk_error: None,
        settings: settings.clone(),
    };
    Facts {
        vms: layout.addresses.iter().map(|(node, address)| (node.clone(), vm(*address))).collect(),
        network: NetworkState::Ours { subnet: layout.subnet, active: true, settings: settings.clone() },
        ..empty()
    }
}

fn set(lab: &mut Lab, node: &str, size: Size, address: Option<&str>) {
    lab.nodes.get_mut(node).unwrap().machine = Machine::Vm { size, address: address.map(|it| it.parse().unwrap()) };
}

pub fn vm<'a>(facts: &'a mut Facts, node: &str) -> &'a mut Vm {
    facts.vms.get_mut(node).unwrap()
}

pub fn show(draft: Draft<Action>) -> String {
    let mut text = String::new();
    for step in Plan::new(draft.steps).unwrap().steps() {
        writeln!(text, "{:?} {} [{}]: {}", step.effect, step.id, step.target, step.summary).unwrap();
        let changes = step
            .changes
            .iter()
            .map(|it| format!("{}: {} -> {}", it.field, it.old.as_ref().unwrap(), it.new.as_ref().unwrap()));
        let needs = step.needs.iter().map(|need| format!("after {need}"));
        for line in changes.chain(needs).chain(step.loses.iter().map(|data| format!("loses {data}"))) {
            writeln!(text, "    {line}").unwrap();
        }
    }
    draft.notes.iter().fold(text, |text, note| format!("{text}{note:?}\n"))
}

fn up(lab: &Lab, facts: &Facts) -> String {
    match place(lab, facts).and_then(|layout| plan(lab, facts, &layout)).map_err(|error| Failure::from(&error)) {
        Ok(draft) => show(draft),
        Err(failure) => format!("refused: {}\n   hint: {}\n", failure.message, failure.hint.unwrap()),
    }
}

#[test]
fn a_new_lab() {
    assert_snapshot!(up(&lab(&["cp-1", "worker-1"]), &Facts::offline()));
}

#[test]
fn a_converged_lab_plans_nothing_and_neither_does_down_with_no_lab() {
    assert_eq!(up(&lab(&["cp-1", "worker-1"]), &converged(&["cp-1", "worker-1"])), "");
    assert_eq!(show(plan_down(&lab(&["cp-1"]), &Facts { network: NetworkState::Foreign, ..empty() })), "");
}

#[test]
fn resizes() {
    let nodes = ["live", "memory", "fewer-cpus", "past-headroom", "off", "saved"];
    let (mut lab, mut facts) = (lab(&nodes), converged(&nodes));
    facts.capacity = None;
    set(&mut lab, "live", Size { cpus: 4, disk_gib: 40, ..SIZE }, None);
    set(&mut lab, "fewer-cpus", Size { cpus: 1, ..SIZE }, None);
    set(&mut lab, "past-headroom", Size { cpus: 9, ..SIZE }, None);
    for (node, power) in [("memory", Power::Running), ("off", Power::Off), ("saved", Power::Saved)] {
        set(&mut lab, node, Size { memory_mib: 2560, ..SIZE }, None);
        vm(&mut facts, node).power = power;
    }
    assert_snapshot!(up(&lab, &facts));
}

#[test]
fn after_a_reboot_of_the_hypervisor_a_moved_file_is_adopted() {
    let (mut lab, mut facts) = (lab(&["cp-1"]), converged(&["cp-1"]));
    (lab.path, lab.hypervisor.autostart) = ("/moved/acme.toml".into(), false);
    facts.pool = PoolState::Inactive { name: "default".into() };
    let NetworkState::Ours { active, .. } = &mut facts.network else { unreachable!() };
    *active = false;
    let stopped = vm(&mut facts, "cp-1");
    (stopped.power, stopped.size.disk_gib, stopped.disk_error) = (Power::Off, 0, Some("not mounted".into()));
    assert_snapshot!(up(&lab, &facts));
}

#[test]
fn nodes_come_and_go_and_loose_disks_are_kept() {
    let mut facts = converged(&["cp-1", "worker-1"]);
    facts.loose_disks = [(name("worker-2"), 20), (name("forgotten"), 20)].into();
    let mut lab = lab(&["cp-1", "worker-2"]);
    lab.image = OsImage::Path("/images/mine.qcow2".into());
    assert_snapshot!(up(&lab, &facts));
    assert_snapshot!("down", show(plan_down(&lab, &facts)));
}

#[test]
fn down_sweeps_what_a_killed_create_left() {
    let facts = Facts { volumes: [Volume::Seed(name("cp-1"))].into(), ..empty() };
    let ids: Vec<_> = plan_down(&lab(&["cp-1"]), &facts).steps.into_iter().map(|step| step.id).collect();
    assert_eq!(ids, [crate::vm::ids::sweep()]);
}

#[test]
fn a_tight_emulated_hypervisor_warns_and_waits_longer() {
    let lab = lab(&["cp-1", "worker-1"]);
    let capacity = Some(Capacity { cpus: 2, memory_mib: 6000, pool_free_gib: Some(30) });
    let tight = Facts { capacity, kvm: false, other_memory_mib: 4096, ..empty() };
    let draft = |facts| plan(&lab, facts, &place(&lab, facts).unwrap()).unwrap();
    assert_snapshot!(show(Draft { steps: Vec::new(), ..draft(&tight) }));
    assert!(draft(&tight).steps.pop().unwrap().deadline > draft(&empty()).steps.pop().unwrap().deadline);
}

#[test]
fn refusals() {
    let taken_by_cp = converged(&["cp-1"]).vms["cp-1"].address.to_string();
    type Edit<'a> = &'a dyn Fn(&mut Lab, &mut Facts);
    let edits: [Edit; 14] = [
        &|_, facts| vm(facts, "cp-1").size.disk_gib = 80,
        &|_, facts| facts.loose_disks = [(name("worker-1"), 80)].into(),
        &|_, facts| vm(facts, "cp-1").disk_error = Some("no such file".into()),
        &|lab, _| set(lab, "cp-1", Size { memory_mib: 16384, ..SIZE }, None),
        &|_, facts| facts.other_domains = ["acme-worker-1".to_owned()].into(),
        &|_, facts| facts.network = NetworkState::Foreign,
        &|lab, facts| (lab.hypervisor.pool, facts.pool) = ("fast".into(), PoolState::Absent),
        &|_, facts| facts.pool = PoolState::Unfit { kind: "logical".into() },
        &|lab, _| lab.network.subnet = "10.9.0.0/24".parse().ok(),
        &|lab, facts| (lab.network.subnet, *facts) = ("10.244.7.0/24".parse().ok(), empty()),
        &|lab, facts| (lab.network.subnet, *facts) = ("10.9.0.0/30".parse().ok(), empty()),
        &|lab, _| set(lab, "cp-1", SIZE, Some("10.9.0.9")),
        &|lab, _| set(lab, "worker-1", SIZE, Some(&taken_by_cp)),
        &|lab, _| lab.cluster.vip = "192.168.1.50".parse().ok(),
    ];
    let refusals = edits.map(|edit| {
        let (mut lab, mut facts) = (lab(&["cp-1", "worker-1"]), converged(&["cp-1"]));
        edit(&mut lab, &mut facts);
        up(&lab, &facts)
    });
    assert!(refusals.iter().all(|text| text.starts_with("refused")), "{refusals:#?}");
    assert_snapshot!(refusals.concat());
}

#[test]
fn a_new_subnet_keeps_clear_of_what_is_taken() {
    let (lab, mut facts) = (lab(&["cp-1"]), empty());
    let first = place(&lab, &facts).unwrap().subnet;
    for range in [first, "10.0.0.0/8".parse().unwrap()] {
        facts.taken.push(Taken { range, by: "a route".into() });
        assert!(!range.contains(&place(&lab, &facts).unwrap().subnet));
    }
}

#[test]
fn an_address_follows_from_its_name_and_is_never_given_twice() {
    let address = |nodes: &[&str], facts: &Facts| place(&lab(nodes), facts).unwrap().addresses["worker-2"];
    let alone = address(&["worker-2"], &empty());
    assert_eq!(address(&["cp-1", "worker-1", "worker-2"], &empty()), alone);

    let mut facts = converged(&["leaving"]);
    vm(&mut facts, "leaving").address = alone;
    assert_ne!(address(&["worker-2"], &facts), alone);

    let mut lab = lab(&["worker-2"]);
    lab.cluster.vip = Some(alone);
    assert_ne!(place(&lab, &empty()).unwrap().addresses["worker-2"], alone);
}
