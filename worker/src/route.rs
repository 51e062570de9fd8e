//! The way out of a site's network: straight, or through the HTTP proxy that the environment names.

use std::fmt;

use fedra_common::{Error, ErrorKind, Result};
use fedra_proto::root_cause;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::TcpStream;
use tonic::transport::Uri;
use tower::ServiceExt;

pub struct Route {
    target: Uri,
    proxy: Option<Intercept>,
}

impl Route {
    pub fn to(address: &str) -> Result<Self> {
        let usage = |message: String| Error::new(ErrorKind::Usage, message);
        let target =
            format!("https://{address}").parse().map_err(|_| usage(format!("{address:?} is not HOST:PORT")))?;
        let proxy = Matcher::from_env().intercept(&target);
        if let Some(proxy) = proxy.as_ref().filter(|proxy| proxy.uri().scheme_str() != Some("http")) {
            return Err(usage(format!("cannot use the proxy {}: only an http:// proxy will do", proxy.uri()))
                .with_help("set HTTPS_PROXY=http://HOST:PORT; what passes through it is encrypted all the same"));
        }
        Ok(Self { target, proxy })
    }

    pub async fn open(&self) -> Result<TcpStream, String> {
        let mut connector = HttpConnector::new();
        connector.enforce_http(false);
        connector.set_nodelay(true);
        let socket = match &self.proxy {
            None => connector.oneshot(self.target.clone()).await.map_err(|cause| root_cause(&cause))?,
            Some(proxy) => {
                let tunnel = Tunnel::new(proxy.uri().clone(), connector);
                let tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
                let socket = tunnel.oneshot(self.target.clone()).await;
                socket.map_err(|cause| format!("at the proxy: {}", root_cause(&cause)))?
            }
        };
        Ok(socket.into_inner())
    }
}

/// Without the proxy's credentials.
impl fmt::Display for Route {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.authority().iter().try_for_each(|target| write!(out, "{target}"))?;
        self.proxy.iter().try_for_each(|proxy| write!(out, " through the proxy {}", proxy.uri()))
    }
}
