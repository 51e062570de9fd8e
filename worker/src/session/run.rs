//! Runs a prepared request, and makes its reply.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;

use fedra_common::data::Stored;
use fedra_common::exec::{Output, Partial};
use fedra_common::op::Form;
use fedra_common::protocol::udf::{Reply, Store, ValueId};
use fedra_common::{Error, ErrorKind, Result, bail};

use super::admit::AdmittedStep;
use super::prepare::PreparedRequest;
use super::{Session, SessionValue};
use crate::cohort::KeptPartial;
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
            sums,
            mut reply,
            ..
        } = request;
        evaluation.run(cancelled);
        for &id in &steps {
            if let Some(Err(error)) = evaluation.outcome(id) {
                let hides_rows = admitted.remove(&id).and_then(|step| step.recipe).is_some_and(|it| it.hides_rows());
                reply.fail(id, if hides_rows { without_sizes(error.clone()) } else { error.clone() });
            }
        }
        for id in fetch {
            let (usage, monitor) = (&mut self.usage, self.monitor.as_mut());
            if let Some(step @ AdmittedStep { label, provenance, .. }) = admitted.get(&id) {
                match evaluation.outcome(id) {
                    Some(Ok(Output::Partial(Partial::Distinct(distinct)))) if label.is_masked() => {
                        self.offer(id, distinct, step, &mut reply);
                    }
                    Some(Ok(output)) => {
                        reply.release(id, label.check_release(output), label, provenance, usage, monitor)
                    }
                    Some(Err(_)) | None => {}
                }
            } else if let Some(SessionValue { matrix, label, provenance, .. }) = self.values.get(&id) {
                let checked = label.check_release(&Output::Matrix(matrix.clone()));
                reply.release(id, checked, label, provenance, usage, monitor);
            }
        }
        let kept_partials =
            keep.iter().filter_map(|&id| match admitted.get(&id).and_then(|_| evaluation.outcome(id))? {
                Ok(Output::Partial(partial)) => Some((id, partial)),
                Ok(Output::Matrix(_)) | Err(_) => None,
            });
        let examined = self.examine(&steps, &admitted, &reply, kept_partials.collect());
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
            if let Some(step) = admitted.remove(&id)
                && let Some(Ok(output)) = evaluation.outcome(id)
            {
                self.keep(id, step, output.clone());
            }
        }
        self.share(sums, &mut reply);
        for store in stores {
            if let Err(error) = self.store(&store, &mut reply) {
                reply.fail(store.ids[0], error);
            }
        }
        self.state.metrics.request_seconds.observe(started.elapsed().as_secs_f64());
        // A step's time would tell how many rows it has.
        let timed = steps.iter().filter(|_| self.membership.is_none());
        reply.set_times(timed.map(|&id| evaluation.time(id)).collect(), started.elapsed());
        (reply, examined)
    }

    fn keep(&mut self, id: ValueId, step: AdmittedStep, output: Output<Stored>) {
        let AdmittedStep { label, provenance, op, home, recipe, .. } = step;
        match (output, &mut self.membership, recipe) {
            (Output::Matrix(matrix), _, recipe) => {
                self.values.insert(id, SessionValue { matrix, label, provenance, home, recipe, file: None });
            }
            (Output::Partial(partial), Some(membership), Some(recipe)) => {
                membership.partials.insert(id, KeptPartial { op, partial, label, provenance, recipe });
            }
            (Output::Partial(_), ..) => unreachable!("only a member of a cohort may keep a partial result"),
        }
    }

    /// Goes over the steps that have not failed: unlocks the texts among the distinct values that were released, and
    /// raises flags. A partial result that is `kept` for a sum counts as released.
    fn examine(
        &mut self,
        steps: &[ValueId],
        admitted: &HashMap<ValueId, AdmittedStep>,
        reply: &ReplyBuilder,
        kept: HashMap<ValueId, &Partial>,
    ) -> Result<()> {
        let released: HashMap<_, _> = reply.released().collect();
        let steps = || steps.iter().filter_map(|id| Some((admitted.get(id)?, released.get(id), kept.get(id))));
        for (step, released, _) in steps() {
            if let Some(Output::Partial(Partial::Distinct(codes))) = released {
                self.decoder.unlock(codes, step.provenance.columns())?;
            }
        }
        let Some(monitor) = &mut self.monitor else { return Ok(()) };
        for (step, released, kept) in steps() {
            let Some(probe) = &step.probe else { continue };
            let disposition = match (step.op.form(), released, kept) {
                (Form::Reducing, _, Some(&partial)) | (Form::Reducing, Some(Output::Partial(partial)), _) => {
                    Disposition::Released(partial)
                }
                (Form::Reducing, ..) => Disposition::Refused,
                (Form::RowWise | Form::Whole, ..) => Disposition::Kept,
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

/// An error for lack of room says how much was needed, and so how many rows there are.
fn without_sizes(error: Error) -> Error {
    if error.kind != ErrorKind::TooLarge {
        return error;
    }
    Error { message: "not enough memory or disk for a step".into(), private: Some(error.message), ..error }
}
