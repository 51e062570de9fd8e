//! The steward's page, which the worker serves: `studies` to read and take `decisions` on, the `releases` of the audit
//! log, and the `data_sets`. `access` lets in only a browser that has shown the `secret`.
//!
//! The pages are plain HTML from the templates in `worker/templates`, which escape every value. They have no script.

mod access;
mod data_sets;
mod decisions;
mod page;
mod rehearsals;
mod releases;
mod secret;
mod studies;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use axum::{Router, middleware};
use fedra_common::Result;

use self::page::PageError;
use self::rehearsals::Rehearsals;
pub use self::secret::{Secret, SecretFile};
use crate::state::WorkerState;
use crate::steward::Library;

const STYLE: &str = include_str!("../../templates/style.css");

const MAX_FORM_BYTES: usize = 256 << 10;

/// What the page's handlers share.
struct Console {
    worker: Arc<WorkerState>,
    secret: SecretFile,
    library: Library,
    has_certificates: bool,
    rehearsals: Rehearsals,
}

/// Serves the page in the background.
pub(crate) async fn serve(
    address: &str,
    worker: Arc<WorkerState>,
    library: Library,
    has_certificates: bool,
) -> Result<()> {
    let (listener, address) = fedra_net::listen(address).await.map_err(|error| error.within("`console`"))?;
    let secret = SecretFile::of(&worker.config());
    secret.publish(address)?;
    // The secret is not logged, since more people may read a log than may approve.
    tracing::info!("the steward's page is at http://{address}/, and `fedra console` prints the link with its secret");
    if !address.ip().is_loopback() {
        tracing::warn!(
            "the steward's page is plain HTTP, and not on loopback: whoever reads the network can take its secret"
        );
    }
    let console = Arc::new(Console { worker, secret, library, has_certificates, rehearsals: Rehearsals::default() });
    tokio::spawn(fedra_net::http::serve(listener, router(console)));
    Ok(())
}

fn router(console: Arc<Console>) -> Router {
    let signed_in = Router::new()
        .route("/{key}/studies", get(studies::list))
        .route("/{key}/studies/{id}", get(studies::show))
        .route("/{key}/studies/{id}/{action}", post(decisions::take).get(decisions::back_to_study))
        .route("/{key}/releases", get(releases::list))
        .route("/{key}/releases/{id}", get(releases::show))
        .route("/{key}/data-sets", get(data_sets::list))
        .fallback(async || PageError::not_found())
        .layer(middleware::from_fn_with_state(console.clone(), access::require_cookie));
    Router::new()
        .route("/", get(access::sign_in).post(access::sign_in))
        .route("/style.css", get(async || ([(CONTENT_TYPE, "text/css")], STYLE)))
        .merge(signed_in)
        .layer(middleware::from_fn(access::keep_to_one_origin))
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .with_state(console)
}
