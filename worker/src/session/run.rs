//! Runs a prepared request, and makes its reply.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;

use fedra_common::exec::{Output, Partial};
use fedra_common::op::Form;
use fedra_common::protocol::udf::{Reply, Store, ValueId};
use fedra_common::{ErrorKind, Result, bail};

use super::admit::AdmittedStep;
use super::prepare::PreparedRequest;
use super::{Session, SessionValue};
use crate::release::flags::Disposition;
use crate::release::provenance::Provenance;
use crate::release::reply::{ReplyBuilder, with_memory_help};

impl Session {
    /// The reply to a request, or to one that did not pass its checks. Either is in the audit log by then.
    pub fn reply(&mut self, request: Result<PreparedRequest>, cancelled: &AtomicBool) -> Result<Reply> {
        let (mut reply, outcome) = match request {
            Ok(request) => {
                let (reply, examined) = self.run(request, cancelled);
                let outcome = examined.map_err(with_memory_help).and_then(|()| self.recheck_approval(&reply));
                (reply, outcome)
            }
            Err(error) if error.kind == ErrorKind::Invalid => {
                (ReplyBuilder::default(), Err(error.within("malformed request")))
            }
            Err(error) => (ReplyBuilder::default(), Err(with_memory_help(error))),
        };
        if let Err(error) = &outcome {
            reply.retract(error);
        }
        let reply = reply.finish(&self.state.audit_log, &self.access.caller, &mut self.usage, self.monitor.as_mut())?;
        outcome.map(|()| reply)
    }

    /// Runs the steps, then releases, keeps and stores their results. An error is a failure to look for flags, without
    /// which nothing may leave.
    fn run(&mut self, request: PreparedRequest, cancelled: &AtomicBool) -> (ReplyBuilder, Result<()>) {
        let PreparedRequest {
            started,
            mut evaluation,
            steps,
            mut admitted,
            keep,
            fetch,
            decode_strings,
            stores,
            mut reply,
            ..
        } = request;
        evaluation.run(cancelled);
        for &id in &steps {
            if let Some(Err(error)) = evaluation.outcome(id) {
                reply.fail(id, error.clone());
                admitted.remove(&id);
            }
        }
        for id in fetch {
            let (usage, monitor) = (&mut self.usage, self.monitor.as_mut());
            if let Some(AdmittedStep { label, provenance, .. }) = admitted.get(&id) {
                if let Some(Ok(output)) = evaluation.outcome(id) {
                    reply.release(id, output, label, provenance, usage, monitor);
                }
            } else if let Some(SessionValue { matrix, label, provenance, .. }) = self.values.get(&id) {
                reply.release(id, &Output::Matrix(matrix.clone()), label, provenance, usage, monitor);
            }
        }
        let examined = self.examine(&steps, &admitted, &reply);
        if let Some((id, codes)) = decode_strings {
            reply.release_strings(
                id,
                &codes,
                &self.decoder,
                &mut self.usage,
                self.access.data_sets().cloned().collect(),
            );
        }
        for id in keep {
            if let Some(AdmittedStep { label, provenance, home, .. }) = admitted.remove(&id)
                && let Some(Ok(Output::Matrix(matrix))) = evaluation.outcome(id)
            {
                self.values.insert(id, SessionValue { matrix: matrix.clone(), label, provenance, home, file: None });
            }
        }
        for store in stores {
            if let Err(error) = self.store(&store, &mut reply) {
                reply.fail(store.ids[0], error);
            }
        }
        self.state.metrics.request_seconds.observe(started.elapsed().as_secs_f64());
        reply.set_times(steps.iter().map(|&id| evaluation.time(id)).collect(), started.elapsed());
        (reply, examined)
    }

    /// Goes over the steps that have not failed: unlocks the texts among the distinct values that were released, and
    /// raises flags.
    fn examine(
        &mut self,
        steps: &[ValueId],
        admitted: &HashMap<ValueId, AdmittedStep>,
        reply: &ReplyBuilder,
    ) -> Result<()> {
        let released: HashMap<_, _> = reply.released().collect();
        let steps = || steps.iter().filter_map(|id| Some((admitted.get(id)?, released.get(id))));
        for (step, released) in steps() {
            if let Some(Output::Partial(Partial::Distinct(codes))) = released {
                self.decoder.unlock(codes, step.provenance.columns())?;
            }
        }
        let Some(monitor) = &mut self.monitor else { return Ok(()) };
        for (step, released) in steps() {
            let Some(probe) = &step.probe else { continue };
            let disposition = match (step.form, released) {
                (Form::Reducing, Some(Output::Partial(partial))) => Disposition::Released(partial),
                (Form::Reducing, _) => Disposition::Refused,
                (Form::RowWise | Form::Whole, _) => Disposition::Kept,
            };
            monitor.examine(probe, &step.provenance, disposition, &self.usage)?;
        }
        Ok(())
    }

    /// Writes values of the session to a file at the site.
    fn store(&mut self, store: &Store, reply: &mut ReplyBuilder) -> Result<()> {
        let Some(parts) = store.ids.iter().map(|id| self.values.get(id)).collect::<Option<Vec<_>>>() else {
            bail!("a value to store is not there");
        };
        for part in &parts {
            self.usage.use_at_site(part.provenance.columns())?;
        }
        let data_sets = Provenance::data_sets_of(parts.iter().map(|part| &part.provenance));
        let cells = parts.iter().map(|part| part.matrix.whole()).collect::<Result<Vec<_>>>();
        let cells = cells.map_err(|error| error.within("`write` cannot stream these rows"))?;
        reply
            .add_stored_file(&self.output.store(store, &Vec::from_iter(&cells), &data_sets, &self.access)?, &data_sets);
        Ok(())
    }
}
