mod fields;
mod properties;
mod world;

use std::collections::BTreeSet;

use insta::assert_snapshot;
use plan::{Effect, Fact, Failure, StepId};
use world::{World, file};

use crate::{Proposal, Request};

/// Every step that must end before this one starts.
fn before(proposal: &Proposal, id: &str) -> BTreeSet<StepId> {
    let earlier = proposal.plan.clone().only(|step| step.id.as_str() == id);
    assert!(!earlier.is_empty(), "the plan has no step {id}");
    earlier.steps().iter().map(|step| step.id.clone()).filter(|other| other.as_str() != id).collect()
}

#[track_caller]
fn assert_order(proposal: &Proposal, ids: &[&str]) {
    for pair in ids.windows(2) {
        assert!(before(proposal, pair[1]).contains(&StepId::new(pair[0])), "{} does not wait for {}", pair[1], pair[0]);
    }
}

/// The notes and the steps that disturb something, or the refusal.
fn outline(planned: anyhow::Result<Proposal>) -> String {
    match planned {
        Err(error) => format!("{:#?}", Failure::from(&error)),
        Ok(proposal) => {
            let steps = proposal.plan.steps().iter().filter(|step| step.effect >= Effect::Disrupt);
            let steps = steps.map(|step| format!("{:?} {}: {} {:?}\n", step.effect, step.id, step.summary, step.loses));
            steps.chain(proposal.notes.iter().map(|note| format!("{note:?}\n"))).collect()
        }
    }
}

fn replacing(node: &str) -> Request {
    Request { replace: [node.parse().unwrap()].into(), ..Request::default() }
}

#[test]
fn hosts_prepare_at_once_and_workers_join_before_the_init_ends() {
    let proposal = World::new().plan(&file(&[1], &[2, 3], "")).unwrap();
    let needs = before(&proposal, "join/h2");
    assert!(needs.contains(&StepId::new("init")));
    assert!(!needs.contains(&StepId::new("finish-init")) && !needs.contains(&StepId::new("join/h3")));
    assert!(!before(&proposal, "runtime/h2").iter().any(|id| id.as_str().ends_with("/h1")));
}

#[test]
fn growing_to_ha_moves_the_name_and_starts_elections_before_anything_joins() {
    let proposal = World::with(&file(&[1], &[4], "")).plan(&file(&[1, 2, 3], &[4], "")).unwrap();
    assert_order(&proposal, &["vip/h1", "network/h4", "kube-proxy", "join/h2", "join/h3"]);
    assert_order(&proposal, &["configure/h1", "join/h2"]);
}

#[test]
fn shrinking_removes_each_member_before_its_machine() {
    let proposal = World::with(&file(&[1, 2, 3], &[4], "")).plan(&file(&[2], &[4], "")).unwrap();
    let order = ["network/h4", "leave-etcd/h1", "reset/h1", "leave-etcd/h3", "reset/h3", "configure/h2", "vip/h2"];
    assert_order(&proposal, &order);
}

#[test]
fn an_upgrade_backs_up_then_takes_one_node_at_a_time() {
    let text = file(&[1, 2, 3], &[4, 5], "");
    let proposal = World::with(&text.replace("1.33.4", "1.32.3")).plan(&text).unwrap();
    let first = ["backup", "quorum/h1", "upgrade/h1", "drain/h1", "kubelet/h1", "ready/h1", "uncordon/h1", "quorum/h2"];
    assert_order(&proposal, &first);
    assert_order(&proposal, &["uncordon/h2", "upgrade/h3", "uncordon/h3", "upgrade/h4", "uncordon/h4", "drain/h5"]);
}

#[test]
fn versions_that_cannot_be_reached_are_refused_with_the_way() {
    let text = file(&[1], &[], "");
    let mut world = World::with(&text);
    if let Fact::Present(cluster) = &mut world.facts.cluster {
        cluster.api.etcd_version = "3.5.21".parse().ok();
    }
    assert_snapshot!(
        ["1.32.3", "1.34.3", "1.36.4"].map(|to| outline(world.plan(&text.replace("1.33.4", to)))).join("\n")
    );
}

