//! Carries matrices between a worker and its tasks. A parcel is a file of JSON that describes them, beside spool files
//! with their cells. Spooled rows are only named, and rows that are computed are described by their steps.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fedra_common::data::streamed::{RowSource, Segment, Spill, Spool, SpoolFile, SpoolWriter, Streamed};
use fedra_common::data::{Selection, Stored};
use fedra_common::exec::streamed::{Chain, View};
use fedra_common::memory::Buffer;
use fedra_common::op::{Instruction, Op};
use fedra_common::protocol::wire;
use fedra_common::{Dense, Error, ErrorKind, Matrix, Result, Shape, ensure};
use prost::Message;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::work::{SharedFile, new_file};
use crate::data::spool::{unreadable, unwritable};

/// Both ends must be one release, since they must cut the rows alike and run the same kernels.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Serialize, Deserialize)]
pub struct PackedSegment(PathBuf, u64, usize, Option<usize>);

/// A matrix that is in memory at both ends.
#[derive(Serialize, Deserialize)]
pub struct PackedMatrix {
    cols: usize,
    sparse_entries: Option<usize>,
    segments: Vec<PackedSegment>,
}

#[derive(Serialize, Deserialize)]
pub struct PackedChain {
    /// The positions of its inputs among the parcel's values.
    inputs: Vec<usize>,
    /// Each op in its form on the wire, with its inputs.
    steps: Vec<(Vec<u8>, Vec<usize>)>,
}

/// A matrix in any form. It refers only to values before it.
#[derive(Serialize, Deserialize)]
pub enum PackedValue {
    Plain(PackedMatrix),
    Streamed { rows: usize, cols: usize, sparse_entries: Option<usize>, source: PackedSource },
}

#[derive(Serialize, Deserialize)]
pub enum PackedSource {
    Spool(Vec<PackedSegment>),
    Chain(PackedChain),
    View { op: Vec<u8>, inputs: Vec<usize>, selection: Option<PackedMatrix> },
}

pub fn write(path: &Path, contents: &impl Serialize) -> Result<()> {
    let text = serde_json::to_vec(&(RELEASE, contents)).expect("it has only text and numbers");
    new_file(path).and_then(|mut file| file.write_all(&text)).map_err(unwritable)
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = std::fs::read(path).map_err(unreadable)?;
    match serde_json::from_slice::<(String, T)>(&text) {
        Ok((release, contents)) if release == RELEASE => Ok(contents),
        _ => Err(Error::new(ErrorKind::Unavailable, "its Spark tasks run another release of fedra (`program`)")),
    }
}

fn path_of(file: &Arc<dyn SpoolFile>) -> Option<&Path> {
    (&**file as &dyn Any).downcast_ref::<SharedFile>().map(|file| &*file.path)
}

/// Whether a process that mounts this work folder can read all that these matrices come from.
pub fn are_portable(values: &[Stored], work: &Path) -> bool {
    let (mut unvisited, mut seen) = (Vec::from_iter(values), HashSet::new());
    while let Some(value) = unvisited.pop() {
        let source: &dyn Any = match value {
            Stored::Plain(_) => continue,
            Stored::Compressed(_) => return false,
            Stored::Streamed(streamed) if !seen.insert(address_of(streamed)) => continue,
            Stored::Streamed(streamed) => &**streamed.source(),
        };
        let is_shared = |segment: &Segment| path_of(&segment.file).is_some_and(|path| path.starts_with(work));
        if let Some(chain) = source.downcast_ref::<Chain>() {
            unvisited.extend(chain.inputs());
        } else if let Some(view) = source.downcast_ref::<View>() {
            unvisited.extend(view.parts().1);
        } else if !source.downcast_ref::<Spool>().is_some_and(|spool| spool.segments().iter().all(is_shared)) {
            return false;
        }
    }
    true
}

fn address_of(streamed: &Streamed) -> *const () {
    Arc::as_ptr(streamed.source()).cast()
}

pub struct Packer {
    /// The file that takes the cells of matrices in memory.
    cells: Arc<dyn SpoolFile>,
    pub values: Vec<PackedValue>,
    /// The position among `values` of each source of rows, by its address.
    known: HashMap<*const (), usize>,
}

impl Packer {
    pub fn new(cells: Arc<dyn SpoolFile>) -> Self {
        Self { cells, values: Vec::new(), known: HashMap::new() }
    }

    pub fn segments(segments: &[Segment]) -> Vec<PackedSegment> {
        let packed = |Segment { file, offset, rows, sparse_entries }: &Segment| {
            PackedSegment(path_of(file).expect("it is portable").into(), *offset, *rows, *sparse_entries)
        };
        segments.iter().map(packed).collect()
    }

    pub fn matrix(&self, matrix: &Matrix) -> Result<PackedMatrix> {
        let mut writer = SpoolWriter::new(self.cells.clone(), matrix.shape().cols);
        writer.push(matrix.clone())?;
        let segments = Self::segments(&writer.finish()?);
        let sparse_entries = matrix.is_sparse().then(|| matrix.stored().len());
        Ok(PackedMatrix { cols: matrix.shape().cols, sparse_entries, segments })
    }

