//! Puts a changed configuration in force while the worker runs.

use std::path::Path;
use std::sync::Arc;

use fedra_common::Result;
use tokio_stream::{Stream, StreamExt};

use super::{BudgetDefaults, check, cohort_credentials, read_config, require_allow};
use crate::config::Config;
use crate::state::WorkerState;

/// Reads the configuration's file, if it has one, on each item of `reloads`. A faulty file changes nothing.
pub(super) async fn on_each(
    mut reloads: impl Stream<Item = ()> + Unpin,
    state: Arc<WorkerState>,
    budget: BudgetDefaults,
    has_certificates: bool,
) {
    let initial = state.config();
    let Some((file, _)) = &initial.origin else { return };
    while reloads.next().await.is_some() {
        let config = match read_valid(file, has_certificates) {
            Ok(config) => Config { home: initial.home.clone(), ..config },
            Err(error) => {
                tracing::error!(help = error.help, "not reloaded, so the old rules stay in force: {error}");
                continue;
            }
        };
        if needs_restart(&initial, &config) {
            tracing::warn!(
                "a change to `listen`, `connect`, `audit`, `console`, `metrics`, `health`, `[spool]` or `[tls]` takes effect when the worker is restarted"
            );
        }
        budget.apply(&config);
        state.replace_config(config);
        let reloaded = state.clone();
        drop(tokio::task::spawn_blocking(move || reloaded.drop_withdrawn()).await);
        tracing::info!("reloaded {}", file.display());
        let config = state.config();
        tokio::task::spawn_blocking(move || check::log_findings(&config, has_certificates));
    }
}

fn read_valid(file: &Path, has_certificates: bool) -> Result<Config> {
    let config = read_config(file)?;
    if has_certificates {
        require_allow(&config)?;
    }
    cohort_credentials(&config, None)?;
    Ok(config)
}

/// Whether `new` changes a setting that is read only at the start.
fn needs_restart(old: &Config, new: &Config) -> bool {
    (&old.listen, &old.connect, &old.tls, &old.audit, &old.console, &old.metrics, &old.health, &old.spool)
        != (&new.listen, &new.connect, &new.tls, &new.audit, &new.console, &new.metrics, &new.health, &new.spool)
}
