//! Requests and replies as protocol messages. The generated types go no further in than this module.

mod dictionary;
mod keyed;
pub mod op;
mod partial;
mod payload;
mod sums;
mod training;
mod trees;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fedra_proto as proto;

use self::payload::{Header, Incoming, Outgoing, Received};
use crate::data::compressed::CompressionMode;
use crate::data::frame::TextList;
use crate::exec::{Output, Partial};
use crate::memory::Buffer;
use crate::policy::{Policy, Release};
use crate::protocol::udf::{AuditNote, Features, Medium, Open, Opened, Reply, Request, Source, Step, Store, ValueId};
use crate::{Error, ErrorKind, Result, Shape, ensure};

/// Puts a request or reply together from its first message and the chunks that follow.
pub struct Assembler<T> {
    pub number: u64,
    /// The request or reply, without its payload.
    head: Result<T>,
    payload: Incoming,
    /// The bytes of text after the matrices: those that have come, and how many have not.
    texts: Result<Buffer<u8>>,
    missing_text: u64,
    complete: Complete<T>,
}

/// A function that puts the payload into its request or reply.
type Complete<T> = fn(&mut T, Received, TextList) -> Result<()>;

impl<T> Assembler<T> {
    pub fn is_complete(&self) -> bool {
        self.payload.is_complete() && self.missing_text == 0
    }

    /// Takes in the next chunk. An error leaves the stream out of step, and so must end it.
    pub fn feed(&mut self, chunk: &[u8]) -> Result<()> {
        let (cells, text) = chunk.split_at(chunk.len().min(self.payload.missing as usize));
        ensure!(text.len() as u64 <= self.missing_text, "the payload is longer than its matrices and texts");
        self.missing_text -= text.len() as u64;
        if let Ok(texts) = &mut self.texts {
            texts.extend_from_slice(text)?;
        }
        self.payload.feed(cells)
    }

    /// The complete request or reply. An error concerns it alone, and the stream can go on.
    pub fn finish(self) -> Result<T> {
        let mut head = self.head?;
        (self.complete)(&mut head, self.payload.finish()?, TextList(Arc::new(self.texts?)))?;
        Ok(head)
    }
}

/// The messages that carry a request.
pub fn send_request(number: u64, request: Request) -> Result<impl Iterator<Item = proto::ToSite> + Send> {
    use proto::to_site::Message;
    let Request {
        free,
        opens,
        operands,
        steps,
        keep,
        fetch,
        withhold,
        withhold_alone,
        decode_strings,
        stores,
        audit_note,
        paired,
        describe,
        masking,
    } = request;
    let stores = stores.into_iter().map(proto::Store::from).collect();
    let step = |step: Step| Ok(proto::Step { id: step.id, op: Some(op::encode(&step.op)?), inputs: step.inputs });
    let steps = steps.into_iter().map(step).collect::<Result<_>>()?;
    let opens = opens.into_iter().map(|Open { id, source, texts, mode, text_columns, min_features }| {
        let (source, columns) = match source {
            Source::DataSet { name, columns } => (proto::open::Source::DataSet(name), columns),
            Source::Path(path) => (proto::open::Source::Path(path), Vec::new()),
        };
        let texts = texts.map(|[codes, checks]| proto::TextIds { codes, checks });
        let compression = match mode {
            CompressionMode::Plain => proto::Compression::Off,
            CompressionMode::IfWorthwhile => proto::Compression::IfWorthwhile,
            CompressionMode::Compressed => proto::Compression::On,
        };
        let text_columns = text_columns.into_iter().map(|position| position as u32).collect();
        let (compression, min_features) = (compression.into(), min_features as u64);
        proto::Open { id, source: Some(source), columns, texts, compression, text_columns, min_features }
    });
    let mut chunks = Outgoing::default();
    let operands = operands.into_iter().map(|(id, matrix)| chunks.push_matrix(id, matrix)).collect();
    let payload = chunks.next().unwrap_or_default();
    let head = proto::Request {
        number,
        free,
        opens: opens.collect(),
        operands,
        steps,
        keep,
        fetch,
        withhold,
        withhold_alone,
        decode_strings,
        stores,
        refusal: audit_note.refusal,
        unpooled: audit_note.unpooled,
        paired: paired.map(|[first, second]| proto::Paired { first, second }),
        describe,
        masking: Some(masking.into()),
        payload,
    };
    Ok([Message::Request(head)]
        .into_iter()
        .chain(chunks.map(Message::Chunk))
        .map(|message| proto::ToSite { message: Some(message) }))
}

