//! The federation's sites as `coordinator.toml` lists them now. A job keeps the list that it started with.

use std::path::PathBuf;
use std::sync::Mutex;

use fedra_common::{Error, Result};
use fedra_coordinator::Federation;
use fedra_disk::read_text;

use super::config::{Config, sites_in};

pub struct Membership {
    file: PathBuf,
    /// All that the file held at the start, but for its sites.
    settings: toml::Table,
    state: Mutex<State>,
}

struct State {
    /// The file's text when it was last looked at.
    text: Result<String>,
    federation: Federation,
}

impl Membership {
    pub fn new(Config { file, text, federation, .. }: &Config) -> Self {
        let state = State { text: Ok(text.clone()), federation: federation.clone() };
        Self { file: file.clone(), settings: settings_in(text), state: Mutex::new(state) }
    }

    /// The federation, after applying any change to the file that drops no site. A file that is half written seems to
    /// drop some, and a job would then leave their rows out.
    pub fn current(&self) -> Federation {
        let mut state = self.state.lock().expect("never poisoned");
        let text = read_text(&self.file);
        if text != state.text {
            self.apply(&mut state, text, false);
        }
        state.federation.clone()
    }

    /// Applies the file even if it drops sites, since the operator says that it is complete.
    pub fn reload(&self) {
        self.apply(&mut self.state.lock().expect("never poisoned"), read_text(&self.file), true);
    }

    fn apply(&self, state: &mut State, text: Result<String>, may_drop_sites: bool) {
        state.text = text.clone();
        let applied = text.and_then(|text| {
            let sites = sites_in(&text)?;
            let dropped = state.federation.members.keys().find(|name| !sites.contains_key(*name));
            if let Some(name) = dropped.filter(|_| !may_drop_sites) {
                return Err(Error::invalid(format!("it lacks the site {name:?}"))
                    .with_help("send SIGHUP to the coordinator to drop a site"));
            }
            state.federation.set_sites(sites)?;
            Ok(settings_in(&text))
        });
        let file = self.file.display();
        match applied {
            Ok(settings) => {
                tracing::info!("reloaded {file}: the sites are {:?}", Vec::from_iter(state.federation.members.keys()));
                if settings != self.settings {
                    tracing::warn!("a change outside `[sites]` takes effect when the coordinator is restarted");
                }
            }
            Err(error) => {
                tracing::warn!(help = error.help, "not reloaded, so the sites stay as they were: {file}: {error}")
            }
        }
    }
}

fn settings_in(text: &str) -> toml::Table {
    let mut settings: toml::Table = text.parse().unwrap_or_default();
    settings.remove("sites");
    settings
}
