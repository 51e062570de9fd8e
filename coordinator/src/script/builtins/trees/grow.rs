//! Grows trees level by level, with one round trip for each.
//!
//! A request moves each row one step down, and sums the histogram of the smaller child of each split. That of the larger
//! is what is left of their parent's.

use fedra_common::memory::Buffer;
use fedra_common::op::{Axis, NODE_FIELDS, ONE_PERSON, Op, Trees};
use fedra_common::{Dense, Error, Matrix, Result, Shape};
use fedra_planner::graph::{Graph, Tensor};

use super::split::{SplitRules, Sums};
use super::{NODE_NAMES, histograms};
use crate::script::Context;
use crate::script_error::ScriptResult;

/// From here on a sum of doubles is rounded.
const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;

pub struct Grower<'a> {
    pub bins: &'a Tensor,
    pub rules: &'a SplitRules,
    pub rate: f64,
}

#[derive(Clone, Copy, Default)]
struct Node {
    sums: Sums,
    feature: usize,
    /// How far on its left child is, or 0 for a leaf.
    left: usize,
    goes_right: [u32; 8],
    gain: f64,
}

/// A node whose histogram has been asked for.
struct Asked {
    node: usize,
    /// Its sibling, with their parent's histogram.
    sibling: Option<(usize, Dense)>,
}

struct Tree {
    nodes: Buffer<Node>,
    /// Each row's node, gradient and curvature. The node is one step behind the tree.
    columns: [Tensor; 3],
    asked: Vec<Asked>,
}

impl Grower<'_> {
    /// The table of all trees' nodes, and each row's leaf value in each tree.
    pub fn grow(
        &self,
        cx: &mut Context,
        gradients: &Tensor,
        curvatures: &Tensor,
        depth: usize,
    ) -> ScriptResult<(Matrix, Tensor)> {
        let plant = |graph: &mut Graph, col: usize| {
            let [gradient, curvature] = [gradients, curvatures].map(|all| graph.slice(all, Axis::Cols, col..col + 1));
            let (nodes, asked) = (Buffer::copied(&[Node::default()])?, vec![Asked { node: 0, sibling: None }]);
            Ok(Tree { nodes, columns: [graph.scalar(0.0)?, gradient?, curvature?], asked })
        };
        let mut trees = (0..gradients.shape().cols).map(|col| plant(&mut cx.graph, col)).collect::<Result<Vec<_>>>()?;
        for _ in 0..depth.max(1) {
            let mut growing = Vec::from_iter(trees.iter_mut().filter(|tree| !tree.asked.is_empty()));
            let sums = growing.iter_mut().map(|tree| self.ask(&mut cx.graph, tree)).collect::<Result<Vec<_>>>()?;
            for (tree, sums) in growing.into_iter().zip(sums) {
                self.deepen(tree, &*cx.cells(&sums)?.to_dense()?, depth > 0)?;
            }
        }
        let value = |node: &Node| self.rate * self.rules.step(node.sums);
        let changes = trees.iter().map(|tree| self.descend(&mut cx.graph, tree, |_, node| value(node)));
        let changes = changes.collect::<Result<Vec<_>>>()?;

        let mut cells = Buffer::new();
        for (tree, output) in trees.iter().zip(1..) {
            for node in tree.nodes.iter() {
                cells.extend_from_slice(&node.fields(value(node)))?;
                cells.extend_from_slice(&[node.gain, node.sums.people / ONE_PERSON, output.into()])?;
            }
        }
        let shape = Shape::new(cells.len() / NODE_NAMES.len(), NODE_NAMES.len());
        Ok((Dense::new(shape, cells).into(), cx.graph.bind(Axis::Cols, &changes)?))
    }

    /// Traces the step of each row to its new node, and the histograms.
    fn ask(&self, graph: &mut Graph, tree: &mut Tree) -> Result<Tensor> {
        if tree.nodes.len() > 1 {
            tree.columns[0] = self.descend(graph, tree, |number, _| number as f64)?;
        }
        let (counts, nodes) =
            (self.rules.features.iter().map(|it| it.bins), tree.asked.iter().map(|it| it.node as u32));
        histograms(graph, self.bins, tree.columns.clone(), counts, nodes.collect(), self.rules.scales)
    }

    /// For each row, the value of the node that is one step below its own.
    fn descend(&self, graph: &mut Graph, tree: &Tree, value: impl Fn(usize, &Node) -> f64) -> Result<Tensor> {
        let mut cells = Buffer::new();
        for (number, node) in tree.nodes.iter().enumerate() {
            cells.extend_from_slice(&node.fields(value(number, node)))?;
        }
        let table = graph.constant(Dense::new(Shape::new(tree.nodes.len(), NODE_FIELDS), cells).into());
        graph.apply(Op::Trees(Trees::Descend { steps: 1 }), &[self.bins.clone(), tree.columns[0].clone(), table])
    }

    /// Takes in the histograms that were asked for, and splits their nodes and those nodes' siblings.
    fn deepen(&self, tree: &mut Tree, sums: &Dense, may_split: bool) -> Result<()> {
        let mut level = Vec::new();
        for (row, Asked { node, sibling }) in std::mem::take(&mut tree.asked).into_iter().enumerate() {
            let own = sums.slice_rows(row..row + 1);
            match sibling {
                Some((sibling, parent)) => {
                    let rest = Buffer::collect(parent.cells().iter().zip(own.cells()).map(|(all, own)| all - own))?;
                    level.push((sibling, Dense::new(own.shape(), rest)));
                }
                None if own.cells().iter().all(|sum| sum.abs() < LARGEST_EXACT) => {
                    tree.nodes[node].sums = self.rules.total(own.cells());
                }
                None => {
                    return Err(Error::invalid(
                        "the gradients are not finite, or add up to far more than their bounds",
                    ));
                }
            }
            level.push((node, own));
        }
        level.sort_by_key(|(node, _)| *node);
        for (number, histogram) in level.into_iter().filter(|_| may_split) {
            let (sums, first) = (tree.nodes[number].sums, tree.nodes.len());
            let Some(split) = self.rules.best(histogram.cells(), sums) else { continue };
            let word = |bins: &[bool]| bins.iter().rev().fold(0, |word, &bit| word << 1 | u32::from(bit));
            let goes_right = std::array::from_fn(|at| word(&split.goes_right[32 * at..][..32]));
            tree.nodes[number] =
                Node { sums, feature: split.feature, left: first - number, goes_right, gain: split.gain };
            tree.nodes.extend_from_slice(&split.children.map(|sums| Node { sums, ..Node::default() }))?;
            if split.children.iter().any(|&child| self.rules.may_split(child)) {
                let smaller = usize::from(split.children[1].people < split.children[0].people);
                tree.asked.push(Asked { node: first + smaller, sibling: Some((first + 1 - smaller, histogram)) });
            }
        }
        Ok(())
    }
}

impl Node {
    fn fields(&self, value: f64) -> [f64; NODE_FIELDS] {
        let head = [self.feature as f64, self.left as f64, value];
        std::array::from_fn(|field| head.get(field).copied().unwrap_or_else(|| self.goes_right[field - 3].into()))
    }
}
