//! The sites that a job can name, and how to reach them.

use std::collections::BTreeMap;
use std::path::Path;

use bytesize::ByteSize;
use fedra_common::{Error, ErrorKind, Result};
use serde::Deserialize;
use tonic::transport::ClientTlsConfig;

#[derive(Clone, Default)]
pub struct Federation {
    /// By name, which is also the order of their rows.
    pub members: BTreeMap<String, Member>,
    pub security: Security,
}

#[derive(Clone, Debug)]
pub struct Member {
    /// `HOST:PORT`
    pub address: String,
    /// In bytes a second. If not given, it is learned from transfers.
    pub bandwidth: Option<f64>,
}

#[derive(Clone, Default)]
pub enum Security {
    /// Nothing may be dialled.
    #[default]
    Unset,
    PlainText,
    Tls(Box<ClientTlsConfig>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    sites: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    address: String,
    bandwidth: Option<String>,
}

impl Federation {
    /// The members that a federation file lists.
    pub fn read_members(path: &Path) -> Result<BTreeMap<String, Member>> {
        let read = || -> Result<_, String> {
            let text = fedra_common::format::read_text(path).map_err(|error| error.to_string())?;
            let file: File = toml::from_str(&text).map_err(|error| error.to_string())?;
            let members = file.sites.into_iter().map(|(name, Entry { address, bandwidth })| {
                let bandwidth = bandwidth.map(|rate| {
                    parse_rate(&rate).ok_or(format!("site {name}: {rate:?} is not a bandwidth such as \"5 MB/s\""))
                });
                Ok((name, Member { address, bandwidth: bandwidth.transpose()? }))
            });
            members.collect()
        };
        read().map_err(|cause| Error::new(ErrorKind::Usage, cause.trim_end()).within(path.display()))
    }

    /// The member with this name or address, or else a site that is known by its address alone.
    pub(crate) fn find(&self, name_or_address: &str) -> (String, Member) {
        let by_address = || self.members.iter().find(|(_, member)| member.address == name_or_address);
        match self.members.get_key_value(name_or_address).or_else(by_address) {
            Some((name, member)) => (name.clone(), member.clone()),
            None => (name_or_address.into(), Member { address: name_or_address.into(), bandwidth: None }),
        }
    }
}

/// The `B` must be a capital, since `Mb/s` would mean bits.
fn parse_rate(rate: &str) -> Option<f64> {
    let size: ByteSize = rate.strip_suffix("/s").filter(|size| size.ends_with('B'))?.parse().ok()?;
    (size.0 > 0).then_some(size.0 as f64)
}
