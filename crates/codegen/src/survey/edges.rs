//! Turns phis, which list their inputs by predecessor, into the arguments of each edge.

use phinch_hir::{Block, ControlFlow, Function, Inst, Value};
use std::ops::Range;

#[derive(Clone, Debug)]
struct Edge {
    target: Block,
    arguments: Range<usize>,
    /// Another edge from the same block.
    next: Option<u32>,
}

#[derive(Debug, Default)]
pub(crate) struct Edges {
    /// By block: the first of its edges that have arguments.
    first: Vec<Option<u32>>,
    edges: Vec<Edge>,
    /// Each argument, after the parameter that it is for.
    arguments: Vec<(Value, Value)>,
}

impl Edges {
    pub(super) fn compute(
        &mut self,
        func: &Function,
        flow: &ControlFlow,
        is_parameter: impl Fn(Inst) -> bool,
    ) {
        self.first.clear();
        self.first.resize(func.block_count(), None);
        self.edges.clear();
        self.arguments.clear();
        for &target in flow.order() {
            let phis = || func.phis(target).iter().filter(|&&phi| is_parameter(phi));
            let count = phis().count();
            if count == 0 {
                continue;
            }
            for &source in flow.predecessors(target) {
                let start = self.arguments.len();
                self.arguments.resize(start + count, (Value::new(0), Value::new(0)));
                let next = self.first[source.index()].replace(self.edges.len() as u32);
                self.edges.push(Edge { target, arguments: start..start + count, next });
            }
            for (position, &phi) in phis().enumerate() {
                for (source, input) in func.phi_inputs(phi) {
                    // The edge to this target was the last one added to each source.
                    let Some(edge) = self.first[source.index()] else { continue };
                    let start = self.edges[edge as usize].arguments.start;
                    self.arguments[start + position] = (func.results(phi)[0], input);
                }
            }
        }
    }

    /// The targets of `source` that have parameters, each with its pairs of parameter and argument.
    pub(crate) fn leaving(
        &self,
        source: Block,
    ) -> impl Iterator<Item = (Block, &[(Value, Value)])> {
        let edge = |index: Option<u32>| index.map(|index| &self.edges[index as usize]);
        std::iter::successors(edge(self.first[source.index()]), move |it| edge(it.next))
            .map(|it| (it.target, &self.arguments[it.arguments.clone()]))
    }
}