/// Starts on a request from its first message. If its operands take more than `max_bytes`, it fails and nothing is
/// allocated for them.
pub fn receive_request(request: proto::Request, max_bytes: u64) -> Result<Assembler<Request>> {
    let proto::Request {
        number,
        free,
        opens,
        operands,
        steps,
        keep,
        fetch,
        withhold,
        withhold_alone,
        decode_strings,
        stores,
        describe,
        payload,
        ..
    } = request;
    let audit_note = AuditNote { refusal: request.refusal, unpooled: request.unpooled };
    let paired = request.paired.map(|names| [names.first, names.second]);
    let open = |open: proto::Open| {
        let mode = match open.compression() {
            proto::Compression::Off => CompressionMode::Plain,
            proto::Compression::IfWorthwhile => CompressionMode::IfWorthwhile,
            proto::Compression::On => CompressionMode::Compressed,
        };
        let source = match present(open.source, "source")? {
            proto::open::Source::DataSet(name) => Source::DataSet { name, columns: open.columns },
            proto::open::Source::Path(path) => Source::Path(path),
        };
        let text_columns = open.text_columns.into_iter().map(|position| position as usize).collect();
        let (texts, min_features) = (open.texts.map(|ids| [ids.codes, ids.checks]), open.min_features as usize);
        Ok(Open { id: open.id, source, texts, mode, text_columns, min_features })
    };
    let step =
        |step: proto::Step| Ok(Step { id: step.id, op: op::decode(present(step.op, "op")?)?, inputs: step.inputs });
    let head = opens.into_iter().map(open).collect::<Result<_>>().and_then(|opens| {
        let steps = steps.into_iter().map(step).collect::<Result<_>>()?;
        let stores = stores.into_iter().map(Store::try_from).collect::<Result<_>>()?;
        Ok(Request {
            free,
            opens,
            operands: Vec::new(),
            steps,
            keep,
            fetch,
            withhold,
            withhold_alone,
            decode_strings,
            stores,
            audit_note,
            paired,
            describe,
            masking: request.masking.unwrap_or_default().into(),
        })
    });
    let operands = Incoming::new(Vec::from_iter(operands.into_iter().map(Header::Matrix)), max_bytes)?;
    assembler(number, head, operands, 0, &payload, |request, operands, _| {
        for (id, operand) in operands.values {
            request.operands.push((id, operand.into_matrix()?));
        }
        Ok(())
    })
}

