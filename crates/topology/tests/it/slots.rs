use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::btree_set;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use topology::{Name, assign_slots};

#[test]
fn a_slot_follows_from_the_name_alone() {
    let names = ["cp-1", "cp-3", "worker-1", "worker-12", "nuc"].map(|name| name.parse::<Name>().unwrap());
    let together = assign_slots(&names, &BTreeMap::new(), 250).unwrap();
    assert_eq!(["cp-1", "cp-3", "worker-1", "worker-12"].map(|name| together[name]), [0, 2, 10, 21]);
    for name in &names {
        assert_eq!(assign_slots([name], &BTreeMap::new(), 250).unwrap()[name], together[name]);
    }
}

fn name() -> impl Strategy<Value = Name> {
    "(cp|worker|pi)-[0-9]".prop_map(|name| name.parse().unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn slots_are_distinct_stay_put_and_run_out_only_when_full(
        old in btree_set(name(), 0..8),
        new in btree_set(name(), 0..12),
        slots in 0..20_u32,
    ) {
        let taken = assign_slots(&old, &BTreeMap::new(), slots).unwrap_or_default();
        let everyone: BTreeSet<_> = taken.keys().chain(&new).collect();
        let assigned = assign_slots(&new, &taken, slots);
        prop_assert_eq!(&assigned, &assign_slots(new.iter().rev(), &taken, slots));
        prop_assert_eq!(assigned.is_some(), everyone.len() <= slots as usize);
        if let Some(assigned) = assigned {
            prop_assert!(assigned.keys().eq(&new) && assigned.values().all(|slot| *slot < slots));
            prop_assert!(taken.iter().all(|(name, slot)| assigned.get(name).is_none_or(|now| now == slot)));
            prop_assert_eq!(taken.values().chain(assigned.values()).collect::<BTreeSet<_>>().len(), everyone.len());
        }
    }
}
