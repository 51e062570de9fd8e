//! A daemon's Prometheus endpoint.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use fedra_common::{Result, memory};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Serves `/metrics` in the background. Each scrape calls `collect` with an empty registry.
pub async fn serve(address: &str, collect: impl Fn(&mut Registry) + Clone + Send + Sync + 'static) -> Result<()> {
    let scrape = move || {
        let (mut registry, mut text) = (Registry::with_prefix("fedra"), String::new());
        collect(&mut registry);
        encode(&mut text, &registry).expect("a string takes any text");
        std::future::ready(([(CONTENT_TYPE, OPEN_METRICS)], text))
    };
    let (listener, address) = crate::listen(address).await.map_err(|error| error.within("`metrics`"))?;
    tracing::info!("metrics at http://{address}/metrics");
    tokio::spawn(crate::http::serve(listener, Router::new().route("/metrics", axum::routing::get(scrape))));
    Ok(())
}

/// Registers the gauges of memory that both daemons have.
pub fn register_memory(registry: &mut Registry, used_bytes: usize) {
    registry.register("memory_budget_bytes", "The most memory for matrices", ConstGauge::new(memory::budget() as f64));
    registry.register("memory_used_bytes", "The memory that matrices take", ConstGauge::new(used_bytes as f64));
}
