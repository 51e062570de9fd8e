//! Opens a data set or file, and binds its matrices to ids.

use fedra_common::Result;
use fedra_common::data::compressed::CompressionMode;
use fedra_common::policy::Release;
use fedra_common::protocol::udf::{Open, Source};
use fedra_common::text::folded;

use super::{Session, SessionValue};
use crate::access::{Form, OpenTable};
use crate::cohort::Recipe;
use crate::data::spark;
use crate::release::guard::PrivacyLabel;
use crate::release::reply::ReplyBuilder;

impl Session {
    /// Carries out one open of a request. A failure becomes a fault in the reply.
    pub(super) fn open(&mut self, open: Open, may_compute: bool, reply: &mut ReplyBuilder) {
        let Open { id, source, texts, mode, text_columns, min_features } = open;
        let form = Form { as_frame: texts.is_some(), mode, text_columns: &text_columns, min_features };
        let table = self.open_table(source, form, may_compute);
        let Some(table) = reply.report(id, table) else { return };
        let (shape, people) = (table.loaded.cells.shape(), &table.loaded.people);
        let provenance = self.usage.add(&table.data_set, table.column_names(), shape, table.person.as_deref());
        // A steward need state `person` only where people have several rows, so the name counts in every data set.
        let config = &self.access.config;
        let person_names = Vec::from_iter(config.data_sets().filter_map(|(_, it)| it.person.as_deref().map(folded)));
        let names = table.column_names().iter().enumerate().filter(|_| !person_names.is_empty());
        let identifiers = names.filter(|(_, name)| person_names.contains(&folded(name))).map(|(at, _)| at);
        let provenance = provenance.with_identifiers(identifiers, shape);
        let mut layers = vec![(id, table.loaded.cells.clone())];
        if let Some(([codes, checks], texts)) = texts.zip(table.loaded.texts.as_ref()) {
            layers.extend([(codes, texts.codes.clone()), (checks, texts.checks.clone())]);
            self.decoder.add(texts.for_job(self.cancelled()), people.clone(), table.policy, provenance.columns());
        }
        let is_masked = self.membership.is_some() && table.policy.release == Release::Aggregates;
        reply.add_opened(&layers, &table, may_compute && self.usage.allows(provenance.columns()), is_masked);
        if let Some((membership, data_set)) = self.membership.as_mut().zip(self.access.config.data_set(&table.data_set))
        {
            membership.categories.add(&table, &data_set.published, provenance.columns());
        }
        reply.add_fingerprint(id, table.loaded.fingerprint, table.policy);
        for (layer, (id, matrix)) in layers.into_iter().enumerate() {
            let (label, provenance) = (
                PrivacyLabel::of_rows(shape, table.policy, people.clone(), table.loaded.origin_hash),
                provenance.clone(),
            );
            if let Some(monitor) = &mut self.monitor {
                monitor.opened(&table.data_set, &label, &provenance);
            }
            let (home, matrix) = (spark::home_of(&matrix), matrix.for_job(self.cancelled()));
            let recipe = self.membership.is_some().then(|| Recipe::of_table(&table, &text_columns, layer).into());
            let file = Some(table.loaded.clone());
            self.values.insert(id, SessionValue { matrix, label, provenance, home, recipe, file });
        }
    }

    /// Loads a file, if the site's rules and the job's approval allow it.
    fn open_table(&mut self, source: Source, form: Form, may_compute: bool) -> Result<OpenTable> {
        let (config, catalog) = (self.access.config.clone(), &self.state.catalog);
        if let Some(stand_in) = config.stand_in(&self.access.caller.site) {
            return stand_in.resize(self.access.open(
                &stand_in.source(source),
                Form { mode: CompressionMode::Plain, ..form },
                catalog,
                &self.usage,
            )?);
        }
        let (table, caller) = (self.access.open(&source, form, catalog, &self.usage)?, &self.access.caller);
        let is_under_approval =
            may_compute && config.needs_approval(&caller.analyst) && table.policy.release == Release::Aggregates;
        if is_under_approval && !self.size_checked.contains(&table.data_set) {
            let rows = table.loaded.cells.shape().rows;
            let size = [rows, table.loaded.people.as_ref().map_or(rows, |people| people.count())];
            self.state.authorizer.check_size(caller, &table.data_set, size, table.policy.min_rows)?;
            self.size_checked.insert(table.data_set.clone());
        }
        Ok(table)
    }
}
