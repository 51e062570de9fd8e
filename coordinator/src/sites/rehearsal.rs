//! A federation with no network, in which one worker in this process plays every site. A steward rehearses a script so.

use std::collections::BTreeMap;

use fedra_common::{Error, Result};
use fedra_proto::{self as proto, ToSite};
use tokio::io::DuplexStream;
use tokio::sync::mpsc;

use super::dial::over_pipe;
use super::stream::{Break, Inbox, unavailable};
use super::{Federation, Member, Security};
use crate::exec::Tile;

#[derive(Clone)]
pub struct Rehearsal {
    /// The name under which the site plays itself.
    site: String,
    /// Takes the worker's end of each connection.
    pipes: mpsc::UnboundedSender<DuplexStream>,
}

impl Rehearsal {
    /// `site` is at `address` for the script. The worker plays the `stand_ins` too.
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

    pub(super) async fn call(&self, member: &Member, outgoing: mpsc::Receiver<ToSite>) -> Result<Inbox, Break> {
        let (ours, theirs) = tokio::io::duplex(proto::CHUNK_BYTES);
        self.pipes.send(theirs).map_err(|_| Break::Final(unavailable("the rehearsal's worker has stopped")))?;
        over_pipe(member, ours, outgoing).await
    }

    /// Ranges of rows in which a copy of this site's file takes the place of each other site's.
    pub(crate) fn stand_in_for(&self, federation: &Federation, mut tiles: Vec<Tile>) -> Result<Vec<Tile>> {
        let is_own =
            |tile: &Tile| tile.place().and_then(|(site, _)| federation.find(site)).is_ok_and(|it| it.0 == self.site);
        if tiles.iter().all(is_own) {
            return Ok(tiles);
        }
        let own = tiles.iter().find(|tile| is_own(tile)).cloned();
        let Some(own) = own.filter(|own| tiles.iter().all(|tile| tile.cols == own.cols)) else {
            return Err(Error::invalid("this needs columns that only other sites have"));
        };
        tiles.sort_by_key(|tile| tile.rows.start);
        let mut end = 0;
        for tile in &mut tiles {
            let rows = if is_own(tile) { tile.rows.len() } else { own.rows.len() };
            if !is_own(tile) {
                tile.address = format!("{}/{}", tile.place()?.0, own.place()?.1);
            }
            (tile.rows, end) = (end..end + rows, end + rows);
        }
        Ok(tiles)
    }
}