/// The messages that carry a reply, or the failure of a whole request.
pub fn send_reply(number: u64, reply: Result<Reply>) -> impl Iterator<Item = proto::FromSite> + Send {
    use proto::from_site::Message;
    let error = reply.as_ref().err().cloned().map(encode_error);
    let Reply {
        opened,
        values,
        texts,
        faults,
        busy,
        step_times,
        stored,
        fingerprints,
        description,
        shares,
        sealed_keys,
    } = reply.unwrap_or_default();
    let opened = opened.into_iter().map(
        |Opened {
             id,
             shape,
             density,
             compression,
             medium,
             column_names,
             column_types,
             warnings,
             features,
             policy,
             has_output,
         }| {
            proto::Opened {
                id,
                rows: shape.rows as u64,
                cols: shape.cols as u64,
                density,
                compression,
                medium: match medium {
                    Medium::Memory => proto::Medium::Memory,
                    Medium::Disk => proto::Medium::Disk,
                    Medium::Spark => proto::Medium::Spark,
                }
                .into(),
                column_names,
                column_types: column_types.iter().map(ToString::to_string).collect(),
                warnings,
                features: features.map(|it| proto::Features {
                    count: it.count as u64,
                    first_index: it.first_index.map(|index| index as u32),
                }),
                policy: Some(policy.into()),
                has_output,
            }
        },
    );
    let (text_bytes, mut chunks) = (texts.0.len() as u64, Outgoing::default());
    let (values, partials, distinct_values) = push_outputs(values, &mut chunks);
    let shares = shares.into_iter().map(|(id, share)| chunks.push_share(id, share)).collect();
    chunks.push_texts(texts);
    let head = proto::Reply {
        number,
        error,
        opened: opened.collect(),
        values,
        partials,
        distinct_values,
        faults: faults.into_iter().map(|(id, error)| proto::Fault { id, error: Some(encode_error(error)) }).collect(),
        busy_nanos: busy.as_nanos() as u64,
        step_nanos: step_times.iter().map(|time| time.as_nanos() as u64).collect(),
        payload: chunks.next().unwrap_or_default(),
        text_bytes,
        stored,
        marks: fingerprints.into_iter().map(|(id, mark)| proto::Mark { id, mark }).collect(),
        description: description.map(dictionary::encode),
        shares,
        sealed_keys: sealed_keys.into_iter().map(Into::into).collect(),
    };
    [Message::Reply(head)]
        .into_iter()
        .chain(chunks.map(Message::Chunk))
        .map(|message| proto::FromSite { message: Some(message) })
}

/// Adds a reply's values to its payload in the order of the reply's fields, and returns their headers for those fields.
fn push_outputs(
    outputs: Vec<(ValueId, Output)>,
    payload: &mut Outgoing,
) -> (Vec<proto::Value>, Vec<proto::Partial>, Vec<proto::DistinctValues>) {
    let (mut matrices, mut partials, mut distinct) = (Vec::new(), Vec::new(), Vec::new());
    for (id, output) in &outputs {
        if let Output::Matrix(matrix) = output {
            matrices.push(payload.push_matrix(*id, matrix.clone()));
        }
    }
    for (id, output) in &outputs {
        if let Output::Partial(partial) = output
            && let (Some(kind), Ok(cells)) = (partial::encode_kind(partial.kind()), partial.cells())
        {
            partials.push(proto::Partial { kind: kind.into(), cells: Some(payload.push_matrix(*id, cells.clone())) });
        }
    }
    for (id, output) in outputs {
        if let Output::Partial(Partial::Distinct(values)) = output {
            distinct.push(payload.push_distinct(id, values));
        }
    }
    (matrices, partials, distinct)
}

/// Starts on a reply from its first message.
pub fn receive_reply(reply: proto::Reply) -> Result<Assembler<Reply>> {
    let opened = reply.opened.into_iter().map(|opened| {
        let medium = match opened.medium() {
            proto::Medium::Memory => Medium::Memory,
            proto::Medium::Disk => Medium::Disk,
            proto::Medium::Spark => Medium::Spark,
        };
        let proto::Opened {
            medium: _,
            id,
            rows,
            cols,
            density,
            compression,
            column_names,
            column_types,
            warnings,
            features,
            policy,
            has_output,
        } = opened;
        let column_types = column_types.iter().map(|name| name.parse()).collect::<Result<_>>()?;
        let density = if density > 0.0 { density.min(1.0) } else { 1.0 };
        Ok(Opened {
            id,
            shape: shape(rows, cols)?,
            density,
            compression,
            medium,
            column_names,
            column_types,
            warnings,
            features: features.map(|it| Features {
                count: it.count as usize,
                first_index: it.first_index.map(|index| index as usize),
            }),
            policy: policy.unwrap_or_default().into(),
            has_output,
        })
    });
    let faults = reply.faults.into_iter().map(|fault| (fault.id, decode_error(fault.error.unwrap_or_default())));
    let head = match reply.error {
        Some(error) => Err(decode_error(error)),
        None => Ok(Reply {
            opened: opened.collect::<Result<_>>()?,
            values: Vec::new(),
            texts: TextList::default(),
            faults: faults.collect(),
            busy: Duration::from_nanos(reply.busy_nanos),
            step_times: reply.step_nanos.into_iter().map(Duration::from_nanos).collect(),
            stored: reply.stored,
            fingerprints: reply.marks.into_iter().map(|proto::Mark { id, mark }| (id, mark)).collect(),
            description: reply.description.map(dictionary::decode).transpose()?,
            shares: Vec::new(),
            sealed_keys: reply.sealed_keys.into_iter().map(Into::into).collect(),
        }),
    };
    let mut headers = Vec::from_iter(reply.values.into_iter().map(Header::Matrix));
    for proto::Partial { kind, cells } in reply.partials {
        headers.push(Header::Partial(present(partial::decode_kind(kind), "kind")?, present(cells, "cells")?));
    }
    headers.extend(reply.distinct_values.into_iter().map(Header::Distinct));
    headers.extend(reply.shares.into_iter().map(Header::Share));
    let values = Incoming::new(headers, u64::MAX)?;
    assembler(reply.number, head, values, reply.text_bytes, &reply.payload, |reply, received, texts| {
        (reply.values, reply.shares, reply.texts) = (received.values, received.shares, texts);
        Ok(())
    })
}