#[test]
fn a_wiped_first_control_plane_joins_and_founds_nothing() {
    let text = file(&[1, 2, 3], &[], "");
    let mut world = World::with(&text);
    world.wipe(1);
    let proposal = world.plan_for(&text, &replacing("h1")).unwrap();
    assert_order(&proposal, &["leave-etcd/h1", "delete-node/h1", "register/h1", "join/h1"]);
    assert!(proposal.plan.steps().iter().all(|step| step.id.as_str() != "init"));
}

#[test]
fn a_control_plane_that_is_listed_first_joins() {
    let proposal = World::with(&file(&[3], &[], "")).plan(&file(&[1, 2, 3], &[], "")).unwrap();
    assert_order(&proposal, &["join/h1", "join/h2"]);
}

#[test]
fn without_its_control_plane_or_its_quorum_a_lab_points_to_restore() {
    let (single, ha) = (file(&[1], &[4], ""), file(&[1, 2, 3], &[], ""));
    let (mut lone, mut three) = (World::with(&single), World::with(&ha));
    lone.wipe(1);
    lone.facts.cluster = Fact::Absent;
    three.cut_off(1);
    three.wipe(2);
    three.facts.cluster = Fact::Unknown("no answer".into());
    assert_snapshot!([outline(lone.plan(&single)), outline(three.plan(&ha))].join("\n"));
}

#[test]
fn removing_a_worker_with_a_local_volume_is_a_destroy_step() {
    let mut world = World::with(&file(&[1], &[2, 3, 4], ""));
    world.facts.local_data.insert("h2".parse().unwrap(), ["volume media/photos".to_owned()].into());
    world.cut_off(3);
    assert_snapshot!(outline(world.plan(&file(&[1], &[], ""))));
}

#[test]
fn a_replaced_worker_is_drained_and_reset_before_it_is_set_up() {
    let text = file(&[1], &[2], "");
    let proposal = World::with(&text).plan_for(&text, &replacing("h2")).unwrap();
    assert_order(&proposal, &["drain/h2", "reset/h2", "delete-node/h2", "claim/h2", "runtime/h2", "join/h2"]);
}

#[test]
fn unfit_hosts_are_all_named_at_once() {
    let mut world = World::new();
    let mut spoil = |host, change: fn(&mut provision::host::Facts)| {
        change(&mut world.facts.hosts.get_mut(&world::reach(host)).unwrap().as_mut().unwrap().facts);
    };
    spoil(1, |host| (host.cpus, host.clock_skew_seconds) = (1, -600));
    spoil(2, |host| host.units.extend(["docker.service".into(), "firewalld.service".into()]));
    spoil(3, |host| (host.cgroups, host.free_mib, host.machine_id) = (None, 100, "2".into()));
    spoil(4, |host| host.interfaces[0].address = "192.0.2.4/30".parse().unwrap());
    let error = world.plan(&file(&[1], &[2, 3, 4], "")).err().unwrap();
    assert_snapshot!(error.to_string());
}

#[test]
fn the_kubeconfig_is_renewed_before_it_expires() {
    let text = file(&[1], &[], "");
    let mut world = World::with(&text);
    world.facts.now += jiff::SignedDuration::from_hours(24 * 300);
    let proposal = world.plan(&text).unwrap();
    assert_eq!(proposal.plan.steps().iter().map(|step| step.id.as_str()).collect::<Vec<_>>(), ["kubeconfig"]);
}

#[test]
fn an_upgrade_and_a_replacement_go_in_one_plan() {
    let text = file(&[1], &[2], "");
    let proposal = World::with(&text.replace("1.33.4", "1.32.3")).plan_for(&text, &replacing("h2")).unwrap();
    assert_order(&proposal, &["upgrade/h1", "reset/h2", "join/h2"]);
}
