//! The site's data sets with their policies, as they are in force. No data is read for this.

use std::collections::BTreeSet;
use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::response::Response;
use fedra_common::policy::Release;
use fedra_common::text::folded;

use super::Console;
use super::page::{Base, render};
use crate::config::{DataSet, Origin};

#[derive(Template)]
#[template(path = "data_sets.html")]
struct DataSetsPage<'a> {
    base: String,
    access: String,
    is_in_cohort: bool,
    data_sets: Vec<(&'a String, &'a DataSet)>,
}

/// A column with what the steward has published of it.
struct Column {
    name: String,
    description: String,
    unit: String,
    categories: String,
}

impl DataSetsPage<'_> {
    fn source(&self, data_set: &DataSet) -> String {
        match &data_set.origin {
            Origin::File(path) => path.display().to_string(),
            Origin::Postgres(_) => "a PostgreSQL query".into(),
            Origin::Spark(_) => "a table or query on Spark".into(),
        }
    }

    /// The visible columns or, if none is hidden, those of which something is published.
    fn columns(&self, DataSet { visible, published, .. }: &DataSet) -> Vec<Column> {
        let mentioned = BTreeSet::from_iter(published.mentions().map(|(_, name)| name.clone()));
        let column = |name: String| Column {
            description: published.descriptions.get(&folded(&name)).cloned().unwrap_or_default(),
            unit: published.units.get(&folded(&name)).cloned().unwrap_or_default(),
            categories: published.categories.get(&folded(&name)).map(|all| all.join(", ")).unwrap_or_default(),
            name,
        };
        visible.clone().unwrap_or(Vec::from_iter(mentioned)).into_iter().map(column).collect()
    }
}

pub async fn list(State(console): State<Arc<Console>>, Extension(Base(base)): Extension<Base>) -> Response {
    let config = console.worker.config();
    let access = config.access_summary(console.has_certificates);
    render(&DataSetsPage {
        base,
        access,
        is_in_cohort: config.cohort.is_some(),
        data_sets: config.data_sets().collect(),
    })
}
