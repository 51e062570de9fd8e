//! A UDF is data: a graph of ops, its operands, and which results to keep or return. `site.proto` documents the
//! fields.

use std::time::Duration;

use crate::data::compressed::CompressionMode;
use crate::data::frame::{ColumnType, TextList};
use crate::exec::Output;
use crate::op::Op;
use crate::policy::Policy;
use crate::protocol::dictionary::Description;
use crate::protocol::sums::{Masking, Share};
use crate::{Error, Matrix, Shape};

/// Names a value within one session.
pub type ValueId = u64;

/// The keys of a `.mtd` file, which are also the named arguments of `read` and `write`.
pub type Options = serde_json::Map<String, serde_json::Value>;

/// One UDF. Its parts apply in the order of the fields.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub free: Vec<ValueId>,
    pub opens: Vec<Open>,
    pub operands: Vec<(ValueId, Matrix)>,
    pub steps: Vec<Step>,
    pub keep: Vec<ValueId>,
    pub fetch: Vec<ValueId>,
    pub withhold: Vec<ValueId>,
    pub withhold_alone: Vec<ValueId>,
    pub decode_strings: Option<ValueId>,
    pub stores: Vec<Store>,
    pub audit_note: AuditNote,
    pub paired: Option<[String; 2]>,
    pub describe: Option<String>,
    pub masking: Masking,
}

/// What only the coordinator knows, and the site's audit log should have.
#[derive(Clone, Debug, Default)]
pub struct AuditNote {
    /// A refusal that the coordinator predicted, and gave the analyst without asking the site.
    pub refusal: Option<String>,
    /// Whether the script gets a result of this site alone.
    pub unpooled: bool,
}

/// Asks a site to write values to a file of its own.
#[derive(Clone, Debug)]
pub struct Store {
    pub ids: Vec<ValueId>,
    pub transposed: bool,
    pub name: String,
    pub options: Options,
    pub column_names: Vec<String>,
}

/// Asks a site to bind an id to a file.
#[derive(Clone, Debug)]
pub struct Open {
    pub id: ValueId,
    pub source: Source,
    /// For a frame, the ids of its codes and checks.
    pub texts: Option<[ValueId; 2]>,
    pub mode: CompressionMode,
    /// The positions of the columns that a frame is to have as text, because another site has text there.
    pub text_columns: Vec<usize>,
    /// The number of features that a LIBSVM file is to have, because another site has so many.
    pub min_features: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A named data set. If no columns are named, all of them are opened.
    DataSet { name: String, columns: Vec<String> },
    /// A file in the site's data folder.
    Path(String),
}

/// One op on values of the session or on earlier steps.
#[derive(Clone, Debug)]
pub struct Step {
    pub id: ValueId,
    pub op: Op,
    pub inputs: Vec<ValueId>,
}

impl Step {
    /// How much the step counts against a site's limit on steps. A training counts with the steps of its body.
    pub fn weight(&self) -> usize {
        1 + if let Op::Train(training) = &self.op { training.steps().count() } else { 0 }
    }
}

/// A site's answer to a [`Request`].
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub opened: Vec<Opened>,
    pub values: Vec<(ValueId, Output)>,
    pub texts: TextList,
    pub faults: Vec<(ValueId, Error)>,
    pub busy: Duration,
    pub step_times: Vec<Duration>,
    pub stored: Vec<String>,
    /// The fingerprints of opens and random steps, which `site.proto` calls marks.
    pub fingerprints: Vec<(ValueId, u64)>,
    pub description: Option<Description>,
    /// Each share, under the number of its sum.
    pub shares: Vec<(ValueId, Share)>,
    pub sealed_keys: Vec<Vec<u8>>,
}

/// What a site says of a matrix that it has opened.
#[derive(Clone, Debug)]
pub struct Opened {
    pub id: ValueId,
    pub shape: Shape,
    pub density: f64,
    pub compression: Option<f64>,
    pub medium: Medium,
    pub column_names: Vec<String>,
    pub column_types: Vec<ColumnType>,
    pub warnings: Vec<String>,
    pub features: Option<Features>,
    pub policy: Policy,
    pub has_output: bool,
}

/// Where a site holds a matrix, from the fastest to reach.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Medium {
    #[default]
    Memory,
    Disk,
    Spark,
}

/// What a LIBSVM file shows of its features.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Features {
    /// Their number, without the label.
    pub count: usize,
    /// `None` if it is not stated and the file has no index 0, so that 1 was assumed.
    pub first_index: Option<usize>,
}
