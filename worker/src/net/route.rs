//! The way out of a site's network: straight, or through the HTTP proxy that the environment names.

use std::net::Ipv6Addr;
use std::num::NonZeroU16;
use std::{env, fmt};

use fedra_common::{Error, ErrorKind, Result};
use fedra_proto::root_cause;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::net::TcpStream;
use tonic::transport::Uri;
use tower::ServiceExt;

/// In order of precedence.
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
const EXEMPTION_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];

pub struct Route {
    target: Uri,
    proxy: Option<Intercept>,
}

impl Route {
    pub fn to(address: &str) -> Result<Self> {
        let target =
            format!("https://{address}").parse().map_err(|_| usage(format!("{address:?} is not HOST:PORT")))?;
        let proxy = match first_set(&PROXY_VARIABLES) {
            Some(name) if !is_exempt(&target)? => Some(parse_proxy(&read(name)?, &target).map_err(|cause| {
                usage(format!("cannot use the proxy in {name}: {cause}")).with_help(
                    "write http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with percent codes for signs in the \
                     password: %40 for @, %2F for /, %23 for #, %3F for ?, %25 for % and %20 for a space",
                )
            })?),
            _ => None,
        };
        Ok(Self { target, proxy })
    }

    pub async fn open(&self) -> Result<TcpStream, String> {
        let mut connector = HttpConnector::new();
        connector.enforce_http(false);
        connector.set_nodelay(true);
        let socket = match &self.proxy {
            None => connector.oneshot(self.target.clone()).await.map_err(|cause| root_cause(&cause))?,
            Some(proxy) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), connector);
                if let Some(credentials) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(credentials.clone());
                }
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
        if let Some(target) = self.target.authority() {
            write!(out, "{target}")?;
        }
        if let Some(proxy) = &self.proxy {
            write!(out, " through the proxy {}", proxy.uri())?;
        }
        Ok(())
    }
}

/// The first of these variables that is not empty.
fn first_set(names: &[&'static str]) -> Option<&'static str> {
    names.iter().copied().find(|name| env::var_os(name).is_some_and(|value| !value.is_empty()))
}

fn read(name: &str) -> Result<String> {
    // The error's own text would quote the value.
    env::var(name).map_err(|_| usage(format!("{name} is not UTF-8 text")))
}

/// Whether `NO_PROXY` says to reach the target directly.
fn is_exempt(target: &Uri) -> Result<bool> {
    let Some(name) = first_set(&EXEMPTION_VARIABLES) else { return Ok(false) };
    let list = read(name)?;
    // The matcher applies `*` to names alone, and looks at the list only if it has some proxy.
    let covers_all = list.split(',').any(|entry| entry.trim() == "*");
    Ok(covers_all || Matcher::builder().https("http://proxy.invalid").no(list).build().intercept(target).is_none())
}

/// The matcher takes a URL that it cannot parse for no proxy, and one with a stray sign in its password for another
/// host. So the URL is checked first. No cause quotes it, since any part of a malformed one may be the password.
fn parse_proxy(url: &str, target: &Uri) -> Result<Intercept, &'static str> {
    let url = url.trim();
    let rest = match url.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => rest,
        Some(_) => return Err("only an http:// proxy will do, and what passes through it is encrypted all the same"),
        None => url,
    };
    let (credentials, address) = rest.rsplit_once('@').unwrap_or(("", rest));
    if !credentials.chars().all(|sign| sign.is_ascii_alphanumeric() || "-._~!$&'()*+,;=:%".contains(sign)) {
        return Err("its user name or password has a sign that needs a percent code");
    }
    if !is_address(address.strip_suffix('/').unwrap_or(address)) {
        return Err("its address is not HOST:PORT");
    }
    Matcher::builder().https(format!("http://{rest}")).build().intercept(target).ok_or("it is not a URL")
}

/// A host name or an IP address, with or without a port.
fn is_address(address: &str) -> bool {
    let host = match address.rsplit_once(':') {
        Some((host, port)) if port.parse::<NonZeroU16>().is_ok() => host,
        _ => address,
    };
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(host) => host.parse::<Ipv6Addr>().is_ok(),
        None => !host.is_empty() && host.chars().all(|sign| sign.is_ascii_alphanumeric() || "-._".contains(sign)),
    }
}

fn usage(message: String) -> Error {
    Error::new(ErrorKind::Usage, message)
}
