//! `fedra pki`.

use std::collections::BTreeMap;
use std::io::{Write, stdout};
use std::path::PathBuf;

use clap::{Args, Subcommand, value_parser};
use fedra_common::Result;
use fedra_common::table::Table;
use fedra_identity::{Bundle, Certificate, CertificateSpec, Issued, KeySource, Registry, Role, date};
use fedra_masking::Cohort;
use time::OffsetDateTime;
use toml_writer::ToTomlKey;

use crate::usage;

#[derive(Args)]
pub struct Arguments {
    /// The authority's folder
    #[arg(long, global = true, value_name = "DIR", default_value = "authority")]
    authority: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Make a federation's authority
    Init {
        /// The name of the federation
        #[arg(default_value = "fedra")]
        name: String,
        /// How long the authority lasts
        #[arg(long, default_value_t = 3650, value_parser = value_parser!(u16).range(1..))]
        days: u16,
        /// Succeed if the folder holds an authority of this name already
        #[arg(long)]
        if_missing: bool,
    },
    /// Make a key and a certificate for a new member
    Issue {
        #[command(flatten)]
        admission: Admission,
        /// Succeed if the member's folder holds such a certificate already, which is not revoked
        #[arg(long)]
        if_missing: bool,
    },
    /// Make a key and a signing request, on the member's own machine
    Request(Holder),
    /// Make a certificate for a new member's signing request, from which only the key is taken
    Sign {
        #[command(flatten)]
        admission: Admission,
        /// The signing request
        request: PathBuf,
    },
    /// Make a later certificate for a member, with the same role, hosts and key
    Renew {
        #[command(flatten)]
        holder: Holder,
        #[command(flatten)]
        term: Term,
        /// Certify the new key of this signing request
        #[arg(long, value_name = "FILE")]
        request: Option<PathBuf>,
    },
    /// Put a member's certificates on the revocation list
    Revoke {
        name: String,
        /// Only the certificate with this serial number
        #[arg(long)]
        serial: Option<String>,
    },
    /// List every certificate that the authority has issued
    List,
    /// Show what the certificates in a file say
    Show { file: PathBuf },
    /// Print the `cohort` for the site.toml of each of these sites, so that they sum securely
    Cohort {
        /// Each site's certificate.pem
        #[arg(required = true, value_name = "FILE")]
        certificates: Vec<PathBuf>,
    },
}

#[derive(Args)]
struct Admission {
    /// site, coordinator or analyst
    role: Role,
    #[command(flatten)]
    holder: Holder,
    #[command(flatten)]
    term: Term,
    /// A host name or IP address, for peers that know the member by no other name; may be repeated
    #[arg(long)]
    host: Vec<String>,
}

