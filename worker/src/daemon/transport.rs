//! How coordinators reach a worker.

use fedra_common::Result;
use fedra_identity::Credentials;

use super::Options;
use crate::config::Config;
use crate::net::join::JoinClient;
use crate::net::server::Server;
use crate::usage;

pub enum Transport {
    /// The worker listens on this address.
    Listen(String),
    /// The worker dials its coordinator, and opens no port.
    DialOut(Box<JoinClient>),
}

impl Transport {
    /// An address on the command line overrides both `listen` and `connect` in the configuration.
    pub fn choose(options: &Options, config: &Config, credentials: Option<&Credentials>) -> Result<Self> {
        let addresses = match (&options.listen, &options.connect) {
            (None, None) => (&config.listen, &config.connect),
            flags => flags,
        };
        match addresses {
            (Some(address), _) => Ok(Self::Listen(address.clone())),
            (_, Some(_)) if credentials.is_none() && options.name.is_none() => {
                Err(usage("in plain text, a site that dials out has no certificate to name it")
                    .with_help("add `--name NAME`, with its name in the federation file"))
            }
            (_, Some(address)) => {
                let name = options.name.clone().unwrap_or_default();
                Ok(Self::DialOut(Box::new(JoinClient::new(address, credentials.cloned(), name)?)))
            }
            (None, None) => Err(usage("the worker has no address to listen on")
                .with_help("put `listen = \"0.0.0.0:8001\"` at the top of the file, or `connect` to dial out")),
        }
    }

    /// Fails if the port cannot be bound now. It is closed again, so that no caller waits on it unanswered.
    pub async fn check_port(&self) -> Result<()> {
        if let Self::Listen(address) = self {
            fedra_net::listen(address).await?;
        }
        Ok(())
    }

    /// Serves until the future is dropped.
    pub async fn serve(self, server: Server, credentials: Option<Credentials>) -> Result<()> {
        match self {
            Self::Listen(address) => {
                let (listener, address) = fedra_net::listen(&address).await?;
                tracing::info!("listening on {address}");
                server.serve(listener, credentials).await
            }
            Self::DialOut(client) => match server.join(*client).await {},
        }
    }
}
