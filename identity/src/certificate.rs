//! What a certificate says of its holder.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::str::FromStr;

use fedra_common::Result;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;
use tokio_rustls::rustls::pki_types::CertificateDer;
use x509_parser::prelude::{GeneralName, X509Certificate};

use crate::{pem, subject, usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Site,
    Coordinator,
    Analyst,
}

impl Role {
    pub(crate) const ALL: [Self; 3] = [Self::Site, Self::Coordinator, Self::Analyst];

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
    /// The member's name, which for an analyst is [`Certificate::analyst_name`]. It may be long, and two may differ
    /// only at the end.
    pub name: String,
    pub role: Role,
    pub expires: OffsetDateTime,
    /// The issuer and serial number of each certificate in its chain, for [`crate::Credentials::has_revoked`].
    pub certificate: Vec<u8>,
}

impl Peer {
    /// The issuer and serial number of its own certificate.
    pub fn certificate_id(&self) -> &[u8] {
        crate::revocations::unpack(&self.certificate).next().unwrap_or_default()
    }

    /// The role and name, which identify a member across renewals of its certificate.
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
    /// The most specific common name, or else the first host.
    pub name: String,
    /// The whole subject, such as `CN=Ada,CN=Users,DC=uni,DC=example`.
    pub subject: String,
    /// The name that an analyst goes by. Two people in an organisation may share a common name, so this is the whole
    /// subject if that holds more than the name and the role.
    pub analyst_name: String,
    /// The role in its subject. `None` unless it states exactly one.
    pub role: Option<Role>,
    pub hosts: Vec<String>,
    pub issuer: String,
    pub starts: OffsetDateTime,
    pub expires: OffsetDateTime,
    pub is_authority: bool,
    pub(crate) serial: Vec<u8>,
    /// The issuer and the serial number, which is how a revocation list names it.
    pub(crate) id: Vec<u8>,
    /// The subject in DER, as are the issuer and the key below.
    pub(crate) raw_subject: Vec<u8>,
    pub(crate) raw_issuer: Vec<u8>,
    pub(crate) public_key: Vec<u8>,
}

impl Certificate {
    /// Reads all the certificates in a file.
    pub fn read(path: &Path) -> Result<Vec<Self>> {
        let parsed: Result<_> = pem::certificates(path)?.iter().map(Self::parse).collect();
        parsed.map_err(|error| error.within(path.display()))
    }

    pub(crate) fn parse(der: &CertificateDer) -> Result<Self> {
        let x509 = decode(der)?;
        let alternatives = x509.subject_alternative_name().ok().flatten();
        let hosts: Vec<String> = alternatives.iter().flat_map(|it| &it.value.general_names).filter_map(host).collect();
        let roles = subject::roles(x509.subject());
        let (common_name, subject) = (subject::common_name(x509.subject()), subject::text(x509.subject()));
        let is_qualified = common_name.is_some() && !subject::is_only_name_and_role(x509.subject());
        let name = common_name.or(hosts.first().cloned()).unwrap_or_default();
        Ok(Self {
            // A name with `=` could pass for somebody's subject.
            analyst_name: match (is_qualified, name.contains('=')) {
                (true, _) => subject.clone(),
                (false, true) => name.replace('\\', "\\\\").replace('=', "\\="),
                (false, false) => name.clone(),
            },
            name,
            subject,
            role: roles.first().copied().filter(|_| roles.len() == 1),
            hosts,
            issuer: subject::short(x509.issuer()),
            starts: x509.validity().not_before.to_datetime(),
            expires: x509.validity().not_after.to_datetime(),
            is_authority: x509.is_ca(),
            id: [x509.issuer().as_raw(), x509.raw_serial()].concat(),
            serial: x509.raw_serial().to_vec(),
            raw_subject: x509.subject().as_raw().to_vec(),
            raw_issuer: x509.issuer().as_raw().to_vec(),
            public_key: x509.public_key().raw.to_vec(),
        })
    }

    /// Whether it names itself as its issuer.
    pub(crate) fn is_root(&self) -> bool {
        self.raw_subject == self.raw_issuer
    }

    pub fn serial(&self) -> String {
        self.serial.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

pub(crate) fn decode<'a>(der: &'a CertificateDer) -> Result<X509Certificate<'a>> {
    let parsed = x509_parser::parse_x509_certificate(der);
    parsed.map(|(_, x509)| x509).map_err(|cause| usage(format!("the certificate is malformed: {cause}")))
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

/// Formats a date as `2027-03-01`, in UTC.
pub fn date(time: OffsetDateTime) -> String {
    time.date().to_string()
}
