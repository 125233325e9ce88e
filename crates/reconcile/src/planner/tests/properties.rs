use plan::Effect;
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::{Config, RngSeed};

use super::before;
use super::world::{World, file};

fn config() -> Config {
    Config { cases: 24, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

/// A lab file in which h1 is a control plane.
fn labs() -> impl Strategy<Value = String> {
    let others = prop_oneof![Just(Vec::new()), subsequence(vec![2, 3, 4, 5], 2), Just(vec![2, 3, 4, 5])];
    (others, subsequence(vec![6, 7, 8], 0..=3), 0..2).prop_map(|(others, workers, pods)| {
        format!("{}[kubelet]\nmaxPods = 10{pods}\n", file(&[vec![1], others].concat(), &workers, ""))
    })
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_edit_converges_also_after_a_kill(from in labs(), to in labs(), cut in 0..90_usize) {
        let mut world = World::with(&from);
        prop_assert!(world.plan(&from).unwrap().is_converged());
        world.apply(&world.plan(&to).unwrap(), cut);
        world.apply(&world.plan(&to).unwrap(), usize::MAX);
        let left = world.plan(&to).unwrap();
        prop_assert!(left.is_converged(), "{:?}", left.plan.steps().iter().map(|step| &step.id).collect::<Vec<_>>());
    }

    #[test]
    fn a_founding_that_is_killed_is_finished(text in labs(), cut in 0..120_usize) {
        let mut world = World::new();
        world.apply(&world.plan(&text).unwrap(), cut);
        world.apply(&world.plan(&text).unwrap(), usize::MAX);
        prop_assert!(world.plan(&text).unwrap().is_converged());
    }

    #[test]
    fn an_unknown_node_justifies_no_disruption_and_no_init(from in labs(), to in labs(), exists: bool, host in 1..9_u8) {
        prop_assume!(to.contains(&format!("[node.h{host}]")));
        let mut world = if exists { World::with(&from) } else { World::new() };
        world.cut_off(host);
        let proposal = world.plan(&to).unwrap();
        prop_assert!(proposal.is_held());
        for step in proposal.plan.steps() {
            prop_assert!(step.effect < Effect::Disrupt && step.id.as_str() != "init", "{}", step.id);
        }
    }

    #[test]
    fn no_two_control_planes_are_ever_disturbed_at_once(from in labs(), to in labs()) {
        let proposal = World::with(&from).plan(&to).unwrap();
        let on_control_plane = |target: &str| ["h1", "h2", "h3", "h4", "h5"].contains(&target);
        let risky = proposal.plan.steps().iter().filter(|step| step.effect >= Effect::Disrupt || step.id.as_str().starts_with("join/"));
        let risky: Vec<_> = risky.filter(|step| on_control_plane(&step.target)).collect();
        for pair in risky.windows(2) {
            prop_assert!(before(&proposal, pair[1].id.as_str()).contains(&pair[0].id), "{} and {}", pair[0].id, pair[1].id);
        }
    }

    #[test]
    fn the_order_of_the_file_never_matters(text in labs()) {
        let world = World::new();
        let reversed: String = format!("\n{text}").rsplit("\n[").filter(|b| !b.is_empty()).map(|block| format!("[{block}\n")).collect();
        prop_assert_eq!(world.plan(&text).unwrap().hash, world.plan(&reversed).unwrap().hash);
    }
}