#[derive(Args)]
struct Holder {
    name: String,
    /// The folder for the member's files [default: NAME]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Args)]
struct Term {
    /// How long the certificate lasts
    #[arg(long, default_value_t = 365, value_parser = value_parser!(u16).range(1..))]
    days: u16,
}

impl Admission {
    fn into_parts(self) -> (CertificateSpec, Bundle) {
        (
            CertificateSpec { hosts: self.host, ..CertificateSpec::new(self.role, &self.holder.name, self.term.days) },
            self.holder.bundle(),
        )
    }
}

impl Holder {
    fn bundle(&self) -> Bundle {
        Bundle(self.out.clone().unwrap_or_else(|| self.name.clone().into()))
    }
}

pub fn run(Arguments { authority, action }: Arguments) -> Result<()> {
    let report = match action {
        Action::Init { name, days, if_missing } => {
            let kept = if if_missing { Registry::open(&authority).ok() } else { None };
            let kept = kept.filter(|registry| registry.is_named(&name));
            let registry = kept.map_or_else(|| Registry::create(&authority, &name, days), Ok)?;
            let Certificate { name, expires, .. } = registry.certificate;
            let (folder, expires) = (authority.display(), date(expires));
            format!("{folder} holds the authority {name:?}, valid until {expires}. Its key should never leave it.\n")
        }
        Action::Issue { admission, if_missing } => {
            let (registry, (spec, out)) = (Registry::open(&authority)?, admission.into_parts());
            match registry.delivered_to(&out, &spec).filter(|_| if_missing) {
                Some(kept) => delivered(kept, &out),
                None => delivered(&registry.issue(spec, KeySource::New, &out)?, &out),
            }
        }
        Action::Sign { admission, request } => {
            let (spec, out) = admission.into_parts();
            delivered(&Registry::open(&authority)?.issue(spec, KeySource::Request(&request), &out)?, &out)
        }
        Action::Request(holder) => {
            let request = holder.bundle().request(&holder.name)?;
            format!("Send {} to the federation's authority. The key beside it stays here.\n", request.display())
        }
        Action::Renew { holder, term, request } => {
            let out = holder.bundle();
            let renewed = Registry::open(&authority)?.renew(&holder.name, term.days, request.as_deref(), &out)?;
            delivered(&renewed, &out) + "Its certificate.pem takes the place of the old one, with no restart.\n"
        }
        Action::Revoke { name, serial } => {
            let registry = Registry::open(&authority)?;
            let revoked = registry.revoke(&name, serial.as_deref())?;
            let lines: String = revoked.iter().map(|it| format!("Revoked {} of {name:?}.\n", it.serial())).collect();
            let list = registry.revocation_list();
            format!("{lines}Copy {} to every member: it takes effect there at once.\n", list.display())
        }
        Action::List => list(&Registry::open(&authority)?),
        Action::Show { file } => Certificate::read(&file)?.iter().map(show).collect::<Vec<_>>().join("\n"),
        Action::Cohort { certificates } => cohort(&certificates)?,
    };
    drop(stdout().write_all(report.as_bytes()));
    Ok(())
}

fn delivered(certificate: &Certificate, out: &Bundle) -> String {
    let (role, name, expires) = (role(certificate), &certificate.name, date(certificate.expires));
    format!("{} holds the files of {role} {name:?}, valid until {expires}.\n", out.0.display())
}

fn list(registry: &Registry) -> String {
    let mut table = Table::new(["name", "role", "expires", "status", "serial"]);
    for Issued { certificate: it, revoked } in &registry.issued {
        let status = match revoked {
            Some(revoked) => format!("revoked on {}", date(*revoked)),
            None if it.expires < OffsetDateTime::now_utc() => "expired".into(),
            None => "valid".into(),
        };
        table.push([it.name.escape_debug().to_string(), role(it), date(it.expires), status, it.serial()]);
    }
    let Certificate { name, expires, .. } = &registry.certificate;
    format!("authority {name:?}, valid until {}\n{table}", date(*expires))
}

fn show(it: &Certificate) -> String {
    let (role, starts, expires, serial) = (role(it), date(it.starts), date(it.expires), it.serial());
    let Certificate { name, hosts, subject, issuer, .. } = it;
    format!(
        "name    {name:?}\nrole    {role}\nhosts   {hosts:?}\nsubject {subject}\nissuer  {issuer:?}\n\
         key     {}\nvalid   {starts} to {expires}\nserial  {serial}\n",
        it.fingerprint()
    )
}

/// One line, so that it can go anywhere above the first table of a `site.toml`.
fn cohort(files: &[PathBuf]) -> Result<String> {
    let mut keys = BTreeMap::new();
    for file in files {
        let certificate = Certificate::read(file)?.into_iter().next();
        let of_site = certificate.filter(|it| !it.is_authority && it.role.is_none_or(|role| role == Role::Site));
        let site = of_site.ok_or_else(|| usage(format!("{} is not a site's certificate", file.display())))?;
        if keys.insert(site.name.clone(), site.fingerprint()).is_some() {
            return Err(usage(format!("two of the certificates are of the site {:?}", site.name)));
        }
    }
    let cohort = Cohort::new(keys).map_err(|error| usage(error.message))?;
    let members = cohort.members().iter().map(|(name, key)| format!("{} = \"{key}\"", name.to_toml_key()));
    Ok(format!("cohort = {{ {} }}\n", Vec::from_iter(members).join(", ")))
}

fn role(certificate: &Certificate) -> String {
    match certificate.role {
        _ if certificate.is_authority => "authority".into(),
        Some(role) => role.to_string(),
        None => "not stated".into(),
    }
}
