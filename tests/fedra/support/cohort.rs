//! Certificates for the sites of a cohort, and the lines of `site.toml` that make them one.

use super::site::Site;
use super::{Ran, Scratch, fedra};

/// In the order of their names.
pub const MEMBERS: [&str; 3] = ["north", "south", "west"];

/// An authority that has certified the [`MEMBERS`], the site `east`, and the coordinator `hub`.
pub struct Keys(Scratch);

impl Keys {
    pub fn new() -> Self {
        let keys = Self(Scratch::new());
        for line in ["init", "issue coordinator hub", "issue site east"] {
            keys.pki(line).printed();
        }
        for site in MEMBERS {
            keys.pki(&format!("issue site {site}")).printed();
        }
        keys
    }

    pub fn pki(&self, line: &str) -> Ran {
        Ran::of(fedra().current_dir(self.0.path("")).arg("pki").args(line.split(' ')))
    }

    /// What `fedra pki cohort` prints for these sites.
    pub fn cohort(&self, sites: &[&str]) -> String {
        let files = String::from_iter(sites.iter().map(|site| format!(" {site}/certificate.pem")));
        self.pki(&format!("cohort{files}")).printed().into()
    }

    pub fn tls(&self, holder: &str) -> String {
        let line = |part| format!("tls.{part} = {:?}\n", self.0.path(&format!("{holder}/{part}.pem")));
        ["authority", "certificate", "key"].map(line).concat()
    }

    /// The first lines of a member's `site.toml`.
    pub fn member(&self, site: &str) -> String {
        self.cohort(&MEMBERS) + &self.tls(site)
    }

    /// Starts the members in plain text, each with the folder and further settings for its place.
    pub fn start(&self, site_at: impl Fn(usize) -> (Scratch, String)) -> [Site; 3] {
        [0, 1, 2].map(|place| {
            let (folder, settings) = site_at(place);
            Site::start(folder, &(self.member(MEMBERS[place]) + &settings), |_| ())
        })
    }
}
