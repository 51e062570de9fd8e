//! `fedra console`.

use std::io::{Write, stdout};
use std::path::PathBuf;

use clap::Args;
use fedra_common::Result;
use fedra_worker::config::Config;
use fedra_worker::console::SecretFile;

use crate::usage;

#[derive(Args)]
pub struct Arguments {
    /// The site's configuration
    #[arg(long, value_name = "FILE", default_value = "site.toml")]
    config: PathBuf,
    /// Replace the secret first, which signs everyone out
    #[arg(long)]
    renew: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let config = Config::read(&arguments.config)?;
    if config.console.is_none() {
        return Err(usage(format!("{} has no steward's page", arguments.config.display()))
            .with_help("put `console = 8002` at the top of the file, and restart the worker"));
    }
    let file = SecretFile::of(&config);
    let secret = if arguments.renew { file.renew()? } else { file.read()? };
    drop(writeln!(stdout(), "{}", secret.link()));
    Ok(())
}
