//! What all pages share.

use askama::Template;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use fedra_common::Error;
use time::format_description::well_known::Rfc3339;
use time::macros::format_description;
use time::{OffsetDateTime, Time, UtcOffset};

use crate::steward::one_line;

/// The digits of a hash that are shown, as the analyst sees them too.
pub const HASH_DIGITS: usize = 12;

/// The path that the pages of a browser which has signed in lie under.
#[derive(Clone)]
pub struct Base(pub String);

/// A page that only says what went wrong.
#[derive(Template)]
#[template(path = "error.html")]
pub struct PageError {
    status: StatusCode,
    message: String,
}

impl PageError {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is no such page.")
    }
}

impl From<Error> for PageError {
    fn from(error: Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, one_line(&error.to_string()))
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        (self.status, render(&self)).into_response()
    }
}

pub fn render(page: &impl Template) -> Response {
    Html(page.render().expect("a string takes any text")).into_response()
}

/// Does work that reads or writes files away from the threads that serve jobs.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, PageError> + Send + 'static,
) -> Result<T, PageError> {
    let failed =
        |_| PageError::new(StatusCode::INTERNAL_SERVER_ERROR, "The page failed; the worker's log has the cause.");
    tokio::task::spawn_blocking(work).await.map_err(failed)?
}

/// A time to the minute, such as `2031-03-31 17:00 UTC`.
pub fn minute(time: OffsetDateTime) -> String {
    let format = format_description!("[year]-[month]-[day] [hour]:[minute] UTC");
    time.checked_to_offset(UtcOffset::UTC).and_then(|time| time.format(format).ok()).unwrap_or_default()
}

/// The same for a time of the audit log, which may have been edited to hold any text.
pub fn logged_minute(time: &str) -> String {
    OffsetDateTime::parse(time, &Rfc3339).map_or_else(|_| one_line(time), minute)
}

pub fn coordinator_name(peer: Option<&str>) -> String {
    peer.map_or("(no certificate)".into(), one_line)
}

/// When an approval ends, as the steward gave it: by its last day, if it lasts to that day's end.
pub fn approval_end(until: OffsetDateTime) -> String {
    match until.date().previous_day() {
        Some(last_day) if until.time() == Time::MIDNIGHT => format!("the end of {last_day}, UTC"),
        _ => minute(until),
    }
}
