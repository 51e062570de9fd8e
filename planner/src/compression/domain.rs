//! The abstract domain of the analysis: what it knows of a value, and what each class of op does to that.

use std::collections::BTreeSet;

use fedra_dml::builtins::Class;
use fedra_dml::{Builtin, Span};

/// All that a value may be, over the paths that lead to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct AbstractValue {
    pub extent: Extent,
    pub derivations: BTreeSet<Derivation>,
}

/// An upper bound on a value's shape.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Extent {
    #[default]
    Scalar,
    OneRow,
    Any,
}

/// A way in which a value derives from a read, so that it is compressed if that read is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Derivation {
    pub read: Span,
    /// The op that last arranged the value's codes. Matrices that share it can be combined on their dictionaries.
    pub coded_at: Span,
    pub is_transposed: bool,
}

/// The classes of op, as `fedra_common::data::compressed` tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpClass {
    Read,
    /// Looks at the shape alone, and gives a scalar.
    ShapeOnly,
    /// Hands its arguments on, as lists do.
    PassThrough,
    Transpose,
    Slice,
    ElementWise,
    BindColumns,
    BindRows,
    FullAggregate,
    ColumnAggregate,
    RowAggregate,
    /// Gives a plain matrix: a product, or a single row or column.
    Extract,
    Unsupported,
}

impl OpClass {
    pub fn of(builtin: Builtin, arguments: &[AbstractValue]) -> Self {
        match builtin.class() {
            Class::Source => Self::Read,
            Class::RowCount | Class::ColumnCount | Class::CellCount => Self::ShapeOnly,
            Class::Container => Self::PassThrough,
            Class::Transpose => Self::Transpose,
            Class::BindColumns => Self::BindColumns,
            Class::BindRows => Self::BindRows,
            Class::Extreme | Class::WeightedTotal if arguments.len() == 1 => Self::FullAggregate,
            Class::Total | Class::Cell => Self::FullAggregate,
            Class::ColumnTotals => Self::ColumnAggregate,
            Class::RowTotals => Self::RowAggregate,
            Class::Map | Class::Zip | Class::Extreme => Self::ElementWise,
            Class::WeightedTotal
            | Class::Number
            | Class::NumberPerRow
            | Class::NumberPerColumn
            | Class::Effect
            | Class::Generate
            | Class::Sequence
            | Class::Text
            | Class::Other => Self::Unsupported,
        }
    }

    /// Whether the op runs on the compressed form of the argument that has this derivation.
    pub fn supports(self, derivation: &Derivation, argument: &AbstractValue, arguments: &[AbstractValue]) -> bool {
        match self {
            Self::Read
            | Self::ShapeOnly
            | Self::PassThrough
            | Self::Transpose
            | Self::Slice
            | Self::FullAggregate
            | Self::Extract => true,
            Self::BindColumns | Self::ColumnAggregate => !derivation.is_transposed,
            Self::BindRows | Self::RowAggregate => derivation.is_transposed,
            Self::ElementWise => {
                let same_for_every_row = if derivation.is_transposed { Extent::Scalar } else { Extent::OneRow };
                arguments
                    .iter()
                    .all(|other| other.derivations == argument.derivations || other.extent <= same_for_every_row)
            }
            Self::Unsupported => false,
        }
    }

    /// Whether a loop around the op reads the cells again and again.
    pub fn reads_cells(self) -> bool {
        !matches!(self, Self::Read | Self::ShapeOnly | Self::PassThrough | Self::Transpose)
    }

    /// The transfer function: the result of the op at `at`.
    pub fn result(self, arguments: &[AbstractValue], at: Span) -> AbstractValue {
        let mut all = AbstractValue::default();
        for argument in arguments {
            all.join(argument);
        }
        let matrix = |derive: &dyn Fn(&Derivation) -> Derivation| AbstractValue {
            extent: Extent::Any,
            derivations: all.derivations.iter().map(derive).collect(),
        };
        match self {
            Self::Read => AbstractValue {
                extent: Extent::Any,
                derivations: [Derivation { read: at, coded_at: at, is_transposed: false }].into(),
            },
            Self::PassThrough | Self::ElementWise => all,
            Self::Transpose => {
                matrix(&|&derivation| Derivation { is_transposed: !derivation.is_transposed, ..derivation })
            }
            Self::Slice | Self::BindColumns | Self::BindRows => {
                matrix(&|&derivation| Derivation { coded_at: at, ..derivation })
            }
            Self::ShapeOnly | Self::FullAggregate => AbstractValue::default(),
            Self::ColumnAggregate => AbstractValue::plain(Extent::OneRow),
            Self::RowAggregate | Self::Extract | Self::Unsupported => AbstractValue::plain(Extent::Any),
        }
    }
}

impl AbstractValue {
    /// A value that is never compressed.
    pub fn plain(extent: Extent) -> Self {
        Self { extent, derivations: BTreeSet::new() }
    }

    /// Widens this value to the least one that covers both.
    pub fn join(&mut self, other: &Self) {
        self.extent = self.extent.max(other.extent);
        self.derivations.extend(&other.derivations);
    }
}
