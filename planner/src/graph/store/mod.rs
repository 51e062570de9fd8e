//! What changes as a job runs, in one store for each kind of state. All are keyed by [`NodeKey`](crate::node::NodeKey).

mod annotations;
mod cells;
mod copies;
mod handle;
mod nodes;

pub(super) use self::annotations::Annotations;
pub(super) use self::cells::LocalCells;
pub(super) use self::copies::RemoteCopies;
pub use self::handle::Handle;
pub(super) use self::nodes::Nodes;

/// A side table that maps nodes to values.
pub(super) type ByNode<T> = slotmap::SecondaryMap<crate::node::NodeKey, T>;