fn assembler<T>(
    number: u64,
    head: Result<T>,
    payload: Incoming,
    text_bytes: u64,
    first_chunk: &Bytes,
    complete: Complete<T>,
) -> Result<Assembler<T>> {
    let texts = Buffer::with_capacity(text_bytes as usize);
    let mut assembler = Assembler { number, head, payload, texts, missing_text: text_bytes, complete };
    assembler.feed(first_chunk)?;
    Ok(assembler)
}

/// An error as it is sent, without its private part.
fn encode_error(error: Error) -> proto::Error {
    use proto::error::Kind;
    let kind = match error.kind {
        ErrorKind::Invalid => Kind::Invalid,
        ErrorKind::TooLarge => Kind::TooLarge,
        ErrorKind::Refused => Kind::Refused,
        ErrorKind::Usage | ErrorKind::Unavailable => Kind::Unavailable,
    };
    proto::Error { kind: kind.into(), message: error.message, help: error.help }
}

fn decode_error(error: proto::Error) -> Error {
    use proto::error::Kind;
    let kind = match error.kind() {
        Kind::Invalid => ErrorKind::Invalid,
        Kind::TooLarge => ErrorKind::TooLarge,
        Kind::Refused => ErrorKind::Refused,
        Kind::Unavailable => ErrorKind::Unavailable,
    };
    Error { help: error.help, ..Error::new(kind, error.message) }
}

impl From<Release> for proto::Release {
    fn from(release: Release) -> Self {
        match release {
            Release::Rows => Self::Rows,
            Release::Aggregates => Self::Aggregates,
        }
    }
}

impl From<proto::Release> for Release {
    fn from(release: proto::Release) -> Self {
        match release {
            proto::Release::Rows => Self::Rows,
            proto::Release::Aggregates => Self::Aggregates,
        }
    }
}

impl From<Policy> for proto::Policy {
    fn from(Policy { release, min_rows, single_values, model_updates }: Policy) -> Self {
        Self { release: proto::Release::from(release).into(), min_rows, single_values, model_updates }
    }
}

impl From<proto::Policy> for Policy {
    fn from(policy: proto::Policy) -> Self {
        let proto::Policy { min_rows, single_values, model_updates, .. } = policy;
        Self { release: policy.release().into(), min_rows, single_values, model_updates }
    }
}

impl From<Store> for proto::Store {
    fn from(Store { ids, transposed, name, options, column_names }: Store) -> Self {
        Self { ids, transposed, name, options: serde_json::Value::from(options).to_string(), column_names }
    }
}

impl TryFrom<proto::Store> for Store {
    type Error = Error;

    fn try_from(proto::Store { ids, transposed, name, options, column_names }: proto::Store) -> Result<Self> {
        let options = serde_json::from_str(&options).map_err(|_| Error::invalid("`options` is not a JSON object"))?;
        Ok(Self { ids, transposed, name, options, column_names })
    }
}

