//! Asks every site of a federation what it is and what it has. No value leaves a site.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fedra_common::protocol::udf::{Open, Opened, Request, Source};
use fedra_common::{Error, ErrorKind, Result};
use fedra_identity::Peer;
use futures_util::future::join_all;

use super::lineage::ByteBudget;
use super::link::{Connection, Link};
use super::reactor::Reactor;
use super::stream::{malformed_reply, unavailable};
use super::study::Study;
use super::{Federation, JobIdentity, Member, local_user};

/// How many round trips are timed. The shortest counts.
const ROUND_TRIPS: usize = 3;

const MAX_DATA_SETS: usize = 10_000;

/// What one site says of itself and its data sets.
pub struct Survey {
    pub round_trip: Duration,
    pub version: String,
    /// The site's certified identity. None in plain text.
    pub peer: Option<Peer>,
    pub data_sets: BTreeMap<String, Result<Opened>>,
}

impl Federation {
    /// Surveys all sites at once, and gives the results by name. One that fails does not hold up the others.
    pub(super) fn survey(&self) -> Result<BTreeMap<&str, Result<Survey>>> {
        let (id, analyst) = (format!("sites-{:08x}", rand::random::<u32>()), local_user());
        let job = JobIdentity { id: &id, analyst: &analyst };
        let visits = self.members.iter().map(|(name, member)| self.survey_site(job, name, member, |_| true));
        let surveys = Reactor::start()?.block_on(join_all(visits));
        Ok(self.members.keys().map(String::as_str).zip(surveys).collect())
    }

    /// Surveys one site, and opens only the data sets that are wanted.
    pub(super) async fn survey_site(
        &self,
        job: JobIdentity<'_>,
        name: &str,
        member: &Member,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Survey> {
        let study: Arc<Study> = Arc::default();
        let (hello, budget) = (job.hello(name, &study), ByteBudget::new(self.timeouts.lineage_bytes()));
        let Connection::Session(mut link) = Link::connect(self, member, hello, study, budget).await? else {
            return Err(malformed_reply(Error::invalid("it asks for a script, and none was named")));
        };
        let mut round_trip = link.handshake_time();
        for _ in 0..ROUND_TRIPS {
            round_trip = round_trip.min(link.exchange(Request::default(), &|_| ()).await?.elapsed);
        }
        let (names, mut data_sets) = (std::mem::take(&mut link.welcome.data_sets), BTreeMap::new());
        if names.len() > MAX_DATA_SETS {
            return Err(unavailable(format!("it has more than the {MAX_DATA_SETS} data sets that can be listed")));
        }
        for name in names.into_iter().filter(|name| is_wanted(name)) {
            let opened = match open(&mut link, &name, false).await? {
                // A frame takes three times the memory, so it is only for a file with text in it.
                Err(error) if error.kind == ErrorKind::Invalid => open(&mut link, &name, true).await?,
                opened => opened,
            };
            data_sets.insert(name, opened);
        }
        let (version, peer) = (link.welcome.software_version.clone(), link.peer().cloned());
        link.close().await;
        Ok(Survey { round_trip, version, peer, data_sets })
    }
}

/// Opens a data set, and frees the one that was opened before. The outer error ends the session, and the inner one
/// concerns this data set alone.
async fn open(link: &mut Link<'_>, name: &str, as_frame: bool) -> Result<Result<Opened>> {
    let source = Source::DataSet { name: name.into(), columns: Vec::new() };
    let opens = vec![Open { id: 1, source, texts: as_frame.then_some([2, 3]), mode: Default::default() }];
    let exchange = link.exchange(Request { free: vec![1, 2, 3], opens, ..Request::default() }, &|_| ()).await?;
    Ok(exchange.reply.and_then(|reply| match reply.faults.into_iter().next() {
        Some((_, fault)) => Err(fault),
        None => reply.opened.into_iter().next().ok_or_else(|| malformed_reply(Error::invalid("a file was not opened"))),
    }))
}
