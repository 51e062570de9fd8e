//! Asks a site what it is and what it has. No value leaves a site.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fedra_common::protocol::dictionary::Description;
use fedra_common::protocol::udf::{Open, Opened, Reply, Request, Source};
use fedra_common::{Error, ErrorKind, Result};
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use super::lineage::ByteBudget;
use super::link::{Connection, Link};
use super::stream::{malformed_reply, unavailable};
use super::study::Study;
use super::{Federation, JobIdentity, Member};

/// How many round trips are timed. The shortest counts.
const ROUND_TRIPS: usize = 3;

const MAX_DATA_SETS: usize = 10_000;

/// The most that a site's dictionaries may take in all, since a coordinator daemon holds them in its own memory.
const MAX_DICTIONARY_BYTES: usize = 64 << 20;

/// What one site says of itself, and of each of its data sets.
pub struct Survey<T = Opened> {
    pub round_trip: Duration,
    pub version: String,
    /// None in plain text.
    pub certificate: Option<SiteCertificate>,
    pub cohort: Option<StatedCohort>,
    pub data_sets: BTreeMap<String, Result<T>>,
}

/// The cohort that a site names.
#[derive(Clone, Serialize, Deserialize)]
pub struct StatedCohort {
    /// The site's own name in it.
    pub name: String,
    /// The fingerprint of each member's key.
    pub members: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct SiteCertificate {
    pub name: String,
    #[serde(with = "time::serde::rfc3339")]
    pub expires: OffsetDateTime,
}

impl Federation {
    /// Asks one site for the dictionaries of all its data sets.
    pub(super) async fn describe_site(
        &self,
        job: JobIdentity<'_>,
        name: &str,
        member: &Member,
    ) -> Result<Survey<Description>> {
        let mut bytes = 0;
        let describe = async |link: &mut Link<'_>, name: &str| {
            let request = Request { describe: Some(name.into()), ..Request::default() };
            let exchange = link.exchange(request, &|_| ()).await?;
            bytes += exchange.bytes_received;
            if bytes > MAX_DICTIONARY_BYTES {
                return Err(unavailable(format!("its dictionaries are over {} MiB", MAX_DICTIONARY_BYTES >> 20)));
            }
            let undescribed = || unavailable("it sends no data dictionary").with_help("upgrade fedra at the site");
            Ok(faultless(exchange.reply).and_then(|reply| reply.description.ok_or_else(undescribed)))
        };
        self.visit(job, name, member, |_| true, describe).await
    }

    /// Asks one site for the shapes and names of the data sets that are wanted.
    pub(super) async fn survey_site(
        &self,
        job: JobIdentity<'_>,
        name: &str,
        member: &Member,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Survey> {
        let outline = async |link: &mut Link<'_>, name: &str| match open(link, name, false).await? {
            // A frame takes three times the memory, so it is only for a file with text in it.
            Err(error) if error.kind == ErrorKind::Invalid => open(link, name, true).await,
            opened => Ok(opened),
        };
        self.visit(job, name, member, is_wanted, outline).await
    }

    /// Calls `ask` for each wanted data set of a site. Its outer error ends the visit, and the inner one concerns that
    /// data set alone.
    async fn visit<T>(
        &self,
        job: JobIdentity<'_>,
        name: &str,
        member: &Member,
        is_wanted: impl Fn(&str) -> bool,
        mut ask: impl AsyncFnMut(&mut Link<'_>, &str) -> Result<Result<T>>,
    ) -> Result<Survey<T>> {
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
            let answer = ask(&mut link, &name).await?;
            data_sets.insert(name, answer);
        }
        let certificate = link.peer().map(|peer| SiteCertificate { name: peer.name.clone(), expires: peer.expires });
        let version = link.welcome.software_version.clone();
        let member = link.welcome.introduction.as_ref().map(fedra_masking::Member::read).transpose();
        let cohort = member.map_err(malformed_reply)?;
        let cohort = cohort.map(|it| StatedCohort { name: it.name, members: it.cohort.members().clone() });
        link.close().await;
        Ok(Survey { round_trip, version, certificate, cohort, data_sets })
    }
}

/// Opens a data set, and frees the one that was opened before.
async fn open(link: &mut Link<'_>, name: &str, as_frame: bool) -> Result<Result<Opened>> {
    let source = Source::DataSet { name: name.into(), columns: Vec::new() };
    let opens = vec![Open {
        id: 1,
        source,
        texts: as_frame.then_some([2, 3]),
        mode: Default::default(),
        text_columns: Vec::new(),
        min_features: 0,
    }];
    let exchange = link.exchange(Request { free: vec![1, 2, 3], opens, ..Request::default() }, &|_| ()).await?;
    let unopened = || malformed_reply(Error::invalid("a file was not opened"));
    Ok(faultless(exchange.reply).and_then(|reply| reply.opened.into_iter().next().ok_or_else(unopened)))
}

/// The reply, or else its first fault.
fn faultless(reply: Result<Reply>) -> Result<Reply> {
    let reply = reply?;
    match reply.faults.first() {
        Some((_, fault)) => Err(fault.clone()),
        None => Ok(reply),
    }
}