fn shape(rows: u64, cols: u64) -> Result<Shape> {
    Shape::new(rows as usize, cols as usize).checked()
}

fn present<T>(field: Option<T>, name: &str) -> Result<T> {
    field.ok_or_else(|| {
        Error::invalid(format!("the field `{name}` is missing, or of a kind that this version does not know"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Matrix;
    use crate::kernel::distinct;
    use crate::op::{MergeKind, QuantileQuery, Summand};

    fn row(cells: &[f64]) -> Matrix {
        Matrix::from_cells(Shape::new(1, cells.len()), cells).unwrap()
    }

    /// The first message of a reply, which has all of a small payload.
    fn encode(values: Vec<(ValueId, Output)>) -> proto::Reply {
        match send_reply(1, Ok(Reply { values, ..Reply::default() })).next().unwrap().message {
            Some(proto::from_site::Message::Reply(reply)) => reply,
            _ => panic!("a reply starts with its head"),
        }
    }

    fn decode(reply: proto::Reply) -> Result<Vec<(ValueId, Output)>> {
        Ok(receive_reply(reply)?.finish()?.values)
    }

    #[test]
    fn each_value_of_a_reply_arrives_as_the_kind_that_was_sent() {
        use MergeKind::{Covariance, FilterGradient, Max, Mean, Min, Moments, Product, Sum, Variance};
        use Summand::{CrossProduct, Gram, Histogram, Likelihood, ModelUpdate, Table};
        let mut kinds = vec![Sum, Mean, Product, Min, Max, Variance, Moments, Covariance, FilterGradient];
        kinds.extend([CrossProduct, Gram, Table, Likelihood, ModelUpdate, Histogram].map(MergeKind::MatrixSum));
        kinds.extend(QuantileQuery::ALL.map(MergeKind::Quantiles));
        let mut sent = vec![Output::Partial(Partial::Distinct(distinct::of(&row(&[3.0, -1.0, 0.0])).unwrap()))];
        for (kind, cell) in kinds.into_iter().zip(1..) {
            sent.push(Output::Partial(Partial::from_cells(kind, row(&[f64::from(cell)])).unwrap()));
            sent.push(Output::Matrix(row(&[0.5, f64::from(cell)])));
        }
        let sent = Vec::from_iter((0..).zip(sent));
        let mut received = decode(encode(sent.clone())).unwrap();
        received.sort_by_key(|&(id, _)| id);
        assert_eq!(format!("{received:?}"), format!("{sent:?}"));
    }

    #[test]
    fn a_malformed_partial_result_is_an_error() {
        let sum = encode(vec![(1, Output::Partial(Partial::Sum(row(&[1.0]))))]);
        for (kind, cells) in [(0, sum.partials[0].cells), (99, sum.partials[0].cells), (sum.partials[0].kind, None)] {
            let error = decode(proto::Reply { partials: vec![proto::Partial { kind, cells }], ..sum.clone() });
            assert!(error.unwrap_err().message.contains("is missing"));
        }

        let distinct = |count: u64, values: &[f64], counts: &[u64]| {
            let payload = [bytemuck::cast_slice::<_, u8>(values), bytemuck::cast_slice(counts)].concat().into();
            let distinct_values = vec![proto::DistinctValues { id: 1, count }];
            decode(proto::Reply { distinct_values, payload, ..proto::Reply::default() })
        };
        assert!(distinct(2, &[1.0, 2.0], &[5, 7]).is_ok());
        assert!(distinct(2, &[2.0, 1.0], &[5, 7]).is_err());
        assert!(distinct(2, &[-0.0, 0.0], &[5, 7]).is_err());
        assert!(distinct(1, &[f64::NAN], &[5]).is_err());
        assert!(distinct(2, &[1.0, 2.0], &[5, 0]).is_err());
        assert!(distinct(u64::MAX, &[], &[]).is_err());
        assert_eq!(distinct(1 << 50, &[], &[]).unwrap_err().kind, ErrorKind::TooLarge);
    }
}
