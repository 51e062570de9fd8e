//! The closed vocabulary of ops.
//!
//! An [`Op`] is all that a coordinator can ask a site to compute, and [`Op::properties`] is the one table of what the
//! planner, the fused pass and the release rules know of each. A [`CoordinatorOp`] never reaches a site.

mod algebra;
mod coordinator;
mod elementary;
mod elementwise;
mod keyed;
mod merge;
mod parameters;
mod probability;
mod properties;
mod quantile;
mod shape;
mod table;
mod training;
mod trees;
mod window;

pub use algebra::Algebra;
pub use coordinator::CoordinatorOp;
pub(crate) use elementary::two_sum;
pub use elementwise::{Binary, Unary};
pub(crate) use elementwise::{BinaryLoop, UnaryLoop, max, min};
pub use keyed::{Gap, Join, KeyKind, Keyed, Keys, Relationship, Side, Summary};
pub use merge::{MergeKind, Summand};
pub use parameters::{Axis, CoxForm, Generator, Number, Over, RandomDistribution, Reduction, Scan, Ties};
pub use probability::{Distribution, Probability};
pub use properties::{Aggregate, Cost, Density, ElementWise, Flow, Form, Grain, Move, Name, Properties, SingleValues};
pub(crate) use quantile::{BRACKET_FIELDS, MAX_BINS, SEARCH_FIELDS};
pub use quantile::{Bins, QuantileQuery, QuantileUpdate, SEARCH_WIDTH, SHARE_TOLERANCE};
pub use table::Op;
pub use training::{BATCHED_INPUTS, Batching, Body, Instruction, Precision, Stage, Training};
pub use trees::{
    BIN_FIELDS, BINS_PER_CELL, CUT_FIELDS, Histogram, MAX_CUTS, MAX_TREE_DEPTH, NODE_FIELDS, ONE_PERSON, Trees,
};
pub use window::{ConvOrPool, Window};
