//! Trees over bins as ONNX's `TreeEnsemble`, which compares the values themselves.

use fedra_common::op::MAX_CUTS;
use fedra_common::{Matrix, Result, ensure};

use super::builder::{Builder, Name, Setting};

/// The operator's codes for `<=`, `<` and membership.
const AT_MOST: u8 = 0;
const BELOW: u8 = 1;
const AMONG: u8 = 6;

/// The largest code of a category that a set may list.
const MAX_CODE: f64 = 1e6;

/// A node or a leaf, by its position in the list of those.
#[derive(Clone, Copy)]
struct Branch {
    position: i64,
    is_leaf: bool,
}

struct Test {
    column: usize,
    mode: u8,
    threshold: f64,
    holds_if_missing: bool,
    /// Where a row goes if the test holds, and where if not.
    branches: [Branch; 2],
}

struct Ensemble<'a> {
    cuts: &'a Matrix,
    nodes: &'a Matrix,
    tests: Vec<Test>,
    /// The sets of the tests of membership in their order, each followed by NaN.
    members: Vec<f64>,
    leaves: Vec<f64>,
}

/// The sum of the trees that start at these nodes, for the values `x`.
pub fn ensemble(builder: &mut Builder, x: &Name, [cuts, starts, nodes]: [&Matrix; 3], steps: u32) -> Result<Name> {
    let mut all = Ensemble { cuts, nodes, tests: Vec::new(), members: Vec::new(), leaves: Vec::new() };
    let mut roots = Vec::new();
    for tree in 0..starts.shape().cols {
        roots.push(all.tests.len() as i64);
        let root = all.add(starts.get(0, tree) as usize, steps)?;
        // A tree must have a test, even if both its branches end in one leaf.
        if root.is_leaf {
            all.tests.push(Test {
                column: 0,
                mode: BELOW,
                threshold: 0.0,
                holds_if_missing: true,
                branches: [root; 2],
            });
        }
    }
    let each = |field: &dyn Fn(&Test) -> i64| Setting::Integers(all.tests.iter().map(field).collect());
    let settings = [
        ("n_targets", Setting::Integer(1)),
        ("tree_roots", Setting::Integers(roots)),
        ("nodes_featureids", each(&|test| test.column as i64)),
        ("nodes_modes", Setting::Bytes(all.tests.iter().map(|test| test.mode).collect())),
        ("nodes_splits", Setting::Doubles(all.tests.iter().map(|test| test.threshold).collect())),
        ("nodes_missing_value_tracks_true", each(&|test| test.holds_if_missing.into())),
        ("nodes_truenodeids", each(&|test| test.branches[0].position)),
        ("nodes_trueleafs", each(&|test| test.branches[0].is_leaf.into())),
        ("nodes_falsenodeids", each(&|test| test.branches[1].position)),
        ("nodes_falseleafs", each(&|test| test.branches[1].is_leaf.into())),
        ("membership_values", Setting::Doubles(all.members)),
        ("leaf_targetids", Setting::Integers(vec![0; all.leaves.len()])),
        ("leaf_weights", Setting::Doubles(all.leaves)),
    ];
    Ok(builder.op_with("TreeEnsemble", &[x], settings))
}

impl Ensemble<'_> {
    /// Adds a node and so many levels below it.
    fn add(&mut self, node: usize, steps: u32) -> Result<Branch> {
        let (nodes, cuts) = (self.nodes, self.cuts);
        let is_tree = self.leaves.len() < nodes.shape().rows;
        ensure!(is_tree && node < nodes.shape().rows, "the nodes are not those of trees");
        let (feature, left) = (nodes.get(node, 0) as usize, nodes.get(node, 1) as usize);
        if left == 0 || steps == 0 {
            self.leaves.push(nodes.get(node, 2));
            return Ok(Branch { position: self.leaves.len() as i64 - 1, is_leaf: true });
        }
        ensure!(feature < cuts.shape().rows, "a tree asks for a feature that has no cuts");
        let goes_right = |bin: usize| nodes.get(node, 3 + bin / 32) as u64 >> (bin % 32) & 1 == 1;
        let own = Vec::from_iter((1..=MAX_CUTS).map(|field| cuts.get(feature, field)).take_while(|cut| !cut.is_nan()));
        let (last, first_side) = (own.len() + 1, goes_right(1));
        let changes = Vec::from_iter((1..last).filter(|&bin| goes_right(bin) != goes_right(bin + 1)));
        let (mode, threshold, side) = match changes[..] {
            [] => (AT_MOST, f64::INFINITY, first_side),
            [bin] => (BELOW, own[bin - 1], first_side),
            // Only categories are parted in more places. The last bin has no end, so the set is that of the other side.
            _ => {
                let (side, codes) = (!goes_right(last), (1..=own[last - 2].min(MAX_CODE) as u32).map(f64::from));
                self.members
                    .extend(codes.filter(|&code| goes_right(1 + own.partition_point(|&cut| cut <= code)) == side));
                self.members.push(f64::NAN);
                (AMONG, 0.0, side)
            }
        };
        let own = Branch { position: self.tests.len() as i64, is_leaf: false };
        let (column, holds_if_missing) = (cuts.get(feature, 0) as usize, goes_right(0) == side);
        self.tests.push(Test { column, mode, threshold, holds_if_missing, branches: [own; 2] });
        let child = |is_right: bool| node.saturating_add(left).saturating_add(is_right.into());
        self.tests[own.position as usize].branches =
            [self.add(child(side), steps - 1)?, self.add(child(!side), steps - 1)?];
        Ok(own)
    }
}
