//! Dominators of any graph, by Georgiadis's Semi-NCA, without recursion.
//!
//! Its last step climbs the tree built so far, which is quadratic on a ladder. Here the climb uses
//! skew-binary jump pointers, so the whole takes O(edges × log nodes).

use crate::entity::{Entity, Groups, NONE, Table};

/// A reached node. Links are depth-first numbers, and the root is number 0.
#[derive(Clone, Copy, Debug)]
struct Vertex<N> {
    node: N,
    /// The depth-first parent, until the immediate dominator is known.
    dominator: u32,
    semi: u32,
    /// A depth-first ancestor, and the least semidominator on the way to it.
    ancestor: u32,
    least: u32,
    /// An ancestor in the dominator tree, and this node's depth in that tree.
    jump: u32,
    depth: u32,
    finish: u32,
}

#[derive(Clone, Copy, Debug)]
struct Seen {
    number: u32,
    /// The last source of an edge to the node, so that repeated edges count once.
    source: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Dominators<N> {
    seen: Table<N, Seen>,
    vertices: Table<u32, Vertex<N>>,
    postorder: Vec<u32>,
    /// As (target, source).
    edges: Vec<(N, N)>,
    predecessors: Groups<N, N>,
    /// The depth-first path: each number, and where its edges start in `unexplored`.
    stack: Vec<(u32, u32)>,
    unexplored: Vec<N>,
    path: Vec<u32>,
}

impl<N> Default for Dominators<N> {
    fn default() -> Self {
        Self {
            seen: Table::default(),
            vertices: Table::default(),
            postorder: Vec::new(),
            edges: Vec::new(),
            predecessors: Groups::default(),
            stack: Vec::new(),
            unexplored: Vec::new(),
            path: Vec::new(),
        }
    }
}

impl<N: Entity + 'static> Dominators<N> {
    /// Edges to nodes at or past `count` are ignored.
    pub(crate) fn compute<'g>(
        &mut self,
        count: usize,
        root: N,
        mut successors: impl FnMut(N) -> &'g [N],
    ) {
        self.seen.reset(count, Seen { number: NONE, source: NONE });
        self.vertices.clear();
        self.postorder.clear();
        self.edges.clear();
        self.discover(root, 0, successors(root));
        while let Some(&(number, first_edge)) = self.stack.last() {
            if self.unexplored.len() == first_edge as usize {
                self.vertices[number].finish = self.postorder.len() as u32;
                self.postorder.push(number);
                self.stack.pop();
            } else if let Some(target) = self.unexplored.pop()
                && self.seen[target].number == NONE
            {
                self.discover(target, number, successors(target));
            }
        }
        self.predecessors.fill(count, &self.edges);
        self.find_semidominators();
        self.find_dominators();
    }

    #[inline]
    fn discover(&mut self, node: N, parent: u32, successors: &[N]) {
        let number = self.vertices.push(Vertex {
            node,
            dominator: parent,
            semi: parent,
            ancestor: parent,
            least: parent,
            jump: 0,
            depth: 0,
            finish: 0,
        });
        self.seen[node].number = number;
        self.stack.push((number, self.unexplored.len() as u32));
        // The last successor is explored first, which puts the first one first in the order.
        for &target in successors {
            if let Some(seen) = self.seen.items.get_mut(target.index())
                && std::mem::replace(&mut seen.source, number) != number
            {
                self.edges.push((target, node));
                if seen.number == NONE {
                    self.unexplored.push(target);
                }
            }
        }
    }

    fn find_semidominators(&mut self) {
        for number in (1..self.vertices.len() as u32).rev() {
            let Vertex { node, mut semi, .. } = self.vertices[number];
            for &source in self.predecessors.get(node) {
                let source = self.seen[source].number;
                semi = semi.min(if source <= number {
                    source
                } else {
                    least_above(&mut self.vertices, &mut self.path, source, number)
                });
            }
            let vertex = &mut self.vertices[number];
            (vertex.semi, vertex.least) = (semi, semi);
        }
    }

    fn find_dominators(&mut self) {
        let vertices = &mut self.vertices;
        for number in 1..vertices.len() as u32 {
            let Vertex { mut dominator, semi, .. } = vertices[number];
            while dominator > semi {
                let above = &vertices[dominator];
                dominator = if above.jump >= semi { above.jump } else { above.dominator };
            }
            let Vertex { jump: near, depth, .. } = vertices[dominator];
            let far = vertices[near].jump;
            let even = depth - vertices[near].depth == vertices[near].depth - vertices[far].depth;
            let vertex = &mut vertices[number];
            vertex.dominator = dominator;
            vertex.depth = depth + 1;
            vertex.jump = if even { far } else { dominator };
        }
    }

    /// How many nodes the graph has.
    pub(crate) fn count(&self) -> usize {
        self.seen.len()
    }

    /// How many nodes the root reaches.
    pub(crate) fn reached(&self) -> usize {
        self.vertices.len()
    }

    /// The node's depth-first number, or `NONE` if it was not reached.
    #[inline]
    pub(crate) fn number(&self, node: N) -> u32 {
        self.seen.get(node).map_or(NONE, |seen| seen.number)
    }

    #[inline]
    pub(crate) fn node(&self, number: u32) -> N {
        self.vertices[number].node
    }

    #[inline]
    pub(crate) fn dominator(&self, number: u32) -> u32 {
        self.vertices[number].dominator
    }

    #[inline]
    pub(crate) fn finishes_later(&self, a: u32, b: u32) -> bool {
        self.vertices[a].finish > self.vertices[b].finish
    }

    pub(crate) fn postorder(&self) -> &[u32] {
        &self.postorder
    }

    #[inline]
    pub(crate) fn predecessors(&self, node: N) -> &[N] {
        self.predecessors.get(node)
    }
}

/// The least semidominator among `start` and its ancestors past `limit`. Compresses the path.
fn least_above<N>(
    vertices: &mut Table<u32, Vertex<N>>,
    path: &mut Vec<u32>,
    start: u32,
    limit: u32,
) -> u32 {
    let mut top = start;
    while vertices[top].ancestor > limit {
        path.push(top);
        top = vertices[top].ancestor;
    }
    let Vertex { ancestor, mut least, .. } = vertices[top];
    while let Some(number) = path.pop() {
        let vertex = &mut vertices[number];
        least = least.min(vertex.least);
        (vertex.ancestor, vertex.least) = (ancestor, least);
    }
    least
}
