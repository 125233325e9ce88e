use std::collections::BTreeMap;

use insta::assert_snapshot;
use jiff::Timestamp;
use plan::Failure;
use topology::Size;

use super::lab::{SIZE, lab, name};
use super::planning::{converged, show, vm};
use crate::vm::facts::NetworkState;
use crate::vm::libvirt::Power;
use crate::vm::snapshots::Manifest;
use crate::vm::storage::PoolState;
use crate::vm::{Facts, Halt, PowerGoal, ids, plan_down, plan_power};

/// The worker's name sorts first, so that an order by role shows.
const NODES: [&str; 2] = ["a-worker", "cp-1"];

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

fn planned(facts: &Facts, goal: PowerGoal) -> String {
    match plan_power(&lab(&NODES), facts, &goal, at(60)).map_err(|error| Failure::from(&error)) {
        Ok(draft) => show(draft),
        Err(failure) => format!("refused: {}\n   hint: {}\n", failure.message, failure.hint.unwrap()),
    }
}

fn halted(halt: Halt, power: Power) -> Facts {
    let mut facts = Facts { halt: Some(halt), ..converged(&NODES) };
    for vm in facts.vms.values_mut() {
        (vm.power, vm.running, vm.settings.autostart) = (power, false, false);
    }
    facts
}

/// Gives `holders` their part of the snapshot `good`, taken of `nodes`.
fn with_parts(mut facts: Facts, second: i64, nodes: &[&str], holders: &[&str]) -> Facts {
    let manifest = Manifest::new(at(second), nodes.iter().map(|node| (name(node), SIZE)).collect::<BTreeMap<_, _>>());
    let parts = holders.iter().map(|node| (name(node), manifest.clone()));
    facts.snapshots.entry(name("good")).or_default().extend(parts);
    facts
}

fn with_snapshot(facts: Facts) -> Facts {
    with_parts(facts, 0, &NODES, &NODES)
}

#[test]
fn stop_pauses_all_before_it_saves_any() {
    assert_snapshot!(planned(&converged(&NODES), PowerGoal::Stop));
    assert_eq!(planned(&halted(Halt::Stopped, Power::Saved), PowerGoal::Stop), "");
}

#[test]
fn control_planes_pause_first_and_resume_last() {
    let steps = plan_power(&lab(&NODES), &converged(&NODES), &PowerGoal::Save(name("good")), at(0)).unwrap().steps;
    let action = |id| serde_json::to_string(&steps.iter().find(|step| step.id == id).unwrap().action).unwrap();
    assert!(action(ids::pause()).contains(r#"["cp-1","a-worker"]"#));
    assert!(action(ids::resume()).contains(r#"["a-worker","cp-1"]"#));
}

#[test]
fn start_after_the_hypervisor_rebooted() {
    let mut facts = halted(Halt::Stopped, Power::Saved);
    vm(&mut facts, "a-worker").power = Power::Off;
    facts.pool = PoolState::Inactive { name: "default".into() };
    let NetworkState::Ours { active, .. } = &mut facts.network else { unreachable!() };
    *active = false;
    assert_snapshot!(planned(&facts, PowerGoal::Start));
    assert_eq!(planned(&converged(&NODES), PowerGoal::Start), "");
}

#[test]
fn a_save_that_was_cut_short_starts_over_or_only_resumes() {
    let (saving, save) = (|| halted(Halt::Saving(name("good")), Power::Paused), || PowerGoal::Save(name("good")));
    let whole = planned(&converged(&NODES), save());
    assert_snapshot!(whole);
    assert_eq!(planned(&with_parts(saving(), 0, &NODES, &["cp-1"]), save()), whole);
    assert_eq!(planned(&with_snapshot(saving()), save()), planned(&saving(), PowerGoal::Start));
}

#[test]
fn restore_takes_a_size_back() {
    let mut facts = with_snapshot(converged(&NODES));
    vm(&mut facts, "cp-1").size = Size { memory_mib: 4096, disk_gib: 40, ..SIZE };
    assert_snapshot!(planned(&facts, PowerGoal::Restore(name("good"))));
}

#[test]
fn giving_up_a_restore_is_a_loss() {
    assert_snapshot!(planned(&with_snapshot(halted(Halt::Restoring(name("good")), Power::Paused)), PowerGoal::Start));
}

#[test]
fn what_loses_a_snapshot_says_so() {
    let partial = with_parts(converged(&NODES), 0, &NODES, &["cp-1"]);
    let down = show(plan_down(&lab(&NODES), &with_snapshot(converged(&NODES))));
    assert_snapshot!(format!("{}\n{down}", planned(&partial, PowerGoal::Delete(name("good")))));
    assert!(partial.snapshots_lost_by(&ids::remove(&name("cp-1"))).is_empty());
}

#[test]
fn refusals() {
    let (good, running) = (|| name("good"), || converged(&NODES));
    let restoring = with_snapshot(halted(Halt::Restoring(good()), Power::Paused));
    let two_saves = with_parts(with_snapshot(running()), 30, &NODES, &["cp-1"]);
    let cases = [
        ("the name is taken", with_snapshot(running()), PowerGoal::Save(good())),
        ("a stopped lab", halted(Halt::Stopped, Power::Saved), PowerGoal::Save(good())),
        ("no such name", with_snapshot(running()), PowerGoal::Restore(name("god"))),
        ("a part is missing", with_parts(running(), 0, &NODES, &["cp-1"]), PowerGoal::Restore(good())),
        ("parts of two saves", two_saves, PowerGoal::Restore(good())),
        ("a VM was removed", with_parts(converged(&["cp-1"]), 0, &NODES, &["cp-1"]), PowerGoal::Restore(good())),
        ("a VM was added", with_parts(running(), 0, &["cp-1"], &["cp-1"]), PowerGoal::Restore(good())),
        ("stop in mid-restore", restoring.clone(), PowerGoal::Stop),
        ("save in mid-restore", restoring.clone(), PowerGoal::Save(name("other"))),
        ("delete in mid-restore", restoring, PowerGoal::Delete(good())),
        ("no network", Facts { network: NetworkState::Absent, ..running() }, PowerGoal::Stop),
    ];
    assert_snapshot!(cases.map(|(case, facts, goal)| format!("# {case}\n{}", planned(&facts, goal))).join("\n"));
}
