use std::collections::{BTreeMap, BTreeSet};

use petgraph::algo::toposort;
use petgraph::graph::{DiGraph, NodeIndex};
use petgraph::visit::{Dfs, Reversed};
use serde::Serialize;

use crate::{Step, StepId, digest};

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum GraphError {
    #[error("two steps are named {0}")]
    Duplicate(StepId),
    #[error("step {0} needs itself, through a cycle")]
    Cycle(StepId),
}

#[derive(Debug, Clone, Copy)]
pub enum GraphFormat {
    Dot,
    Mermaid,
}

/// Steps with unique ids and no cycle, in an order that does not depend on the order they were given in.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent, bound = "")]
pub struct Plan<A> {
    steps: Vec<Step<A>>,
}

impl<A> Plan<A> {
    pub fn new(steps: impl IntoIterator<Item = Step<A>>) -> Result<Self, GraphError> {
        let mut steps: Vec<_> = steps.into_iter().collect();
        steps.sort_by(|a, b| a.id.cmp(&b.id));
        if let Some(pair) = steps.windows(2).find(|pair| pair[0].id == pair[1].id) {
            return Err(GraphError::Duplicate(pair[0].id.clone()));
        }
        let ids: BTreeSet<_> = steps.iter().map(|step| step.id.clone()).collect();
        for step in &mut steps {
            step.needs.retain(|need| ids.contains(need));
        }

        let graph = graph_of(&steps);
        let order =
            toposort(&graph, None).map_err(|cycle| GraphError::Cycle(steps[cycle.node_id().index()].id.clone()))?;
        let mut depths = vec![0_usize; steps.len()];
        for step in order {
            for dependent in graph.neighbors(step) {
                depths[dependent.index()] = depths[dependent.index()].max(depths[step.index()] + 1);
            }
        }
        let mut by_depth: Vec<_> = depths.into_iter().zip(steps).collect();
        by_depth.sort_by_key(|(depth, _)| *depth);
        Ok(Self { steps: by_depth.into_iter().map(|(_, step)| step).collect() })
    }

    /// Each step comes after all that it needs.
    pub fn steps(&self) -> &[Step<A>] {
        &self.steps
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Keeps the wanted steps and what they need.
    pub fn only(self, wanted: impl Fn(&Step<A>) -> bool) -> Self {
        let graph = graph_of(&self.steps);
        let mut search = Dfs::empty(&graph);
        search.stack.extend(graph.node_indices().filter(|step| wanted(&self.steps[step.index()])));
        let kept: BTreeSet<_> = std::iter::from_fn(|| search.next(Reversed(&graph))).map(NodeIndex::index).collect();
        let steps = self.steps.into_iter().enumerate().filter(|(index, _)| kept.contains(index));
        Self { steps: steps.map(|(_, step)| step).collect() }
    }

    pub fn draw(&self, format: GraphFormat) -> String {
        let graph = graph_of(&self.steps);
        let nodes = self.steps.iter().enumerate().map(|(n, step)| match format {
            GraphFormat::Dot => format!("  s{n} [label={:?}];\n", step.id.as_str()),
            GraphFormat::Mermaid => format!("  s{n}[\"{}\"]\n", step.id.as_str().replace('"', "#quot;")),
        });
        let edges = graph.raw_edges().iter().map(|edge| (edge.source().index(), edge.target().index()));
        let edges = edges.map(|(from, to)| match format {
            GraphFormat::Dot => format!("  s{from} -> s{to};\n"),
            GraphFormat::Mermaid => format!("  s{from} --> s{to}\n"),
        });
        let body: String = nodes.chain(edges).collect();
        match format {
            GraphFormat::Dot => format!("digraph plan {{\n  rankdir=LR;\n  node [shape=box];\n{body}}}\n"),
            GraphFormat::Mermaid => format!("flowchart LR\n{body}"),
        }
    }

    pub(crate) fn graph(&self) -> DiGraph<(), ()> {
        graph_of(&self.steps)
    }
}

impl<A: Serialize> Plan<A> {
    /// Changes with any step's inputs or effects, or with `inputs`, which all the steps share.
    pub fn hash(&self, inputs: &impl Serialize) -> String {
        let steps: Vec<_> = self.steps.iter().map(|step| digest(&(step, &step.action))).collect();
        digest(&(inputs, steps))[..16].to_owned()
    }
}

/// A node's index is its step's place in `steps`. An edge leads from a step to one that needs it.
fn graph_of<A>(steps: &[Step<A>]) -> DiGraph<(), ()> {
    let mut graph = DiGraph::new();
    let nodes: BTreeMap<_, _> = steps.iter().map(|step| (&step.id, graph.add_node(()))).collect();
    for step in steps {
        for need in &step.needs {
            graph.add_edge(nodes[need], nodes[&step.id], ());
        }
    }
    graph
}
