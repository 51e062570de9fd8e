//! `fedra approvals`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use clap::{Args, Subcommand};
use fedra_common::Result;
use fedra_common::table::Table;
use fedra_worker::approval::{Approvals, Record, Standing, visible};
use fedra_worker::config::Config;

use crate::usage;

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
    /// List the scripts that wait, and those that are approved
    List,
    /// Show a script, with the files that it sources and its arguments
    Show(Chosen),
    /// Let jobs with exactly this script, these files and these arguments run
    Approve {
        #[command(flatten)]
        script: Chosen,
        /// Your name, for the audit log [default: $USER]
        #[arg(long, value_name = "NAME")]
        by: Option<String>,
    },
    /// Take an approval back, which also stops running jobs, or turn down a script that waits
    Withdraw(Chosen),
}

#[derive(Args)]
struct Chosen {
    /// Or its first 12 digits or more
    hash: String,
}

pub fn approvals(Arguments { config: file, action }: Arguments) -> Result<()> {
    let config = Config::read(&file)?;
    if !config.require_approval {
        return Err(usage(format!("{} does not require approval, so any script may run", file.display()))
            .with_help("put `require_approval = true` at the top of the file"));
    }
    let approvals = Approvals::of(&config);
    let report = match action {
        Action::List => list(&approvals)?,
        Action::Show(Chosen { hash }) => {
            let (standing, hash) = approvals.find(&hash)?;
            show(standing, &hash, &approvals.read(standing, &hash)?)
        }
        Action::Approve { script, by } => {
            let hash = approvals.approve(&script.hash, by.or_else(|| std::env::var("USER").ok()))?;
            format!("Approved {hash}. Its analyst can submit it again.\n")
        }
        Action::Withdraw(Chosen { hash }) => match approvals.withdraw(&hash)? {
            (Standing::Approved, hash) => format!("Withdrew the approval of {hash}.\n"),
            (Standing::Waiting, hash) => format!("Turned down {hash}.\n"),
        },
    };
    drop(stdout().write_all(report.as_bytes()));
    Ok(())
}

fn list(approvals: &Approvals) -> Result<String> {
    let mut table = Table::new(["hash", "state", "received", "coordinator", "analyst", "script"]);
    for (standing, hash) in approvals.all()? {
        let cells = match approvals.read(standing, &hash) {
            Ok(Record { received, peer, analyst, files, .. }) => {
                let script = files.first().map_or("", |file| &file.name);
                [standing.name(), &received, peer.as_deref().unwrap_or("-"), &analyst, script].map(one_line).to_vec()
            }
            Err(_) => vec!["damaged".into()],
        };
        table.push([hash].into_iter().chain(cells));
    }
    Ok(table.to_string())
}

/// Every line of a caller's text is indented or numbered, so none can pass for a heading.
fn show(standing: Standing, hash: &str, record: &Record) -> String {
    let mut text = format!("script {hash}\n{}", standing.name());
    text.extend(record.approved_by.iter().map(|name| format!(" by {}", one_line(name))));
    let [received, peer, analyst] =
        [&record.received, record.peer.as_deref().unwrap_or("(no certificate)"), &record.analyst].map(one_line);
    text += &format!("\nreceived {received} from the coordinator {peer}, for the analyst {analyst}\n");
    text += &format!("\n{} arguments\n", record.arguments.len());
    text.extend(record.arguments.iter().map(|(name, value)| format!("  ${} = {value:?}\n", one_line(name))));
    for (number, file) in (1..).zip(&record.files) {
        text += &format!("\nfile {number} of {}: {}\n", record.files.len(), one_line(&file.name));
        let lines = (1..).zip(file.text.split_terminator('\n'));
        text.extend(lines.map(|(number, line): (u32, _)| format!("{number:5} | {}\n", visible(line))));
    }
    text
}

fn one_line(text: &str) -> String {
    visible(text).replace('\t', "\\t")
}
