//! The HTTP proxy that the environment names. `docs/reference/links.md` describes the variables.

use std::env;
use std::net::Ipv6Addr;
use std::num::NonZeroU16;

use fedra_common::{Error, ErrorKind, Result};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tonic::transport::Uri;

/// The variables that name a proxy, and those that exempt addresses from it, each in order of precedence.
const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
const EXEMPTION_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];

/// The proxy through which to reach `target`, if any. A proxy that applies and is malformed is an error.
pub fn for_target(target: &Uri) -> Result<Option<Intercept>> {
    let Some(name) = first_set(&PROXY_VARIABLES) else { return Ok(None) };
    if is_exempt(target)? {
        return Ok(None);
    }
    parse_proxy(&read(name)?, target).map(Some).map_err(|cause| {
        usage(format!("cannot use the proxy in {name}: {cause}")).with_help(
            "write http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with percent codes for signs in the \
             password: %40 for @, %2F for /, %23 for #, %3F for ?, %25 for % and %20 for a space",
        )
    })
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

/// Parses a proxy's URL. It is checked first, since the matcher takes an unparsable URL for no proxy, and one with a
/// stray character in its password for another host. No error quotes the URL, since any part of a malformed one may be
/// the password.
fn parse_proxy(url: &str, target: &Uri) -> Result<Intercept, &'static str> {
    let url = url.trim();
    let rest = match url.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => rest,
        Some(_) => return Err("only an http:// proxy will do, and what passes through it is encrypted all the same"),
        None => url,
    };
    let (credentials, address) = rest.rsplit_once('@').unwrap_or(("", rest));
    if !credentials
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || "-._~!$&'()*+,;=:%".contains(character))
    {
        return Err("its user name or password has a sign that needs a percent code");
    }
    if !is_address(address.strip_suffix('/').unwrap_or(address)) {
        return Err("its address is not HOST:PORT");
    }
    Matcher::builder().https(format!("http://{rest}")).build().intercept(target).ok_or("it is not a URL")
}

/// Whether this is a host name or an IP address, with or without a port.
fn is_address(address: &str) -> bool {
    let host = match address.rsplit_once(':') {
        Some((host, port)) if port.parse::<NonZeroU16>().is_ok() => host,
        _ => address,
    };
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(host) => host.parse::<Ipv6Addr>().is_ok(),
        None => {
            !host.is_empty()
                && host.chars().all(|character| character.is_ascii_alphanumeric() || "-._".contains(character))
        }
    }
}

fn usage(message: String) -> Error {
    Error::new(ErrorKind::Usage, message)
}
