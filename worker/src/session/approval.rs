//! Holds a job to its steward's approval, before a request runs and again before its reply leaves.

use fedra_common::Result;
use fedra_common::protocol::udf::Request;

use super::Session;
use crate::release::reply::ReplyBuilder;

impl Session {
    /// Checks a request against the job's current approval, and returns whether the job may compute. A job that names
    /// no script needs no approval to look at names and shapes.
    pub(super) fn check_approval(&mut self, request: &Request) -> Result<bool> {
        let (caller, authorizer) = (&self.access.caller, &self.state.authorizer);
        if !self.access.config.needs_approval(&caller.analyst) {
            self.usage.limit_to(None);
            return Ok(true);
        }
        let Request { opens, steps, fetch, stores, decode_strings, paired, masking, .. } = request;
        let computes = !(steps.is_empty()
            && fetch.is_empty()
            && stores.is_empty()
            && decode_strings.is_none()
            && masking.sums.is_empty()
            && paired.is_none());
        if !computes && (opens.is_empty() || caller.script.is_empty()) {
            return Ok(false);
        }
        self.usage.limit_to(Some(authorizer.scope(caller, &mut self.approval)?));
        // A run is counted only now, so that a job which another site turns away uses up none.
        if computes && !self.has_counted_run {
            authorizer.count_run(caller)?;
            self.has_counted_run = true;
        }
        Ok(true)
    }

    /// Checks the site's rules and the approval again, since either may have changed while a request ran.
    pub(super) fn recheck_approval(&mut self, reply: &ReplyBuilder) -> Result<()> {
        self.access.update_config(self.state.config())?;
        if !self.access.config.needs_approval(&self.access.caller.analyst) || !reply.releases_anything() {
            return Ok(());
        }
        self.usage.limit_to(Some(self.state.authorizer.scope(&self.access.caller, &mut self.approval)?));
        self.usage.check_used()
    }
}
