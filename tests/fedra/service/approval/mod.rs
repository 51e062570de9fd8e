//! Sites on their default settings, which run only what their stewards have approved.

mod cohort;
mod decisions;
mod defaults;
mod folders;
mod joins;
mod postgres;
mod preparation;
mod preview;
mod stored;
mod terms;
mod waiting;

use serde_json::Value;

use super::{Deployment, Process, TLS, command, eventually, json_lines};
use crate::support::Ran;

const MEAN_AGE: &str = "D = federated('visits')\nprint(mean(D[, 'age']))";

/// A coordinator with sites that dial it, over TLS. Each has the data set `visits`.
struct Federation {
    hub: Deployment,
    sites: Vec<Process>,
}

/// Sixty people, whose ages are 30 to 89 in some order.
fn visits() -> String {
    let row = |id: u32| {
        format!("{id},{},{},{}\n", 30 + id * 7 % 60, 150 + id * id * 13 % 97, u32::from(id.is_multiple_of(3)))
    };
    (1..=60).map(row).fold("id,age,chol,sick\n".into(), |file, row| file + &row)
}

impl Federation {
    /// The sites by name, each with what its `site.toml` says beyond the least.
    fn new(sites: &[(&str, &str)]) -> Self {
        Self::with_limits("", sites)
    }

    fn with_limits(limits: &str, sites: &[(&str, &str)]) -> Self {
        let members: String = sites.iter().map(|(name, _)| format!("[sites.{name}]\n")).collect();
        let mut federation = Self { hub: Deployment::new(&format!("{limits}\n{members}")), sites: Vec::new() };
        for (name, settings) in sites {
            Ran::of(&mut command(&federation.hub.folder, &format!("pki issue --if-missing site {name}"))).printed();
            federation.hub.folder.write(&format!("{name}/visits.csv"), visits());
            federation.start(name, settings);
        }
        federation
    }

    fn start(&mut self, name: &str, settings: &str) {
        let Deployment { folder, address, .. } = &self.hub;
        let data_set = if settings.contains("data_sets") { "" } else { "data_sets.visits.file = 'visits.csv'" };
        let config = format!("connect = '{address}'\nallow = ['hub']\n{data_set}\n{settings}\n{TLS}");
        folder.write(&format!("{name}/site.toml"), config);
        let site = Process::start(&mut command(folder, &format!("worker --config {name}/site.toml")));
        site.await_log("joined 127.");
        self.sites.push(site);
    }

    /// Gives the last site that was started another `site.toml`, and has it read that.
    fn reconfigure(&self, site: &str, config: String) {
        self.hub.folder.write(&format!("{site}/site.toml"), config);
        let worker = self.sites.last().unwrap();
        let reloads = || worker.read("log").matches(" reloaded ").count();
        let before = reloads();
        worker.signal("HUP");
        eventually(|| (reloads() > before).then_some(()), || worker.read("log"));
    }

    fn submit(&self, script: &str, flags: &str) -> Ran {
        self.hub.submit(script, flags)
    }

    fn submit_as_bob(&self, script: &str) -> Ran {
        self.hub.folder.write("work/script.dml", script);
        Ran::of(&mut self.hub.command("bob", "submit script.dml"))
    }

    fn steward(&self, site: &str, line: &str) -> Ran {
        Ran::of(command(&self.hub.folder, &format!("approvals {line}")).current_dir(self.hub.folder.path(site)))
    }

    /// Submits a script, and approves it at the site `south`. Gives its hash.
    #[track_caller]
    fn approved(&self, script: &str, flags: &str, terms: &str) -> String {
        let hash = refused(&self.submit(script, flags));
        self.steward("south", &format!("approve {hash} {terms}")).printed();
        hash
    }

    fn entries(&self, site: &str) -> Vec<Value> {
        json_lines(&self.hub.read(&format!("{site}/audit.jsonl")))
    }

    /// The items of one list, over all of a site's entries.
    fn logged(&self, site: &str, list: &str) -> Vec<Value> {
        self.entries(site).iter().filter_map(|entry| entry[list].as_array()).flatten().cloned().collect()
    }

    /// The decisions that a site's audit log has, once there are this many.
    fn decisions(&self, site: &str, count: usize) -> Vec<Value> {
        let decided = || Vec::from_iter(self.entries(site).into_iter().filter(|entry| entry.get("by").is_some()));
        eventually(|| Some(decided()).filter(|all| all.len() >= count), || format!("{:?}", decided()))
    }
}

/// The hash that a refusal asks the steward to approve.
#[track_caller]
fn refused(ran: &Ran) -> String {
    ran.assert_fails(3, &["require_approval", "fedra approvals approve "]);
    assert_eq!(ran.stdout, "");
    ran.stderr.split_once("approvals approve ").unwrap().1[..64].into()
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases.iter() {
        assert!(text.contains(phrase), "no {phrase:?} in:\n{text}");
    }
}

/// The kinds of flag in a preview, as the audit log spells them.
fn flags_in(preview: &str) -> Vec<String> {
    let lines = preview.rsplit_once("\nFlags\n").unwrap().1.lines().take_while(|line| !line.is_empty());
    let kinds = lines.filter(|line| !line.starts_with("    ")).filter_map(|line| line.trim().split_once(':'));
    kinds.map(|(kind, _)| kind.replace(' ', "_")).collect()
}
