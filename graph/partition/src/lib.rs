//! Splits a data-flow graph into components by ordered tags, as `torch.fx`'s `split_by_tags` does.
//!
//! The graph is a list of [`Node`]s in execution order. Values are numbers of the caller's choosing, each
//! written at most once. A value that no node writes is an input or a constant.
//!
//! ```
//! use pteron_partition::{Node, split_by_tags};
//!
//! // v1 = f(v0); v2 = g(v0); v3 = h(v1, v2)
//! let nodes = [
//!     Node::new(Some("cpu"), vec![0], vec![1]),
//!     Node::new(Some("npu"), vec![0], vec![2]),
//!     Node::new(Some("cpu"), vec![1, 2], vec![3]),
//! ];
//! let parts = split_by_tags(&["npu", "cpu"], &nodes, &[3])?;
//! assert_eq!((&parts[0].nodes[..], &parts[0].outputs[..]), (&[1][..], &[2][..]));
//! assert_eq!((&parts[1].nodes[..], &parts[1].inputs[..]), (&[0, 2][..], &[0, 2][..]));
//! # Ok::<(), pteron_partition::SplitError>(())
//! ```
#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;

use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::fmt;

/// One instruction of the graph.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Node<Tag> {
    /// The component that it belongs to.
    pub tag: Option<Tag>,
    /// The values that it uses.
    pub reads: Vec<usize>,
    /// The values that it makes.
    pub writes: Vec<usize>,
}

impl<Tag> Node<Tag> {
    /// A node with this tag, which uses `reads` and makes `writes`.
    pub fn new(tag: Option<Tag>, reads: Vec<usize>, writes: Vec<usize>) -> Self {
        Self { tag, reads, writes }
    }
}

/// The nodes that share a tag. Running the components in order runs the graph.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Component<Tag> {
    /// Their tag.
    pub tag: Tag,
    /// The nodes' positions in the graph, ascending.
    pub nodes: Vec<usize>,
    /// The values that they use and do not make, ascending. A constant is in every component that uses it.
    pub inputs: Vec<usize>,
    /// The values that they make for later components or as results, ascending.
    pub outputs: Vec<usize>,
}

/// Why a graph cannot be split. Nodes are named by their positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SplitError {
    /// The tag at this position of the order is also at an earlier one.
    RepeatedTag {
        /// The later position.
        position: usize,
    },
    /// The node has no tag.
    Untagged {
        /// The node.
        node: usize,
    },
    /// The node's tag is not in the order.
    UnknownTag {
        /// The node.
        node: usize,
    },
    /// `user` needs a value of `maker`, whose tag comes later.
    LaterTag {
        /// The node that reads the value.
        user: usize,
        /// The node that writes it.
        maker: usize,
    },
    /// `user` reads a value that `maker`, which is no earlier in the graph, writes.
    ReadBeforeWritten {
        /// The node that reads the value.
        user: usize,
        /// The node that writes it.
        maker: usize,
    },
    /// Two nodes write one value.
    WrittenTwice {
        /// The earlier node.
        first: usize,
        /// The later node.
        second: usize,
    },
}

impl fmt::Display for SplitError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::RepeatedTag { position } => write!(f, "tag {position} of the order repeats an earlier one"),
            Self::Untagged { node } => {
                write!(f, "instruction {node} has no tag; every instruction needs one")
            }
            Self::UnknownTag { node } => {
                write!(f, "the tag of instruction {node} is not in the list of tags")
            }
            Self::LaterTag { user, maker } => write!(
                f,
                "instruction {user} uses a result of instruction {maker}, whose tag comes later; \
                 reorder the tags, or give the two the same one"
            ),
            Self::ReadBeforeWritten { user, maker } => {
                write!(f, "instruction {user} reads a value before instruction {maker} makes it")
            }
            Self::WrittenTwice { first, second } => {
                write!(f, "instructions {first} and {second} make the same value")
            }
        }
    }
}

impl core::error::Error for SplitError {}

