//! A routine as it is learnt, before it is written down.

use std::collections::BTreeSet;

use crate::condition::Condition;
use crate::source::Source;
use crate::template::Template;

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    /// It brings its result into scope.
    Step(Step),
    /// Its body has the item in scope.
    Each { list: Source, only_if: Option<Condition>, body: Vec<Node> },
    /// The first arm whose condition holds is taken. It is the last node of its block.
    Choice(Vec<(Condition, Vec<Node>)>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub tool: String,
    pub args: Template,
    pub on_failure: OnFailure,
    /// A read gives a page even for a 404. For such a one, the statuses beside 2xx that the plan accounts for.
    pub statuses: Option<BTreeSet<u64>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum OnFailure {
    Stop,
    GoOn,
    /// The nodes see the first `scope` results, and then that of the failure. After them the routine stops, unless
    /// it `skips` to its loop's next item.
    Then {
        scope: usize,
        nodes: Vec<Node>,
        skips: bool,
    },
}

impl Node {
    pub fn blocks(&self) -> Vec<&[Node]> {
        match self {
            Self::Step(Step { on_failure: OnFailure::Then { nodes, .. }, .. }) => vec![nodes],
            Self::Step(_) => Vec::new(),
            Self::Each { body, .. } => vec![body],
            Self::Choice(arms) => arms.iter().map(|(_, nodes)| &nodes[..]).collect(),
        }
    }
}

/// All the steps, in the order in which they are written.
pub fn steps(nodes: &[Node]) -> Vec<&Step> {
    let mut all = Vec::new();
    for node in nodes {
        all.extend(if let Node::Step(step) = node { Some(step) } else { None });
        all.extend(node.blocks().into_iter().flat_map(steps));
    }
    all
}

/// The first step of each loop and each arm: those that a script may pass over and still end well.
pub fn optional_steps(nodes: &[Node]) -> Vec<&Step> {
    let blocks = nodes.iter().filter(|node| !matches!(node, Node::Step(_))).flat_map(Node::blocks);
    blocks.flat_map(|block| steps(block).into_iter().take(1).chain(optional_steps(block))).collect()
}
