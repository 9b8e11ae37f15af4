//! The forest of classes, with ancestors found in logarithmic time however deep it is.
//!
//! Besides its parent, each class knows one further ancestor, after Myers, "An applicative
//! random-access stack" (1983). Down a chain those lie 1, 1, 3, 1, 1, 3, 7, … classes up, so any
//! ancestor is a few such leaps away, and declaring a class changes no earlier one.

use crate::entity::{Class, Table};

/// A root is its own parent, and leaps to itself.
#[derive(Clone, Copy, Debug)]
struct Node {
    depth: u32,
    parent: Class,
    leap: Class,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Hierarchy {
    nodes: Table<Class, Node>,
}

impl Hierarchy {
    /// Adds the next class.
    pub(super) fn push(&mut self, parent: Option<Class>) {
        let own = Class::new(self.nodes.len());
        let node = parent.map_or(Node { depth: 0, parent: own, leap: own }, |parent| {
            let near = self.node(parent);
            let far = self.node(near.leap);
            let is_even = near.depth - far.depth == far.depth - self.node(far.leap).depth;
            Node { depth: near.depth + 1, parent, leap: if is_even { far.leap } else { parent } }
        });
        self.nodes.push(node);
    }

    /// A class that is not declared here counts as a root.
    fn node(&self, class: Class) -> Node {
        self.nodes.get(class).copied().unwrap_or(Node { depth: 0, parent: class, leap: class })
    }

    /// `class`, then the ancestors by which the one at `depth` is reached soonest.
    fn climb(&self, class: Class, depth: u32) -> impl Iterator<Item = Class> {
        std::iter::successors(Some(class), move |&class| {
            let node = self.node(class);
            let next = if self.node(node.leap).depth >= depth { node.leap } else { node.parent };
            (node.depth > depth).then_some(next)
        })
    }

    /// `class` if it is no deeper than `other`, and otherwise its ancestor at that depth.
    fn level_with(&self, class: Class, other: Class) -> Class {
        self.climb(class, self.node(other).depth).last().unwrap_or(class)
    }

    pub(super) fn is_subclass(&self, class: Class, ancestor: Class) -> bool {
        self.level_with(class, ancestor) == ancestor
    }

    /// The deepest class of which both are subclasses.
    pub(super) fn common_ancestor(&self, a: Class, b: Class) -> Option<Class> {
        let (mut a, mut b) = (self.level_with(a, b), self.level_with(b, a));
        while a != b {
            let (left, right) = (self.node(a), self.node(b));
            if left.depth == 0 {
                return None;
            }
            // Classes of one depth leap equally far.
            let meet = left.leap == right.leap;
            (a, b) = if meet { (left.parent, right.parent) } else { (left.leap, right.leap) };
        }
        Some(a)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_ancestor_of_a_deep_class_is_a_few_steps_away() {
        let (mut hierarchy, count) = (Hierarchy::default(), 1 << 16);
        (0..count).for_each(|index: usize| hierarchy.push(index.checked_sub(1).map(Class::new)));
        for depth in 0..count {
            let path: Vec<_> = hierarchy.climb(Class::new(count - 1), depth as u32).collect();
            assert!(path.len() <= 3 * 16 && path.last() == Some(&Class::new(depth)), "{path:?}");
        }
    }

    #[test]
    fn leaping_finds_what_following_each_parent_does() {
        // Three trees of long branches.
        let parent = |index: usize| match index {
            0 | 70 | 140 => None,
            _ if index.is_multiple_of(13) => Some(index * 5 / 7),
            _ => Some(index - 1),
        };
        let mut hierarchy = Hierarchy::default();
        (0..160).for_each(|index| hierarchy.push(parent(index).map(Class::new)));
        let line = |index| std::iter::successors(Some(index), |&index| parent(index));
        for (a, b) in (0..160).flat_map(|a| (0..160).map(move |b| (a, b))) {
            let common = line(a).find(|&above| line(b).any(|it| it == above)).map(Class::new);
            let (a, b) = (Class::new(a), Class::new(b));
            assert_eq!(hierarchy.common_ancestor(a, b), common);
            assert_eq!(hierarchy.is_subclass(a, b), common == Some(b));
        }
    }
}
