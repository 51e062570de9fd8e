//! The commands, and the arguments that several of them share.

use std::collections::HashMap;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand, ValueEnum};
use fedra_common::policy::{Policy, Release};
use fedra_coordinator::{Compression, Strategy};
use fedra_service::daemon::JOB_COMMAND;
use rustix::process::{Signal, set_parent_process_death_signal};

const EXIT_STATUSES: &str = "\
SystemDS's spelling works too: fedra -f SCRIPT [-nvargs ...] [-args ...] [-stats] [-explain] [-exec MODE]

Exit status: 0 done, 1 an error in the script or its data, 2 a wrong call or configuration,
3 a site refused, 4 a site is unreachable, failed or not trusted.";

/// Runs a DML script over data that stays at its sites, and prints what it would print on the pooled data.
#[derive(Parser)]
#[command(name = "fedra", version, after_help = EXIT_STATUSES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run a script, with the coordinator in this process
    #[command(override_usage = "fedra run SCRIPT [-nvargs NAME=VALUE ...] [-args VALUE ...] [OPTIONS]")]
    Run(crate::run::Arguments),
    /// Find the errors in a script that can be found without its data
    Check { script: PathBuf },
    /// Serve a site's data to coordinators, or draft its configuration
    Worker(crate::worker::Arguments),
    /// Read, preview, approve and reject the scripts that analysts ask a site to run
    Approvals(crate::approvals::Arguments),
    /// Print the link to the steward's page, which has its secret
    Console(crate::console::Arguments),
    /// Summarise and verify a site's audit log
    Audit(crate::audit::Arguments),
    /// Make a federation's authority, and issue, renew and revoke its members' certificates
    Pki(crate::pki::Arguments),
    /// Check every site of a federation, and show its data dictionaries and policy
    Sites(crate::sites::Arguments),
    /// Make up sites for `--simulate` from the real sites' data dictionaries
    Synthesize(crate::sites::synthesize::Arguments),
    /// Run the jobs that analysts submit
    Coordinator(crate::coordinator::Arguments),
    /// What `coordinator` starts for each job
    #[command(name = JOB_COMMAND, hide = true)]
    RunJob { id: String },
    /// What any command starts to read a file whose decoder may abort
    #[command(name = fedra_source::child::COMMAND, hide = true)]
    DecodeFile,
    /// What Spark starts to run some chunks of a pass
    #[command(name = fedra_worker::spark::TASK_COMMAND, hide = true)]
    SparkTask { pass: PathBuf },
    /// What a worker starts to empty its part of Spark's work folder once it has ended
    #[command(name = fedra_worker::spark::SWEEP_COMMAND, hide = true)]
    SparkSweep { work: PathBuf },
    #[command(flatten)]
    Jobs(crate::jobs::Command),
}

// A script and how to run it, here or at a coordinator. A doc comment would replace the commands' own.
#[derive(Args)]
pub struct ScriptArguments {
    pub script: PathBuf,

    /// What `-nvargs` is translated to
    #[arg(long, hide = true, value_name = "NAME=VALUE", value_parser = name_and_value)]
    pub nvargs: Vec<(String, String)>,
    /// What `-args` is translated to
    #[arg(long, hide = true)]
    pub args: Vec<String>,

    /// A file or folder that the script reads, for an approval to cover and `submit` to send; may be repeated
    #[arg(long, value_name = "PATH")]
    pub input: Vec<PathBuf>,
    /// Wait for the stewards who have not approved the script yet
    #[arg(long)]
    pub wait: bool,
    /// Where the results go that the script names with `output` [default: outputs.json]
    #[arg(long, value_name = "FILE")]
    pub outputs: Option<PathBuf>,
    /// Cancel the job if the program that has started this command ends
    #[arg(long)]
    pub attached: bool,

    /// How to choose where each op runs
    #[arg(long, value_enum, default_value = "cost")]
    pub planner: PlannerName,
    /// Whether the sites hold their matrices compressed
    #[arg(long, value_enum, default_value = "auto")]
    pub compress: CompressionName,
    /// Show each distinct plan on standard error
    #[arg(long)]
    pub explain: bool,
    /// Show round trips, bytes and times on standard error
    #[arg(long)]
    pub stats: bool,
    /// Write the same figures to a file
    #[arg(long, value_name = "FILE")]
    pub stats_json: Option<PathBuf>,
    /// Make random numbers repeatable
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
}

impl ScriptArguments {
    /// The values of `$1` and `$name`, by "1" and "name".
    pub fn values(&self) -> HashMap<String, String> {
        let positional = (1..).map(|position: usize| position.to_string()).zip(self.args.iter().cloned());
        positional.chain(self.nvargs.iter().cloned()).collect()
    }

    /// With `--attached`, has the kernel send SIGTERM when the parent ends, which cancels the job as usual.
    pub fn attach(&self) -> fedra_common::Result<()> {
        if !self.attached {
            return Ok(());
        }
        set_parent_process_death_signal(Some(Signal::TERM))
            .map_err(|cause| crate::usage(format!("`--attached` cannot hold: {cause}")))
    }
}

#[derive(Args)]
pub struct Budget {
    /// The most memory for matrices, such as 8GB [default: 80% of the machine, container or service]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<ByteSize>,
}

impl Budget {
    pub fn apply(&self) {
        if let Some(size) = self.memory {
            fedra_common::memory::set_budget(size.0 as usize);
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ReleaseName {
    /// Only reductions over a data set's rows
    Aggregates,
    /// Anything
    Rows,
}

impl From<ReleaseName> for Release {
    fn from(name: ReleaseName) -> Self {
        match name {
            ReleaseName::Aggregates => Self::Aggregates,
            ReleaseName::Rows => Self::Rows,
        }
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Switch {
    On,
    Off,
}

/// The policy of a folder that has no configuration. That is a trial, in which every example should run.
pub fn folder_policy(release: Option<ReleaseName>, model_updates: Option<Switch>) -> fedra_common::Result<Policy> {
    let (release, model_updates) =
        (release.map_or(Release::Aggregates, Release::from), model_updates != Some(Switch::Off));
    if release == Release::Rows && !model_updates {
        return Err(crate::usage("`--release rows` lets anything leave, so `--model-updates off` cannot hold"));
    }
    Ok(Policy { model_updates, ..Policy::default_for(release) })
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PlannerName {
    /// By estimated time
    Cost,
    /// Keep every result at the sites until it is needed
    Federated,
    /// Fetch the data wherever the sites allow it
    Local,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum CompressionName {
    /// Where the script would gain by it, and the site agrees
    Auto,
    On,
    Off,
}

impl From<CompressionName> for Compression {
    fn from(name: CompressionName) -> Self {
        match name {
            CompressionName::Auto => Self::Auto,
            CompressionName::On => Self::On,
            CompressionName::Off => Self::Off,
        }
    }
}

impl From<PlannerName> for Strategy {
    fn from(name: PlannerName) -> Self {
        match name {
            PlannerName::Cost => Self::Cost,
            PlannerName::Federated => Self::Federated,
            PlannerName::Local => Self::Local,
        }
    }
}

fn name_and_value(word: &str) -> Result<(String, String), &'static str> {
    let (name, value) = word.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("it must be NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
