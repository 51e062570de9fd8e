//! A federation with no network, in which one worker in this process plays every site. This is how a steward previews a
//! script.

use std::collections::BTreeMap;

use fedra_common::Result;
use fedra_proto::{self as proto, ToSite};
use tokio::io::DuplexStream;
use tokio::sync::mpsc;

use super::dial::over_pipe;
use super::stream::{Inbox, StreamError, unavailable};
use super::{Federation, Member, Security};

#[derive(Clone)]
pub struct Rehearsal {
    /// The name under which the site plays itself.
    site: String,
    /// Takes the worker's end of each connection.
    pipes: mpsc::UnboundedSender<DuplexStream>,
}

impl Rehearsal {
    /// Makes a rehearsal's federation, in which `site` is at `address` for the script. The worker plays the `stand_ins`
    /// too.
    pub fn federation<'a>(
        site: &str,
        address: Option<String>,
        stand_ins: impl Iterator<Item = &'a String>,
        pipes: mpsc::UnboundedSender<DuplexStream>,
    ) -> Federation {
        let member = |address| Member { address, bandwidth: None, certified_name: None };
        let mut members: BTreeMap<_, _> = stand_ins.map(|name| (name.clone(), member(None))).collect();
        members.insert(site.into(), member(address));
        let rehearsal = Some(Self { site: site.into(), pipes });
        Federation { members, security: Security::PlainText, rehearsal, ..Federation::default() }
    }

    pub(super) async fn call(&self, member: &Member, outgoing: mpsc::Receiver<ToSite>) -> Result<Inbox, StreamError> {
        let (ours, theirs) = tokio::io::duplex(proto::CHUNK_BYTES);
        self.pipes.send(theirs).map_err(|_| StreamError::Fatal(unavailable("the rehearsal's worker has stopped")))?;
        over_pipe(member, ours, outgoing).await
    }

    /// Whether this name or address is that of the site which plays itself.
    pub(crate) fn is_real_site(&self, federation: &Federation, site: &str) -> bool {
        federation.find(site).is_ok_and(|(name, _)| name == self.site)
    }
}
