//! `fedra approvals`: the steward's commands. `show` writes studies and decisions as text, `terms` reads the limits of
//! an approval, and `rehearsal` is the hidden command that tries a study out.

mod rehearsal;
mod show;
mod terms;

use std::io::{Write, stderr, stdout};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use fedra_common::Result;
use fedra_dml::library;
use fedra_worker::approval::{StudyId, Verdict};
use fedra_worker::steward::{Library, RehearsalReport, Request, Selector, Steward};

use self::terms::TermArguments;
use crate::usage;

pub const LIBRARY: Library = Library { is_library_name: library::is_library_name, has: library::has };

#[derive(Args)]
pub struct Arguments {
    /// The site's configuration
    #[arg(long, global = true, value_name = "FILE", default_value = "site.toml")]
    config: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// List the scripts that analysts have asked to run
    List,
    /// Show a script, and rehearse it here to tell what it would use and release
    Show(SelectorArguments),
    /// Let one analyst run exactly this script, with these files and arguments, on the columns that it uses
    Approve {
        #[command(flatten)]
        decision: Decision,
        #[command(flatten)]
        terms: TermArguments,
        /// Approve it although it has been rejected
        #[arg(long)]
        overrule: bool,
    },
    /// Refuse a script for good, and tell its analyst why
    Reject {
        #[command(flatten)]
        decision: Decision,
        /// What the analyst is told
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// Take an approval back, which also stops running jobs, or reject a script that waits
    Withdraw(Decision),
    /// What the steward's page runs to get a preview, as JSON
    #[command(hide = true)]
    Preview { study: String, config_in_force: String },
    /// What `show` runs in a process of its own, in the working folder
    #[command(hide = true)]
    Rehearse { study: String },
}

#[derive(Args)]
struct SelectorArguments {
    /// The script's hash, or at least its first 12 digits
    hash: String,
    /// Whose request, if several analysts have sent this script
    #[arg(long, value_name = "NAME")]
    analyst: Option<String>,
    /// Which request, if an analyst has sent it through several coordinators
    #[arg(long, value_name = "NAME")]
    coordinator: Option<String>,
}

#[derive(Args)]
struct Decision {
    #[command(flatten)]
    script: SelectorArguments,
    /// Your name, for the audit log [default: $USER]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

pub fn run(Arguments { config, action }: Arguments) -> Result<()> {
    let steward = Steward::open(config)?;
    if !matches!(action, Action::Rehearse { .. }) {
        for fault in steward.approvals().upgrade()? {
            drop(writeln!(stderr(), "warning: a script from an earlier version cannot be read: {fault}"));
        }
    }
    let print_preview = |report: &RehearsalReport| print(&show::preview(report));
    match action {
        Action::List => print(&show::list(steward.approvals())?),
        Action::Show(script) => {
            let requests = steward.requests(&script.into())?;
            print(&show::study(&requests, steward.approvals()));
            steward.preview(&requests[0], print_preview)?;
        }
        Action::Approve { decision, terms, overrule } => {
            let (selector, by) = decision.into_parts();
            let request = steward.only_request(&selector)?;
            let previewed = || steward.previewed(&request, print_preview);
            let terms = steward.approve(&request, by, &terms.into(), overrule, previewed)?;
            print(&show::decided(&request, &Verdict::Approved(terms)));
        }
        Action::Reject { decision, reason } => {
            let ((selector, by), reason) = (decision.into_parts(), Some(reason));
            let request = steward.only_request(&selector)?;
            steward.reject(&request, by, reason.clone())?;
            print(&show::decided(&request, &Verdict::Rejected { reason }));
        }
        Action::Withdraw(decision) => {
            let (selector, by) = decision.into_parts();
            steward.withdraw(&selector, by, |request, verdict| print(&show::decided(request, verdict)))?;
        }
        Action::Preview { study, config_in_force } => {
            let id = StudyId::parse(&study).ok_or_else(|| usage("the steward's page runs this command"))?;
            let report = steward.rehearse(&Request::read(steward.approvals(), id)?, Some(&config_in_force))?;
            print(&serde_json::to_string(&report).expect("all keys are text"));
        }
        Action::Rehearse { study } => rehearsal::run(steward, &study)?,
    }
    Ok(())
}

impl From<SelectorArguments> for Selector {
    fn from(SelectorArguments { hash, analyst, coordinator }: SelectorArguments) -> Self {
        Self { hash, analyst, coordinator }
    }
}

impl Decision {
    /// The requests that the decision is on, and the name of the steward who makes it.
    fn into_parts(self) -> (Selector, Option<String>) {
        (self.script.into(), self.by.or_else(|| std::env::var("USER").ok()))
    }
}

/// Prints to standard output. A failure is ignored, since it changes no decision.
fn print(text: &str) {
    drop(stdout().write_all(text.as_bytes()));
}
