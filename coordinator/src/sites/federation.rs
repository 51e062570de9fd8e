//! The sites that a job can name, and how to reach them.

use std::collections::BTreeMap;
use std::path::Path;

use bytesize::ByteSize;
use fedra_common::{Error, ErrorKind, Result};
use fedra_identity::{Credentials, TlsFiles};
use serde::{Deserialize, Serialize};

use super::relay::Relay;
use super::{LinkTimeouts, Rehearsal, Switchboard};

#[derive(Clone, Default)]
pub struct Federation {
    /// The sites by name, which is also the order of their rows.
    pub members: BTreeMap<String, Member>,
    pub security: Security,
    pub timeouts: LinkTimeouts,
    /// The way to the members that have no address, and dial in.
    pub switchboard: Switchboard,
    /// Whether a script can reach no address but those of the members.
    pub is_closed: bool,
    /// The rehearsal, where one worker in this process plays every site.
    pub rehearsal: Option<Rehearsal>,
    /// The way to the daemon, in the process of one of its jobs. Such a job reaches every site through the daemon.
    pub relay: Option<Relay>,
}

/// One site of a federation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// `HOST:PORT`. None for a site that dials out.
    pub address: Option<String>,
    /// The link's bandwidth in bytes a second. If not given, it is learned from transfers.
    pub bandwidth: Option<f64>,
    /// The name in the site's certificate. Without one, the certificate must cover the address's host.
    pub certified_name: Option<String>,
}

#[derive(Clone, Default)]
pub enum Security {
    /// Neither certificates nor `--insecure` were given, so nothing may be dialled.
    #[default]
    Unset,
    PlainText,
    Tls(Credentials),
}

impl Security {
    /// The error for dialling with [`Unset`](Self::Unset).
    pub fn unset() -> Error {
        usage("this run has no certificates, so it connects to nothing")
            .with_help("name them under [tls] in a `--federation` file, or for a trial in plain text add `--insecure`")
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    tls: Option<TlsFiles>,
    #[serde(default)]
    links: LinkTimeouts,
    #[serde(default)]
    sites: BTreeMap<String, Entry>,
}

/// A `[sites.NAME]` table, as it is written.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    address: Option<String>,
    bandwidth: Option<String>,
    certified_name: Option<String>,
}

impl Federation {
    /// Reads a federation file. With `insecure`, its certificates are left unread.
    pub fn read(path: &Path, insecure: bool) -> Result<Self> {
        let read = || {
            let text = fedra_disk::read_text(path).map_err(|error| usage(error.to_string()))?;
            let file: File = toml::from_str(&text).map_err(|error| usage(error.to_string().trim_end()))?;
            Self::of_tables(path, file.tls, file.links, file.sites, insecure)
        };
        read().map_err(|error: Error| error.within(path.display()))
    }

    /// Makes a federation from the tables of the file at `path`.
    pub fn of_tables(
        path: &Path,
        tls: Option<TlsFiles>,
        timeouts: LinkTimeouts,
        sites: BTreeMap<String, Entry>,
        insecure: bool,
    ) -> Result<Self> {
        let mut federation = Self { timeouts, ..Self::default() };
        federation.set_sites(sites)?;
        let security = match tls {
            _ if insecure => Security::PlainText,
            Some(files) => Security::Tls(files.load(path)?),
            None => Security::Unset,
        };
        Ok(Self { security, ..federation })
    }

    /// Replaces the members. Changes nothing if an entry is wrong.
    pub fn set_sites(&mut self, sites: BTreeMap<String, Entry>) -> Result<()> {
        let mut members = BTreeMap::new();
        for (name, entry) in sites {
            let member = entry.member(&name, &members).map_err(|error| error.within(format!("site {name:?}")))?;
            members.insert(name, member);
        }
        self.switchboard.expect(&members);
        self.members = members;
        Ok(())
    }

    /// The member with this name or address, or else a site that is known by its address alone.
    pub(crate) fn find(&self, name_or_address: &str) -> Result<(String, Member)> {
        let by_address = || self.members.iter().find(|(_, member)| member.address.as_deref() == Some(name_or_address));
        match self.members.get_key_value(name_or_address).or_else(by_address) {
            Some((name, member)) => Ok((name.clone(), member.clone())),
            None if self.is_closed => {
                let cause =
                    format!("{name_or_address:?} is no site of this federation, and a submitted job reaches no other");
                Err(Error::invalid(cause).with_help(format!("the sites are {:?}", Vec::from_iter(self.members.keys()))))
            }
            None => {
                let unlisted = Member { address: Some(name_or_address.into()), bandwidth: None, certified_name: None };
                Ok((name_or_address.into(), unlisted))
            }
        }
    }
}

impl Entry {
    fn member(self, name: &str, others: &BTreeMap<String, Member>) -> Result<Member> {
        let Self { address, bandwidth, certified_name } = self;
        if let Some(address) = address.as_ref().filter(|address| fedra_proto::endpoint(address).is_none()) {
            return Err(usage(format!("the address {address:?} is not HOST:PORT")));
        }
        let certified_name = Some(certified_name.unwrap_or_else(|| name.into()));
        let is_same =
            |other: &Member| (address.is_some() && other.address == address) || other.certified_name == certified_name;
        if let Some((other, _)) = others.iter().find(|(_, other)| is_same(other)) {
            let cause = format!("it has the same address or certified name as site {other:?}");
            return Err(usage(cause).with_help("list each site once, or its rows would count twice"));
        }
        let rate = |rate: String| {
            parse_rate(&rate).ok_or_else(|| usage(format!("{rate:?} is not a bandwidth such as \"5 MB/s\"")))
        };
        Ok(Member { address, bandwidth: bandwidth.map(rate).transpose()?, certified_name })
    }
}

fn usage(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Usage, message)
}

/// Parses a rate such as `5 MB/s`. The `B` must be a capital, since `Mb/s` would mean bits.
fn parse_rate(rate: &str) -> Option<f64> {
    let size: ByteSize = rate.strip_suffix("/s").filter(|size| size.ends_with('B'))?.parse().ok()?;
    (size.0 > 0).then_some(size.0 as f64)
}
