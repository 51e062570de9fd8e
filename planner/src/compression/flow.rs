//! What the analysis knows of a value, and what each kind of op does to that.

use std::collections::BTreeSet;

use fedra_dml::builtins::Class;
use fedra_dml::{Builtin, Span};

/// All that a value may be, over the paths that lead to it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flow {
    pub extent: Extent,
    pub descents: BTreeSet<Descent>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Extent {
    #[default]
    Scalar,
    OneRow,
    Any,
}

/// The value is compressed if this read is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Descent {
    pub read: Span,
    /// The op that last arranged its codes. Matrices that share it can be combined on their dictionaries.
    pub coded_at: Span,
    pub is_transposed: bool,
}

/// The kinds of op, as `fedra_common::data::compressed` tells them apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Read,
    /// Looks at the shape alone, and gives a scalar.
    Measure,
    /// Hands its arguments on, as lists do.
    Carry,
    Transpose,
    Slice,
    CellWise,
    BindColumns,
    BindRows,
    Total,
    ColumnTotals,
    RowTotals,
    /// Gives a plain matrix: a product, or a single row or column.
    Extract,
    Unsupported,
}

impl Role {
    pub fn of(builtin: Builtin, arguments: &[Flow]) -> Self {
        match builtin.class() {
            Class::Source => Self::Read,
            Class::RowCount | Class::ColumnCount | Class::CellCount => Self::Measure,
            Class::Container => Self::Carry,
            Class::Transpose => Self::Transpose,
            Class::BindColumns => Self::BindColumns,
            Class::BindRows => Self::BindRows,
            Class::Extreme | Class::WeightedTotal if arguments.len() == 1 => Self::Total,
            Class::Total | Class::Cell => Self::Total,
            Class::ColumnTotals => Self::ColumnTotals,
            Class::RowTotals => Self::RowTotals,
            Class::Map | Class::Zip | Class::Extreme => Self::CellWise,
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

    /// Whether the op runs on the compressed form of the argument that has this descent.
    pub fn supports(self, descent: &Descent, holder: &Flow, arguments: &[Flow]) -> bool {
        match self {
            Self::Read | Self::Measure | Self::Carry | Self::Transpose | Self::Slice | Self::Total | Self::Extract => {
                true
            }
            Self::BindColumns | Self::ColumnTotals => !descent.is_transposed,
            Self::BindRows | Self::RowTotals => descent.is_transposed,
            Self::CellWise => {
                let same_for_every_row = if descent.is_transposed { Extent::Scalar } else { Extent::OneRow };
                arguments.iter().all(|other| other.descents == holder.descents || other.extent <= same_for_every_row)
            }
            Self::Unsupported => false,
        }
    }

    /// Whether a loop around it reads the cells again and again.
    pub fn is_a_use(self) -> bool {
        !matches!(self, Self::Read | Self::Measure | Self::Carry | Self::Transpose)
    }

    pub fn result(self, arguments: &[Flow], at: Span) -> Flow {
        let mut all = Flow::default();
        arguments.iter().for_each(|argument| all.absorb(argument));
        let matrix = |descend: &dyn Fn(&Descent) -> Descent| Flow {
            extent: Extent::Any,
            descents: all.descents.iter().map(descend).collect(),
        };
        match self {
            Self::Read => Flow {
                extent: Extent::Any,
                descents: [Descent { read: at, coded_at: at, is_transposed: false }].into(),
            },
            Self::Carry | Self::CellWise => all,
            Self::Transpose => matrix(&|&descent| Descent { is_transposed: !descent.is_transposed, ..descent }),
            Self::Slice | Self::BindColumns | Self::BindRows => matrix(&|&descent| Descent { coded_at: at, ..descent }),
            Self::Measure | Self::Total => Flow::default(),
            Self::ColumnTotals => Flow::plain(Extent::OneRow),
            Self::RowTotals | Self::Extract | Self::Unsupported => Flow::plain(Extent::Any),
        }
    }
}

impl Flow {
    pub fn plain(extent: Extent) -> Self {
        Self { extent, descents: BTreeSet::new() }
    }

    /// Widens this to what either may be.
    pub fn absorb(&mut self, other: &Self) {
        self.extent = self.extent.max(other.extent);
        self.descents.extend(&other.descents);
    }
}
