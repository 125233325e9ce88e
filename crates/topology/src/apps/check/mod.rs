//! What can be known to be wrong before anything runs.

mod lint;
mod selectors;
mod uses;

use std::collections::BTreeMap;

use super::blocks::Scope;
use super::draft::Draft;
use super::index::{self, Index};
use super::order::Implied;
use crate::read::Report;

/// Naming a place means counting the lines before it, so only so many messages name a second one.
const MAX_DUPLICATES: usize = 100;

/// Returns the order that follows from what the blocks use.
pub fn all(drafts: &[Draft], scope: &Scope<'_>, report: &mut Report) -> Implied {
    let index = Index::new(drafts);
    duplicates(drafts, &index, report);
    let mut uses = uses::Uses::new(drafts, &index, report);
    for draft in drafts {
        uses.of_block(draft);
        for found in index::objects(draft) {
            uses.of_object(found, report);
            selectors::check(found, &index, report);
            lint::pods(found, &index, report);
        }
        lint::workload(draft, scope, &index, report);
    }
    super::pool::check(drafts, scope, report);
    uses.implied
}

fn duplicates(drafts: &[Draft], index: &Index<'_>, report: &mut Report) {
    let twice = index::all(drafts).filter_map(|found| {
        let first = index.get(&found.object.identity).filter(|first| !std::ptr::eq(first.object, found.object))?;
        Some((found, first))
    });
    for (found, first) in twice.take(MAX_DUPLICATES) {
        let [here, there] = [found, first].map(|it| it.object.place.as_ref().unwrap_or(&it.draft.place));
        report.error(here, format!("{} is declared twice, here and at {there}", found.object.identity));
    }
    let mut releases = BTreeMap::new();
    let mut workloads = BTreeMap::new();
    for draft in drafts {
        if let Some(release) = draft.release()
            && let Some(first) = releases.insert((&release.namespace, &release.name), &draft.id)
        {
            report.error(
                &draft.place,
                format!("installs the release {}/{}, as {first} does", release.namespace, release.name),
            );
        }
        // They are selected by name, whatever their kind.
        if let Some(found) =
            index::objects(draft).find(|it| draft.id.kind() == "workload" && it.pod_template().is_some())
            && let Some((first, kind)) =
                workloads.insert((found.namespace(), found.name()), (&draft.id, &found.object.identity.kind))
            && *kind != found.object.identity.kind
        {
            report.error(&draft.place, format!("has the name and namespace of {first}"));
        }
    }
}
