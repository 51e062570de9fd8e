//! Requests and replies as protocol messages. The generated types go no further in than this module.

mod op;
mod payload;

use std::time::Duration;

use bytes::Bytes;
use fedra_proto as proto;

use self::payload::{Incoming, Outgoing};
use crate::disclosure::{Policy, Release};
use crate::udf::{Open, Opened, Reply, Request, Source, Step, ValueId};
use crate::{Error, ErrorKind, Matrix, Result, Shape};

/// A request or reply whose matrices may still be on their way.
pub struct Arriving<T> {
    pub number: u64,
    head: Result<T>,
    payload: Incoming,
    values: fn(&mut T) -> &mut Vec<(ValueId, Matrix)>,
}

impl<T> Arriving<T> {
    pub fn is_complete(&self) -> bool {
        self.payload.is_complete()
    }

    /// An error here leaves the stream out of step, and so must end it.
    pub fn feed(&mut self, chunk: &[u8]) -> Result<()> {
        self.payload.feed(chunk)
    }

    /// An error here concerns this message alone.
    pub fn finish(self) -> Result<T> {
        let mut head = self.head?;
        *(self.values)(&mut head) = self.payload.finish()?;
        Ok(head)
    }
}

pub fn send_request(number: u64, request: Request) -> Result<impl Iterator<Item = proto::ToSite> + Send> {
    use proto::to_site::Message;
    let Request { free, opens, operands, steps, keep, fetch, withhold } = request;
    let step = |step: Step| Ok(proto::Step { id: step.id, op: Some(op::encode(&step.op)?), inputs: step.inputs });
    let steps = steps.into_iter().map(step).collect::<Result<_>>()?;
    let opens = opens.into_iter().map(|Open { id, source }| match source {
        Source::DataSet { name, columns } => {
            proto::Open { id, source: Some(proto::open::Source::DataSet(name)), columns }
        }
        Source::Path(path) => proto::Open { id, source: Some(proto::open::Source::Path(path)), columns: Vec::new() },
    });
    let (operands, mut chunks) = Outgoing::new(operands);
    let payload = chunks.next().unwrap_or_default();
    let head = proto::Request { number, free, opens: opens.collect(), operands, steps, keep, fetch, withhold, payload };
    Ok([Message::Request(head)]
        .into_iter()
        .chain(chunks.map(Message::Chunk))
        .map(|message| proto::ToSite { message: Some(message) }))
}

pub fn receive_request(request: proto::Request) -> Result<Arriving<Request>> {
    let proto::Request { number, free, opens, operands, steps, keep, fetch, withhold, payload } = request;
    let open = |open: proto::Open| {
        let source = match present(open.source, "source")? {
            proto::open::Source::DataSet(name) => Source::DataSet { name, columns: open.columns },
            proto::open::Source::Path(path) => Source::Path(path),
        };
        Ok(Open { id: open.id, source })
    };
    let step =
        |step: proto::Step| Ok(Step { id: step.id, op: op::decode(present(step.op, "op")?)?, inputs: step.inputs });
    let head = opens.into_iter().map(open).collect::<Result<_>>().and_then(|opens| {
        let steps = steps.into_iter().map(step).collect::<Result<_>>()?;
        Ok(Request { free, opens, operands: Vec::new(), steps, keep, fetch, withhold })
    });
    arriving(number, head, &operands, &payload, |request| &mut request.operands)
}

pub fn send_reply(number: u64, reply: Result<Reply>) -> impl Iterator<Item = proto::FromSite> + Send {
    use proto::from_site::Message;
    let error = reply.as_ref().err().cloned().map(encode_error);
    let Reply { opened, values, faults, busy, step_times } = reply.unwrap_or_default();
    let opened = opened.into_iter().map(|Opened { id, shape, density, column_names, policy }| proto::Opened {
        id,
        rows: shape.rows as u64,
        cols: shape.cols as u64,
        density,
        column_names,
        policy: Some(policy.into()),
    });
    let (values, mut chunks) = Outgoing::new(values);
    let head = proto::Reply {
        number,
        error,
        opened: opened.collect(),
        values,
        faults: faults.into_iter().map(|(id, error)| proto::Fault { id, error: Some(encode_error(error)) }).collect(),
        busy_nanos: busy.as_nanos() as u64,
        step_nanos: step_times.iter().map(|time| time.as_nanos() as u64).collect(),
        payload: chunks.next().unwrap_or_default(),
    };
    [Message::Reply(head)]
        .into_iter()
        .chain(chunks.map(Message::Chunk))
        .map(|message| proto::FromSite { message: Some(message) })
}

pub fn receive_reply(reply: proto::Reply) -> Result<Arriving<Reply>> {
    let opened = reply.opened.into_iter().map(|proto::Opened { id, rows, cols, density, column_names, policy }| {
        let density = if density > 0.0 { density.min(1.0) } else { 1.0 };
        Ok(Opened { id, shape: shape(rows, cols)?, density, column_names, policy: policy.unwrap_or_default().into() })
    });
    let faults = reply.faults.into_iter().map(|fault| (fault.id, decode_error(fault.error.unwrap_or_default())));
    let head = match reply.error {
        Some(error) => Err(decode_error(error)),
        None => Ok(Reply {
            opened: opened.collect::<Result<_>>()?,
            values: Vec::new(),
            faults: faults.collect(),
            busy: Duration::from_nanos(reply.busy_nanos),
            step_times: reply.step_nanos.into_iter().map(Duration::from_nanos).collect(),
        }),
    };
    arriving(reply.number, head, &reply.values, &reply.payload, |reply| &mut reply.values)
}

fn arriving<T>(
    number: u64,
    head: Result<T>,
    headers: &[proto::Value],
    first_chunk: &Bytes,
    values: fn(&mut T) -> &mut Vec<(ValueId, Matrix)>,
) -> Result<Arriving<T>> {
    let mut arriving = Arriving { number, head, payload: Incoming::new(headers)?, values };
    arriving.feed(first_chunk)?;
    Ok(arriving)
}

/// Leaves out the error's private part.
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
    fn from(Policy { release, min_rows, single_values }: Policy) -> Self {
        Self { release: proto::Release::from(release).into(), min_rows, single_values }
    }
}

impl From<proto::Policy> for Policy {
    fn from(policy: proto::Policy) -> Self {
        Self { release: policy.release().into(), min_rows: policy.min_rows, single_values: policy.single_values }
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