/// Makes one component for each tag of `order`, in that order. `results` are the graph's outputs.
///
/// # Errors
/// If a node has no tag of `order`, or uses a value that is made under a later tag.
pub fn split_by_tags<Tag: Ord + Clone>(
    order: &[Tag],
    nodes: &[Node<Tag>],
    results: &[usize],
) -> Result<Vec<Component<Tag>>, SplitError> {
    let mut positions = BTreeMap::new();
    for (position, tag) in order.iter().enumerate() {
        if positions.insert(tag, position).is_some() {
            return Err(SplitError::RepeatedTag { position });
        }
    }
    let (mut homes, mut makers) = (Vec::with_capacity(nodes.len()), BTreeMap::new());
    for (node, Node { tag, writes, .. }) in nodes.iter().enumerate() {
        let tag = tag.as_ref().ok_or(SplitError::Untagged { node })?;
        homes.push(*positions.get(tag).ok_or(SplitError::UnknownTag { node })?);
        for &value in writes {
            if let Some(first) = makers.insert(value, node) {
                return Err(SplitError::WrittenTwice { first, second: node });
            }
        }
    }

    let empty =
        |tag: &Tag| Component { tag: tag.clone(), nodes: [].into(), inputs: [].into(), outputs: [].into() };
    let mut components: Vec<_> = order.iter().map(empty).collect();
    for (user, (node, &home)) in nodes.iter().zip(&homes).enumerate() {
        components[home].nodes.push(user);
        for &value in &node.reads {
            match makers.get(&value).copied() {
                Some(maker) if homes[maker] > home => return Err(SplitError::LaterTag { user, maker }),
                Some(maker) if maker >= user => return Err(SplitError::ReadBeforeWritten { user, maker }),
                Some(maker) if homes[maker] == home => continue,
                Some(maker) => components[homes[maker]].outputs.push(value),
                None => {}
            }
            components[home].inputs.push(value);
        }
    }
    for value in results {
        if let Some(&maker) = makers.get(value) {
            components[homes[maker]].outputs.push(*value);
        }
    }
    for values in components.iter_mut().flat_map(|part| [&mut part.inputs, &mut part.outputs]) {
        values.sort_unstable();
        values.dedup();
    }
    Ok(components)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(tag: char, reads: &[usize], writes: &[usize]) -> Node<char> {
        Node::new(Some(tag), reads.into(), writes.into())
    }

    #[test]
    fn values_cross_only_where_they_are_needed() {
        let nodes = [node('a', &[9], &[0, 1]), node('a', &[0], &[2]), node('c', &[2, 9, 2], &[3])];
        let parts = split_by_tags(&['a', 'b', 'c'], &nodes, &[3, 1, 9]).unwrap();
        let found: Vec<_> = parts.iter().map(|p| [&p.nodes[..], &p.inputs, &p.outputs]).collect();
        assert_eq!(found, [[&[0, 1][..], &[9], &[1, 2]], [&[], &[], &[]], [&[2], &[2, 9], &[3]]]);
    }

    #[test]
    fn errors_name_the_nodes() {
        let split = |nodes: &[Node<char>]| split_by_tags(&['a', 'b'], nodes, &[]).unwrap_err();
        let later = [node('b', &[], &[0]), node('a', &[0], &[])];
        assert_eq!(split(&later), SplitError::LaterTag { user: 1, maker: 0 });
        assert_eq!(split(&[Node::new(None, [].into(), [].into())]), SplitError::Untagged { node: 0 });
        assert_eq!(split(&[node('z', &[], &[])]), SplitError::UnknownTag { node: 0 });
        assert_eq!(split(&[node('a', &[0], &[0])]), SplitError::ReadBeforeWritten { user: 0, maker: 0 });
        let twice = [node('a', &[], &[0]), node('a', &[], &[0])];
        assert_eq!(split(&twice), SplitError::WrittenTwice { first: 0, second: 1 });
        assert_eq!(split_by_tags(&['a', 'a'], &[], &[]), Err(SplitError::RepeatedTag { position: 1 }));
    }
}
