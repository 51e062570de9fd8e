//! Opens a data set or file, and binds its matrices to ids.

use fedra_common::Result;
use fedra_common::data::compressed::CompressionMode;
use fedra_common::policy::Release;
use fedra_common::protocol::udf::{Open, Source};

use super::{Session, SessionValue};
use crate::access::Grant;
use crate::release::guard::PrivacyLabel;
use crate::release::reply::ReplyBuilder;

impl Session {
    /// Carries out one open of a request. A failure becomes a fault in the reply.
    pub(super) fn open(&mut self, Open { id, source, texts, mode }: Open, may_compute: bool, reply: &mut ReplyBuilder) {
        let grant = self.grant(source, texts.is_some(), mode, may_compute);
        let Some(grant) = reply.report(id, grant) else { return };
        let (shape, people) = (grant.file.cells.shape(), &grant.file.people);
        let provenance = self.usage.add(&grant.data_set, grant.column_names(), shape, grant.person.as_deref());
        let mut layers = vec![(id, grant.file.cells.clone())];
        if let Some(([codes, checks], texts)) = texts.zip(grant.file.texts.as_ref()) {
            layers.extend([(codes, texts.codes.clone().into()), (checks, texts.checks.clone().into())]);
            self.decoder.add(texts, people.clone(), grant.policy, provenance.columns());
        }
        reply.add_opened(&layers, &grant, may_compute && self.usage.allows(provenance.columns()));
        reply.add_fingerprint(id, grant.file.mark, grant.policy);
        for (id, matrix) in layers {
            let (label, provenance) = (PrivacyLabel::of_rows(shape, grant.policy, people.clone()), provenance.clone());
            if let Some(monitor) = &mut self.monitor {
                monitor.opened(&grant.data_set, &label, &provenance);
            }
            self.values.insert(id, SessionValue { matrix, label, provenance, file: Some(grant.file.clone()) });
        }
    }

    /// Loads a file, if the site's rules and the job's approval allow it.
    fn grant(&mut self, source: Source, as_frame: bool, mode: CompressionMode, may_compute: bool) -> Result<Grant> {
        let (config, catalog) = (self.access.config.clone(), &self.state.catalog);
        if let Some(stand_in) = config.stand_in(&self.access.caller.site) {
            return stand_in.grant(self.access.open(
                &stand_in.source(source),
                as_frame,
                CompressionMode::Plain,
                catalog,
                &self.usage,
            )?);
        }
        let (grant, caller) = (self.access.open(&source, as_frame, mode, catalog, &self.usage)?, &self.access.caller);
        let is_under_approval =
            may_compute && config.needs_approval(&caller.analyst) && grant.policy.release == Release::Aggregates;
        if is_under_approval && !self.size_checked.contains(&grant.data_set) {
            let rows = grant.file.cells.shape().rows;
            let size = [rows, grant.file.people.as_ref().map_or(rows, |people| people.count())];
            self.state.gate.check_size(caller, &grant.data_set, size, grant.policy.min_rows)?;
            self.size_checked.insert(grant.data_set.clone());
        }
        Ok(grant)
    }
}
