//! Charts, operators, typed objects and secrets on one real cluster, through the real binary.

#[cfg(test)]
#[path = "apps/charts.rs"]
mod charts;
#[cfg(test)]
#[path = "apps/objects.rs"]
mod objects;
#[cfg(test)]
mod one_node;
#[cfg(test)]
#[path = "apps/private.rs"]
mod private;
#[cfg(test)]
#[path = "apps/scene.rs"]
mod scene;
#[cfg(test)]
#[path = "apps/secrets.rs"]
mod secrets;

use scenarios::Rig;
use scene::Scene;

#[test]
#[ignore = "needs the rig"]
fn apps_converge_and_data_is_kept() {
    let rig = Rig::start();
    let mut scene = Scene::new(&rig);

    charts::a_first_up_installs_a_chart_and_an_operator(&mut scene);
    charts::an_upgrade_keeps_what_the_chart_made_up(&scene);
    charts::a_failed_hook_and_a_killed_up_are_finished_by_the_next(&scene);
    charts::removal_goes_in_reverse_and_keeps_data(&scene);
    private::an_operator_comes_with_a_login_and_its_webhook_has_its_say(&scene);
    objects::scaling_down_deletes_no_claim_unasked(&scene);
    charts::charts_come_from_archives_repositories_and_registries(&scene);
    charts::a_release_of_helm_is_taken_over_without_a_restart(&scene);
    charts::a_timeout_says_why(&scene);

    objects::every_typed_kind_converges(&scene);
    objects::a_plan_shows_one_field_and_only_applies_one_block(&scene);
    objects::hand_edits_are_drift_and_controllers_are_not(&scene);
    objects::what_cannot_change_in_place_is_replaced_unless_it_is_data(&scene);
    objects::prune_takes_only_what_the_lab_established(&scene);

    secrets::every_source_reaches_the_cluster(&mut scene);
    secrets::a_change_rolls_the_workloads_that_use_it(&mut scene);
    secrets::generated_values_rotate_and_survive_a_lost_file(&scene);
    secrets::no_value_was_ever_shown(&scene);
}
