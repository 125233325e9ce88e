use std::collections::{BTreeMap, BTreeSet};

use sha2::{Digest, Sha256};

use crate::Name;

const FIRST_WORKER_SLOT: u32 = 10;

/// Gives each of `names` a slot in `0..slots`, for an address or a pod range. `None` if they do not fit.
///
/// A name in `taken` keeps its slot, and no other name gets a slot that is in `taken`. Otherwise the slot follows from
/// the name alone, where it is free: `cp-N` gets N-1, `worker-N` gets 10+N-1, and other names a hash.
pub fn assign_slots<'a>(
    names: impl IntoIterator<Item = &'a Name>,
    taken: &BTreeMap<Name, u32>,
    slots: u32,
) -> Option<BTreeMap<Name, u32>> {
    let mut used: BTreeSet<u32> = taken.values().copied().collect();
    let mut assigned = BTreeMap::new();
    let mut new = Vec::new();
    for name in names.into_iter().collect::<BTreeSet<_>>() {
        match taken.get(name) {
            Some(slot) => assigned.extend([(name.clone(), *slot)]),
            None => new.push((name, readable_slot(name).unwrap_or_else(|| hash(name)).checked_rem(slots)?)),
        }
    }
    // Generated names choose first, and every first choice is served before any name looks further.
    new.sort_by_key(|(name, _)| readable_slot(name).is_none());
    let (served, displaced): (Vec<_>, Vec<_>) = new.into_iter().partition(|(_, slot)| used.insert(*slot));
    assigned.extend(served.into_iter().map(|(name, slot)| (name.clone(), slot)));
    for (name, wanted) in displaced {
        assigned.insert(name.clone(), (wanted..slots).chain(0..wanted).find(|slot| used.insert(*slot))?);
    }
    Some(assigned)
}

fn readable_slot(name: &Name) -> Option<u32> {
    let (prefix, number) = name.as_str().split_once('-')?;
    let index = number.parse::<u32>().ok()?.checked_sub(1)?;
    match prefix {
        "cp" => Some(index),
        "worker" => index.checked_add(FIRST_WORKER_SLOT),
        _ => None,
    }
}

fn hash(name: &Name) -> u32 {
    Sha256::digest(name.as_str()).iter().take(4).fold(0, |hash, byte| hash << 8 | u32::from(*byte))
}
