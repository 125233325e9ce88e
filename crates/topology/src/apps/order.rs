//! The order of the blocks.

use std::collections::{BTreeMap, BTreeSet};

use petgraph::algo::{DfsSpace, astar, has_path_connecting, kosaraju_scc, toposort};
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::Dfs;

use super::draft::{Draft, Feature, Role};
use super::{Apps, Block, BlockId, MAX_SUGGESTED, Stage};
use crate::read::{Report, suggestion};

/// Pairs of a block and one that it uses. Such an order is given up where it would close a cycle.
pub type Implied = BTreeSet<(BlockId, BlockId)>;

/// An edge leads to what is needed.
#[derive(Clone)]
struct Graph<'a> {
    edges: DiGraph<&'a BlockId, ()>,
    nodes: BTreeMap<&'a BlockId, NodeIndex>,
}

impl<'a> Graph<'a> {
    fn new(ids: impl Iterator<Item = &'a BlockId>) -> Self {
        let mut edges = DiGraph::new();
        let nodes = ids.map(|id| (id, edges.add_node(id))).collect();
        Self { edges, nodes }
    }

    fn pair(&self, user: &BlockId, used: &BlockId) -> Option<(NodeIndex, NodeIndex)> {
        Some((*self.nodes.get(user)?, *self.nodes.get(used)?))
    }

    fn add(&mut self, pairs: impl IntoIterator<Item = (NodeIndex, NodeIndex)>) {
        for (user, used) in pairs {
            self.edges.add_edge(user, used, ());
        }
    }

    /// Each node's strongly connected component.
    fn components(&self) -> BTreeMap<NodeIndex, usize> {
        let components = kosaraju_scc(&self.edges).into_iter().enumerate();
        components.flat_map(|(number, members)| members.into_iter().map(move |node| (node, number))).collect()
    }

    /// Each block and its needs, after those. Nothing, if there is a cycle.
    fn sorted(&self) -> impl Iterator<Item = (&'a BlockId, impl Iterator<Item = &'a BlockId>)> {
        let nodes = toposort(&self.edges, None).unwrap_or_default().into_iter().rev();
        nodes.map(|node| (self.edges[node], self.edges.neighbors(node).map(|need| self.edges[need])))
    }
}

/// The needs and stage of each block.
pub fn settle(
    drafts: &[Draft],
    implied: &Implied,
    report: &mut Report,
) -> BTreeMap<BlockId, (BTreeSet<BlockId>, Stage)> {
    let mut graph = declared(drafts, report);
    report_cycles(drafts, &graph, report);
    add_implied(&mut graph, implied);

    let mut network = BTreeSet::new();
    let mut search = Dfs::empty(&graph.edges);
    let networks = drafts.iter().filter(|draft| draft.provides.contains(&Feature::Role(Role::PodNetwork)));
    for node in networks.filter_map(|draft| graph.nodes.get(&draft.id)) {
        search.move_to(*node);
        network.extend(std::iter::from_fn(|| search.next(&graph.edges)).map(|node| graph.edges[node]));
    }
    let mut settled = BTreeMap::<BlockId, (BTreeSet<BlockId>, Stage)>::new();
    for (id, direct) in graph.sorted() {
        let mut needs = BTreeSet::new();
        for need in direct {
            // An external block is never applied, so what it needs takes its place.
            match settled.get(need).filter(|_| need.kind() == "external") {
                Some((its_needs, _)) => needs.extend(its_needs.iter().cloned()),
                None => needs.extend([need.clone()]),
            }
        }
        settled.insert(id.clone(), (needs, if network.contains(id) { Stage::Network } else { Stage::Apps }));
    }
    settled
}

fn declared<'a>(drafts: &'a [Draft], report: &mut Report) -> Graph<'a> {
    let mut graph = Graph::new(drafts.iter().map(|draft| &draft.id));
    for draft in drafts {
        for need in draft.needs.iter().chain(&draft.references) {
            if let Some(edge) = graph.pair(&draft.id, need) {
                graph.add([edge]);
            } else if !report.is_broken(&[need.kind(), need.key()]) {
                let ids = drafts.iter().take(MAX_SUGGESTED).map(|it| &it.id);
                let typed = need.as_str().trim_end_matches('.');
                let hint = match ids.clone().find(|id| [need.key(), typed].contains(&id.key())) {
                    Some(id) => format!("; did you mean \"{id}\"?"),
                    None => suggestion(typed, ids.map(BlockId::as_str)),
                };
                report.error(&need.place, format!("names {typed}, which is no `kind.key` of this lab{hint}"));
            }
        }
    }
    graph
}

fn report_cycles(drafts: &[Draft], graph: &Graph<'_>, report: &mut Report) {
    let components = graph.components();
    let mut reported = BTreeSet::new();
    for draft in drafts {
        for need in draft.needs.iter().chain(&draft.references) {
            if let Some((user, used)) = graph.pair(&draft.id, need)
                && components.get(&user) == components.get(&used)
                && reported.insert(components.get(&user))
            {
                let path = astar(&graph.edges, used, |node| node == user, |_| 1, |_| 0).map(|(_, path)| path);
                let path = path.into_iter().flatten().take(MAX_SUGGESTED);
                let path: Vec<_> = path.map(|node| graph.edges[node].as_str()).collect();
                report.error(&need.place.unquoted(), format!("closes a cycle: {} -> {}", draft.id, path.join(" -> ")));
            }
        }
    }
}

fn add_implied(graph: &mut Graph<'_>, implied: &Implied) {
    let implied: Vec<_> = implied.iter().filter_map(|(user, used)| graph.pair(user, used)).collect();
    let mut all = graph.clone();
    all.add(implied.iter().copied());
    let components = all.components();
    // Only edges within a component can close a cycle, so only they are searched.
    let is_within = |(user, used): &(NodeIndex, NodeIndex)| components.get(user) == components.get(used);
    let (mut within, between): (Vec<_>, Vec<_>) = implied.into_iter().partition(is_within);
    // Nothing can be applied without its namespace, so that order is the last to give way.
    within.sort_by_key(|(_, used)| graph.edges[*used].kind() != "namespace");
    let mut inner = graph.edges.clone();
    inner.retain_edges(|edges, edge| edges.edge_endpoints(edge).is_some_and(|ends| is_within(&ends)));
    let mut space = DfsSpace::new(&inner);
    for (user, used) in within {
        if !has_path_connecting(&inner, used, user, Some(&mut space)) {
            inner.add_edge(user, used, ());
            graph.add([(user, used)]);
        }
    }
    graph.add(between);
}

impl Apps {
    /// Each block after what it needs, with the length of its longest chain of needs.
    pub fn in_order(&self) -> Vec<(usize, &BlockId, &Block)> {
        let mut graph = Graph::new(self.blocks.keys());
        for (id, block) in &self.blocks {
            let edges: Vec<_> = block.needs.iter().filter_map(|need| graph.pair(id, need)).collect();
            graph.add(edges);
        }
        let mut depths = BTreeMap::<_, usize>::new();
        for (id, needs) in graph.sorted() {
            let depth = needs.filter_map(|need| depths.get(need)).max().map_or(0, |deepest| deepest + 1);
            depths.insert(id, depth);
        }
        let mut blocks: Vec<_> =
            self.blocks.iter().filter_map(|(id, block)| Some((*depths.get(id)?, id, block))).collect();
        blocks.sort_by_key(|(depth, ..)| *depth);
        blocks
    }
}
