//! Who may use the page. The secret is exchanged for a cookie, and no page of another origin can make a browser act.

use std::sync::Arc;

use askama::Template;
use axum::Form;
use axum::extract::{Request, State};
use axum::http::header::{COOKIE, HOST, ORIGIN, SET_COOKIE};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::Console;
use super::page::{Base, PageError, render};
use super::secret::are_equal;

const COOKIE_NAME: &str = "fedra";

/// The browser is to run no script, load nothing from elsewhere, and show no page in a frame or from its cache.
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    ),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage {
    was_wrong: bool,
}

#[derive(Deserialize)]
pub struct SignIn {
    secret: Option<String>,
}

/// Takes the secret from the link's query, or from the form, into which the whole link may be pasted too.
pub async fn sign_in(State(console): State<Arc<Console>>, Form(SignIn { secret }): Form<SignIn>) -> Response {
    let Some(stated) = secret else { return render(&SignInPage { was_wrong: false }) };
    let stated = stated.rsplit('=').next().unwrap_or_default().trim();
    let Some(secret) = current_secret(&console).filter(|secret| secret.is(stated)) else {
        tracing::warn!("the steward's page was given a wrong secret");
        return (StatusCode::FORBIDDEN, render(&SignInPage { was_wrong: true })).into_response();
    };
    let base = secret.base_path();
    // A strict cookie would not follow the redirect from a link in another page.
    let cookie = format!("{COOKIE_NAME}={}; Path={base}; HttpOnly; SameSite=Lax", secret.cookie());
    ([(SET_COOKIE, cookie)], Redirect::to(&format!("{base}/studies"))).into_response()
}

pub async fn require_cookie(State(console): State<Arc<Console>>, mut request: Request, next: Next) -> Response {
    let Some(secret) = current_secret(&console).filter(|secret| has_cookie(request.headers(), &secret.cookie())) else {
        return (StatusCode::FORBIDDEN, render(&SignInPage { was_wrong: false })).into_response();
    };
    request.extensions_mut().insert(Base(secret.base_path()));
    next.run(request).await
}

/// The file is read for each request, so that a new secret holds at once.
fn current_secret(console: &Console) -> Option<super::Secret> {
    console.secret.read().inspect_err(|error| tracing::error!(help = error.help, "{error}")).ok()
}

fn has_cookie(headers: &HeaderMap, expected: &str) -> bool {
    let cookies = headers.get_all(COOKIE).iter().filter_map(|line| line.to_str().ok()).flat_map(|line| line.split(';'));
    cookies
        .filter_map(|it| it.trim().split_once('='))
        .any(|(name, value)| name == COOKIE_NAME && are_equal(value, expected))
}

/// Refuses a form that another origin has sent, and has the browser keep each reply to this one.
pub async fn keep_to_one_origin(request: Request, next: Next) -> Response {
    let mut response = if request.method().is_safe() || is_same_origin(request.headers()) {
        next.run(request).await
    } else {
        PageError::new(StatusCode::FORBIDDEN, "Another site sent this form, so nothing was changed.").into_response()
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Browsers state where a form came from. They use `Sec-Fetch-Site` only towards loopback and HTTPS, and `Origin` always.
fn is_same_origin(headers: &HeaderMap) -> bool {
    let text = |value: &HeaderValue| value.to_str().unwrap_or_default().to_owned();
    match (headers.get("sec-fetch-site"), headers.get(ORIGIN).map(text)) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").zip(headers.get(HOST)).is_some_and(|((_, own), host)| host == own)
        }
        (None, None) => false,
    }
}
