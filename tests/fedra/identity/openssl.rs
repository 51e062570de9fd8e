//! An organisation's authority, run with the `openssl` command. A member `NAME` has `NAME.key` and `NAME.crt`.

use std::process::Command;

use super::Federation;
use crate::support::{Ran, Worker, is_available};

pub const AUTHORITY: &str = "basicConstraints=critical,CA:true";
pub const MEMBER: &str = "basicConstraints=CA:false";

/// Whether a test that runs `openssl` can go on. Its options need version 3, which the probe's option came with.
pub fn has_openssl() -> bool {
    is_available("the command of OpenSSL 3", Command::new("openssl").args(["list", "-providers"]))
}

impl Federation {
    /// The authority `root`, which has certified the site `north` and the coordinator `hub`. `None` if the test is to
    /// be skipped.
    pub fn organisation() -> Option<Self> {
        if !has_openssl() {
            return None;
        }
        let federation = Self::empty();
        federation.root("root", "/CN=Root");
        federation.admit("north", "/OU=fedra-site/CN=north", "root", MEMBER);
        federation.admit("hub", "/OU=fedra-coordinator/CN=hub", "root", MEMBER);
        Some(federation)
    }

    pub fn openssl(&self, line: &str) {
        Ran::of(Command::new("openssl").current_dir(self.0.path("")).args(line.split_whitespace())).printed();
    }

    pub fn new_key(&self, name: &str) {
        self.openssl(&format!("ecparam -name prime256v1 -genkey -noout -out {name}.key"));
    }

    pub fn root(&self, name: &str, subject: &str) {
        self.new_key(name);
        self.openssl(&format!("req -x509 -key {name}.key -subj {subject} -out {name}.crt"));
    }

    /// Signs `NAME.key` into `NAME.crt`. More options may follow the subject, for the request, and the issuer.
    pub fn certify(&self, name: &str, subject: &str, issuer: &str, extensions: &str) {
        let (issuer, options) = issuer.split_once(' ').unwrap_or((issuer, ""));
        self.0.write("extensions", extensions);
        self.openssl(&format!("req -new -key {name}.key -subj {subject} -out {name}.csr"));
        self.openssl(&format!(
            "x509 -req -in {name}.csr -CA {issuer}.crt -CAkey {issuer}.key -extfile extensions -out {name}.crt {options}"
        ));
    }

    /// As [`Self::certify`], with a new key.
    pub fn admit(&self, name: &str, subject: &str, issuer: &str, extensions: &str) {
        self.new_key(name);
        self.certify(name, subject, issuer, extensions);
    }

    /// Writes the issuer's list of these members to `file`. `settings` goes on from the authority's section of its
    /// configuration, and `options` from `openssl ca -gencrl`.
    pub fn list(&self, file: &str, issuer: &str, revoked: &[&str], settings: &str, options: &str) {
        self.0.write("index", "");
        let own = format!("certificate={issuer}.crt\nprivate_key={issuer}.key\ndatabase=index\nunique_subject=no");
        let section = format!("[ca]\ndefault_ca=own\n[own]\n{own}\ndefault_md=sha256\ndefault_crl_days=30\n{settings}");
        self.0.write("ca.cnf", section);
        for member in revoked {
            self.openssl(&format!("ca -config ca.cnf -revoke {member}.crt"));
        }
        self.openssl(&format!("ca -config ca.cnf -gencrl -out {file} {options}"));
    }

    /// Puts the files one after the other, in one step.
    pub fn join(&self, files: &[&str], to: &str) {
        let parts: Vec<_> = files.iter().map(|file| std::fs::read(self.0.path(file)).unwrap()).collect();
        std::fs::rename(self.0.write("joined", parts.concat()), self.0.path(to)).unwrap();
    }

    /// The `[tls]` table of a member. `revoked` may be empty.
    pub fn table(&self, member: &str, authority: &str, revoked: &str) -> String {
        let line = |key: &str, file: &str| format!("{key} = '{}'\n", self.0.path(file).display());
        let revoked = if revoked.is_empty() { String::new() } else { line("revoked", revoked) };
        let (certificate, key) = (line("certificate", &format!("{member}.crt")), line("key", &format!("{member}.key")));
        format!("[tls]\n{}{certificate}{key}{revoked}", line("authority", authority))
    }

    /// Sums the site's data with this `[tls]` table.
    pub fn run_at(&self, site: &Worker, table: &str) -> Ran {
        self.run_with(&format!("{table}[sites.north]\naddress = '{}'", site.address), &[])
    }

    /// `fedra worker --check` with this `[tls]` table.
    pub fn check(&self, table: &str) -> Ran {
        Ran::of(self.worker_command("checked", &format!("listen = '127.0.0.1:0'\n{table}")).arg("--check"))
    }

    /// A coordinator daemon with this `[tls]` table.
    pub fn daemon(&self, table: &str) -> Worker {
        self.0.write("daemon/coordinator.toml", format!("listen = '127.0.0.1:0'\n{table}"));
        Worker::spawn(&mut self.command("coordinator --config daemon/coordinator.toml"))
    }

    /// An analyst's command at a daemon.
    pub fn as_analyst(&self, analyst: &str, daemon: &Worker, line: &str) -> Ran {
        let file = format!("coordinator = '{}'\n{}", daemon.address, self.table(analyst, "root.crt", ""));
        Ran::of(self.command(line).env("FEDRA_CONFIG", self.0.write("fedra.toml", file)))
    }
}
