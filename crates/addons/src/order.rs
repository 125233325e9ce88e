//! The order among blocks, carried through those that have nothing to do.

use std::collections::{BTreeSet, HashMap};

use plan::StepId;
use topology::Lab;
use topology::apps::BlockId;

use crate::observe::Findings;

pub(crate) struct Order<'a> {
    needs: HashMap<&'a BlockId, BTreeSet<&'a BlockId>>,
    busy: BTreeSet<&'a BlockId>,
    /// The nearest blocks with work that each block needs.
    nearest: HashMap<&'a BlockId, BTreeSet<&'a BlockId>>,
}

impl<'a> Order<'a> {
    pub fn new(lab: &'a Lab, findings: &'a Findings) -> Self {
        let blocks = &lab.apps.blocks;
        let busy: BTreeSet<_> =
            findings.blocks.iter().filter(|(_, found)| !found.changes.is_empty()).map(|(id, _)| id).collect();
        let needs = blocks.iter().map(|(id, block)| (id, block.needs.iter().collect())).collect();
        let mut order = Self { needs, busy, nearest: HashMap::new() };
        // Which Secrets a chart's pods use shows only in the cluster, so the lab file could not order them.
        for (id, finding) in &findings.blocks {
            for source in &finding.restarts_after {
                let same_stage = blocks.get(id).map(|block| block.stage) == blocks.get(source).map(|block| block.stage);
                let is_new = order.needs.get(id).is_some_and(|needs| !needs.contains(source));
                if same_stage && is_new && order.busy.contains(source) && !order.reaches(source, id) {
                    order.needs.entry(id).or_default().insert(source);
                }
            }
        }
        order
    }

    fn reaches(&self, from: &BlockId, to: &BlockId) -> bool {
        let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
        while let Some(id) = next.pop() {
            if seen.insert(id) {
                next.extend(self.needs.get(id).into_iter().flatten());
            }
        }
        seen.contains(to)
    }

    pub fn steps_before(&mut self, id: &'a BlockId) -> Vec<StepId> {
        // Without recursion, since a chain of needs can be as long as the lab.
        let mut stack = vec![id];
        while let Some(&top) = stack.last() {
            let needs = self.needs.get(top).into_iter().flatten().copied();
            let (busy, idle): (BTreeSet<_>, BTreeSet<_>) = needs.partition(|need| self.busy.contains(need));
            let open = stack.len();
            stack.extend(idle.iter().filter(|need| !self.nearest.contains_key(*need)));
            if stack.len() == open {
                let through = idle.iter().filter_map(|need| self.nearest.get(need)).flatten().copied();
                self.nearest.insert(top, through.chain(busy).collect());
                stack.pop();
            }
        }
        self.nearest.get(id).into_iter().flatten().map(|need| StepId::new(need.as_str())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn needs_reach_through_a_long_chain_of_idle_blocks() {
        let ids: Vec<_> = (0..20_000).map(|n| BlockId::new("workload", n)).collect();
        let needs = ids.windows(2).map(|pair| (&pair[1], [&pair[0]].into())).collect();
        let mut order = Order { needs, busy: [&ids[0], &ids[7], &ids[19_999]].into(), nearest: HashMap::new() };
        assert_eq!(order.steps_before(&ids[19_999]), [StepId::new("workload.7")]);
        assert_eq!(order.steps_before(&ids[7]), [StepId::new("workload.0")]);
        assert_eq!(order.steps_before(&ids[0]), []);
    }
}
