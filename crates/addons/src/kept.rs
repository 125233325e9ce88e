//! What a plan says about the undeclared objects that it keeps.

use std::collections::{BTreeMap, BTreeSet};

use plan::Note;
use topology::apps::{BlockId, Identity};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Why<'a> {
    /// Nobody asked to destroy it. Says what would be lost.
    NotAsked(&'a str),
    /// For this reason.
    Always(&'a str),
    /// This block's chart may turn out to use it.
    Until(&'a BlockId),
}

/// One note for each object, but one for all the CRDs that are kept for one reason: a chart can leave dozens.
pub(crate) fn notes(kept: &[(&Identity, Why<'_>)]) -> Vec<Note> {
    let mut notes = Vec::new();
    let mut definitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for &(id, why) in kept {
        if id.is("CustomResourceDefinition") {
            let reason = if let Why::NotAsked(_) = why { Why::NotAsked("") } else { why };
            definitions.entry(reason).or_default().push((id, why));
        } else {
            notes.push(of_one(id, why));
        }
    }
    notes.extend(definitions.into_iter().map(|(reason, alike)| match alike[..] {
        [(id, why)] => of_one(id, why),
        _ => {
            let groups: BTreeSet<_> = alike.iter().filter_map(|(id, _)| Some(id.name.split_once('.')?.1)).collect();
            of_many(&format!("{} CRDs of {}", alike.len(), Vec::from_iter(groups).join(", ")), reason)
        }
    }));
    notes
}

fn of_one(id: &Identity, why: Why<'_>) -> Note {
    match why {
        Why::NotAsked(what) => Note::Warning(format!(
            "{id} is no longer declared, and is kept; `up --allow-destroy` destroys {}",
            what.replacen(&id.to_string(), "it", 1)
        )),
        Why::Always(why) => Note::Info(format!("{id} is no longer declared, and is kept: {why}")),
        Why::Until(block) => Note::Held(format!(
            "{id} is not destroyed until {block} is in place, which may use it; run `up --allow-destroy` again"
        )),
    }
}

fn of_many(these: &str, why: Why<'_>) -> Note {
    match why {
        Why::NotAsked(_) => Note::Warning(format!(
            "{these} are no longer declared, and are kept; `up --allow-destroy` destroys them and all their objects"
        )),
        Why::Always(why) => Note::Info(format!("{these} are no longer declared, and each is kept: {why}")),
        Why::Until(block) => Note::Held(format!(
            "{these} are not destroyed until {block} is in place, which may use them; run `up --allow-destroy` again"
        )),
    }
}