    /// Adds a [portable](are_portable) matrix, and gives its position.
    pub fn value(&mut self, value: &Stored) -> Result<usize> {
        let address = value.streamed().map(address_of);
        if let Some(&position) = address.and_then(|address| self.known.get(&address)) {
            return Ok(position);
        }
        let (Shape { rows, cols }, sparse_entries) = (value.shape(), value.sparse_entries());
        let packed = match value.streamed() {
            Some(streamed) => {
                PackedValue::Streamed { rows, cols, sparse_entries, source: self.source(&**streamed.source())? }
            }
            None => PackedValue::Plain(self.matrix(&value.whole()?)?),
        };
        self.known.extend(address.map(|address| (address, self.values.len())));
        self.values.push(packed);
        Ok(self.values.len() - 1)
    }

    fn source(&mut self, source: &dyn Any) -> Result<PackedSource> {
        if let Some(spool) = source.downcast_ref::<Spool>() {
            return Ok(PackedSource::Spool(Self::segments(spool.segments())));
        }
        if let Some(chain) = source.downcast_ref() {
            return self.chain(chain).map(PackedSource::Chain);
        }
        let (op, inputs, selection) = source.downcast_ref::<View>().expect("it is portable").parts();
        let as_column = |words: &[u64]| Dense::from_fn(Shape::new(words.len(), 1), |at, _| f64::from_bits(words[at]));
        let selection = selection.map(|it| self.matrix(&as_column(it.words())?.into())).transpose()?;
        Ok(PackedSource::View { op: encode(op)?, inputs: self.all(inputs)?, selection })
    }

    fn all(&mut self, values: &[Stored]) -> Result<Vec<usize>> {
        values.iter().map(|value| self.value(value)).collect()
    }

    pub fn chain(&mut self, chain: &Chain) -> Result<PackedChain> {
        let steps = chain.steps().iter().map(|step| Ok((encode(&step.op)?, step.inputs.clone())));
        Ok(PackedChain { inputs: self.all(chain.inputs())?, steps: steps.collect::<Result<_>>()? })
    }
}

/// Opens the file at a path that a parcel names.
type OpenFile<'a> = dyn Fn(&Path) -> Result<Arc<dyn SpoolFile>> + 'a;

pub struct Unpacker<'a> {
    open: &'a OpenFile<'a>,
    spill: &'a Spill,
    pub files: HashMap<PathBuf, Arc<dyn SpoolFile>>,
    pub values: Vec<Stored>,
}

impl<'a> Unpacker<'a> {
    pub fn new(open: &'a OpenFile<'a>, spill: &'a Spill) -> Self {
        Self { open, spill, files: HashMap::new(), values: Vec::new() }
    }

    pub fn segments(&mut self, packed: Vec<PackedSegment>) -> Result<Vec<Segment>> {
        let segment = |PackedSegment(path, offset, rows, sparse_entries)| {
            if !self.files.contains_key(&path) {
                self.files.insert(path.clone(), (self.open)(&path)?);
            }
            Ok(Segment { file: self.files[&path].clone(), offset, rows, sparse_entries })
        };
        packed.into_iter().map(segment).collect()
    }

    /// A matrix that is still in its files.
    pub fn unread(&mut self, PackedMatrix { cols, sparse_entries, segments }: PackedMatrix) -> Result<Stored> {
        Spool::new(cols, self.segments(segments)?).into_stored(sparse_entries, self.spill)
    }

    pub fn matrix(&mut self, packed: PackedMatrix) -> Result<Matrix> {
        self.unread(packed)?.whole()
    }

    /// Adds the next of a parcel's values.
    pub fn value(&mut self, packed: PackedValue) -> Result<()> {
        let value = match packed {
            PackedValue::Plain(matrix) => self.matrix(matrix)?.into(),
            PackedValue::Streamed { rows, cols, sparse_entries, source } => {
                let source = self.source(source, cols)?;
                Streamed::new(Shape::new(rows, cols), sparse_entries, source, self.spill.clone()).into()
            }
        };
        self.values.push(value);
        Ok(())
    }

    fn source(&mut self, packed: PackedSource, cols: usize) -> Result<Arc<dyn RowSource>> {
        Ok(match packed {
            PackedSource::Spool(segments) => Arc::new(Spool::new(cols, self.segments(segments)?)),
            PackedSource::Chain(chain) => Arc::new(self.chain(chain)?),
            PackedSource::View { op, inputs, selection } => {
                let words = |column: Matrix| Buffer::collect(column.stored().iter().map(|word| word.to_bits()));
                let selection = selection.map(|it| Selection::from_words(words(self.matrix(it)?)?)).transpose()?;
                Arc::new(View::from_parts(decode(&op)?, self.all(&inputs)?, selection.map(Arc::new)))
            }
        })
    }

    fn all(&self, positions: &[usize]) -> Result<Vec<Stored>> {
        ensure!(positions.iter().all(|&at| at < self.values.len()), "a value of a parcel refers to a later one");
        Ok(positions.iter().map(|&at| self.values[at].clone()).collect())
    }

    pub fn chain(&self, PackedChain { inputs, steps }: PackedChain) -> Result<Chain> {
        let steps = steps.into_iter().map(|(op, inputs)| Ok(Instruction { op: decode(&op)?, inputs }));
        Chain::new(self.all(&inputs)?, steps.collect::<Result<_>>()?)
    }
}

fn encode(op: &Op) -> Result<Vec<u8>> {
    Ok(wire::op::encode(op)?.encode_to_vec())
}

fn decode(bytes: &[u8]) -> Result<Op> {
    wire::op::decode(Message::decode(bytes).map_err(|cause| Error::invalid(format!("an op is malformed: {cause}")))?)
}
