//! What a certificate says of its holder.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::str::FromStr;

use fedra_common::Result;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use tokio_rustls::rustls::pki_types::CertificateDer;
use x509_parser::prelude::{GeneralName, X509Name};

use crate::{pem, usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Site,
    Coordinator,
    Analyst,
}

impl Role {
    const ALL: [Self; 3] = [Self::Site, Self::Coordinator, Self::Analyst];

    /// The organisational unit that states the role in a certificate's subject.
    pub(crate) fn unit(self) -> String {
        format!("fedra-{self}")
    }
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Site => "site",
            Self::Coordinator => "coordinator",
            Self::Analyst => "analyst",
        })
    }
}

impl FromStr for Role {
    type Err = &'static str;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|role| role.to_string() == word).ok_or("the roles are site, coordinator and analyst")
    }
}

/// The other end of a connection, as the federation's authority vouches for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub name: String,
    pub role: Role,
    pub expires: OffsetDateTime,
    /// Its certificate's issuer and serial number, for [`crate::Credentials::has_revoked`].
    pub certificate: Vec<u8>,
}

impl Peer {
    /// A member stays the same when its certificate is renewed.
    pub fn member(&self) -> (Role, &str) {
        (self.role, &self.name)
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {:?}", self.role, self.name)
    }
}

/// A certificate's claims, which nobody has checked yet.
#[derive(Clone, Debug)]
pub struct Certificate {
    /// The common name, or else the first host.
    pub name: String,
    /// None unless it states exactly one.
    pub role: Option<Role>,
    pub hosts: Vec<String>,
    pub issuer: String,
    pub starts: OffsetDateTime,
    pub expires: OffsetDateTime,
    pub is_authority: bool,
    pub(crate) serial: Vec<u8>,
    /// The issuer and the serial number, which is how a revocation list names it.
    pub(crate) id: Vec<u8>,
    /// These two in DER.
    pub(crate) subject: Vec<u8>,
    pub(crate) public_key: Vec<u8>,
}

impl Certificate {
    /// All that a PEM file holds.
    pub fn read(path: &Path) -> Result<Vec<Self>> {
        let parsed: Result<_> = pem::certificates(path)?.iter().map(Self::parse).collect();
        parsed.map_err(|error| error.within(path.display()))
    }

    pub(crate) fn parse(der: &CertificateDer) -> Result<Self> {
        let (_, x509) = x509_parser::parse_x509_certificate(der)
            .map_err(|cause| usage(format!("the certificate is malformed: {cause}")))?;
        let alternatives = x509.subject_alternative_name().ok().flatten();
        let hosts: Vec<String> = alternatives.iter().flat_map(|it| &it.value.general_names).filter_map(host).collect();
        let states = |role: &Role| {
            x509.subject().iter_organizational_unit().any(|unit| unit.as_str().is_ok_and(|unit| unit == role.unit()))
        };
        let roles: Vec<Role> = Role::ALL.into_iter().filter(states).collect();
        Ok(Self {
            name: common_name(x509.subject()).or(hosts.first().cloned()).unwrap_or_default(),
            role: roles.first().copied().filter(|_| roles.len() == 1),
            hosts,
            issuer: common_name(x509.issuer()).unwrap_or_else(|| x509.issuer().to_string()),
            starts: x509.validity().not_before.to_datetime(),
            expires: x509.validity().not_after.to_datetime(),
            is_authority: x509.is_ca(),
            id: [x509.issuer().as_raw(), x509.raw_serial()].concat(),
            serial: x509.raw_serial().to_vec(),
            subject: x509.subject().as_raw().to_vec(),
            public_key: x509.public_key().raw.to_vec(),
        })
    }

    pub fn serial(&self) -> String {
        self.serial.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

fn common_name(name: &X509Name) -> Option<String> {
    name.iter_common_name().next()?.as_str().ok().map(String::from)
}

fn host(name: &GeneralName) -> Option<String> {
    match *name {
        GeneralName::DNSName(name) => Some(name.into()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            Some(v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?.to_string())
        }
        _ => None,
    }
}

/// Such as `2027-03-01`, in UTC.
pub fn date(time: OffsetDateTime) -> String {
    time.date().to_string()
}
