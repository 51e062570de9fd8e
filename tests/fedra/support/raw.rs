//! A client that speaks gRPC straight to a plain-text worker, with no planner in between.

use std::sync::LazyLock;
use std::time::Duration;

use fedra_common::exec::{Output, Partial};
use fedra_common::op::Op;
use fedra_common::protocol::udf::{Open, Reply, Request, Source, Step, ValueId};
use fedra_common::protocol::wire;
use fedra_common::{Matrix, Result};
use fedra_proto::site_client::SiteClient;
use fedra_proto::{FromSite, Hello, MAX_MESSAGE_BYTES, PROTOCOL_VERSION, ToSite, Welcome, from_site, to_site};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming};

/// How long a worker may be silent before the test takes it to hang.
const TIMEOUT: Duration = Duration::from_secs(120);

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap());

/// One stream. Dropping it breaks the stream, with no Close.
pub struct Raw {
    outbox: mpsc::UnboundedSender<ToSite>,
    inbox: Streaming<FromSite>,
    /// The number of the last request.
    pub number: u64,
}

impl Raw {
    /// A stream on which nothing has been said.
    pub fn dial(address: &str) -> Self {
        let (outbox, unsent) = mpsc::unbounded_channel();
        let inbox = RUNTIME.block_on(async {
            let client = SiteClient::connect(format!("http://{address}")).await.unwrap();
            let mut client = client.max_decoding_message_size(MAX_MESSAGE_BYTES);
            client.session(UnboundedReceiverStream::new(unsent)).await.unwrap().into_inner()
        });
        Self { outbox, inbox, number: 0 }
    }

    /// A stream with a new session.
    #[track_caller]
    pub fn connect(address: &str) -> Self {
        let mut raw = Self::dial(address);
        raw.greet(Self::hello()).unwrap();
        raw
    }

    pub fn hello() -> Hello {
        Hello { protocol_version: PROTOCOL_VERSION, job: "raw".into(), analyst: "tester".into(), ..Hello::default() }
    }

    pub fn greet(&mut self, hello: Hello) -> Result<Welcome, Status> {
        self.send(to_site::Message::Hello(hello));
        let Some(from_site::Message::Welcome(welcome)) = self.receive()? else { panic!("no Welcome after Hello") };
        self.number = welcome.acknowledged;
        Ok(welcome)
    }

    /// Sends a message. If the stream has ended, [`receive`](Self::receive) tells why.
    pub fn send(&self, message: to_site::Message) {
        drop(self.outbox.send(ToSite { message: Some(message) }));
    }

    /// The next message, or `None` if the stream ended well.
    pub fn receive(&mut self) -> Result<Option<from_site::Message>, Status> {
        let next = RUNTIME.block_on(async { tokio::time::timeout(TIMEOUT, self.inbox.message()).await });
        Ok(next.expect("the worker hangs")?.and_then(|next| next.message))
    }

    /// The next reply. The outer error ended the stream, and the inner one only the request.
    pub fn reply(&mut self) -> Result<Result<Reply>, Status> {
        let Some(from_site::Message::Reply(head)) = self.receive()? else { panic!("no Reply after a request") };
        let mut reply = wire::receive_reply(head).unwrap();
        while !reply.is_complete() {
            let Some(from_site::Message::Chunk(chunk)) = self.receive()? else { panic!("a reply is cut short") };
            reply.feed(&chunk).unwrap();
        }
        Ok(reply.finish())
    }

    /// Sends a request under the next number, and waits for its reply.
    #[track_caller]
    pub fn ask(&mut self, request: Request) -> Result<Reply> {
        self.number += 1;
        for message in wire::send_request(self.number, request).unwrap() {
            self.send(message.message.unwrap());
        }
        self.reply().unwrap()
    }

    /// Ends the session, and waits until the worker has.
    #[track_caller]
    pub fn close(mut self) {
        self.send(to_site::Message::Close(fedra_proto::Close {}));
        assert!(self.receive().unwrap().is_none());
    }

    /// The value, or the reason that the site gives for keeping it.
    #[track_caller]
    pub fn fetch(&mut self, udf: &Udf, id: ValueId) -> Result<Matrix> {
        let Reply { mut values, faults, .. } = self.ask(Request { fetch: vec![id], ..udf.request.clone() })?;
        values.pop().map(|(_, value)| numbers(&value)).ok_or_else(|| faults.into_iter().next().expect("a fault").1)
    }
}

/// Every number that a value of a reply holds. Distinct values make one row, and their counts a second.
pub fn numbers(value: &Output) -> Matrix {
    match value {
        Output::Matrix(matrix) => matrix.clone(),
        Output::Partial(Partial::Distinct(distinct)) => {
            let counts = distinct.counts().iter().map(|&count| count as f64);
            let cells = Vec::from_iter(distinct.values().iter().copied().chain(counts));
            Matrix::from_cells(fedra_common::Shape::new(2, distinct.values().len()), &cells).unwrap()
        }
        Output::Partial(partial) => partial.cells().unwrap().clone(),
    }
}

/// Builds a request. Its values get the ids 1, 2, 3 and so on.
#[derive(Clone, Default)]
pub struct Udf {
    pub request: Request,
    last_id: ValueId,
}

impl Udf {
    /// All columns of a data set.
    pub fn open(&mut self, name: &str) -> ValueId {
        let (id, source) = (self.next_id(), Source::DataSet { name: name.into(), columns: Vec::new() });
        self.request.opens.push(Open {
            id,
            source,
            texts: None,
            mode: Default::default(),
            text_columns: Vec::new(),
            min_features: 0,
        });
        id
    }

    pub fn operand(&mut self, matrix: Matrix) -> ValueId {
        let id = self.next_id();
        self.request.operands.push((id, matrix));
        id
    }

    pub fn step(&mut self, op: Op, inputs: &[ValueId]) -> ValueId {
        let id = self.next_id();
        self.request.steps.push(Step { id, op, inputs: inputs.to_vec() });
        id
    }

    fn next_id(&mut self) -> ValueId {
        self.last_id += 1;
        self.last_id
    }
}
