//! Values as a site holds them, and the one door through which they leave.

use std::sync::Arc;

use fedra_common::disclosure::{Policy, Release};
use fedra_common::udf::{Reply, ValueId};
use fedra_common::{Matrix, Result};

use crate::catalog::Loaded;
use crate::guard::Standing;
use crate::texts::Glossaries;

#[derive(Clone)]
pub struct Held {
    pub matrix: Matrix,
    pub standing: Standing,
    /// Keeps a file in the cache while a job has it open.
    pub _file: Option<Arc<Loaded>>,
}

/// A reply in the making, whose values can only be added through the release check.
#[derive(Default)]
pub struct Answer {
    reply: Reply,
}

impl Answer {
    pub fn release(&mut self, id: ValueId, value: &Held) {
        if let Some(released) = self.report(id, value.standing.clear(&value.matrix)) {
            self.reply.values.push((id, released.into_matrix()));
        }
    }

    /// Unlocks the texts of the codes among a step's distinct values, if those have been released.
    pub fn unlock(&mut self, id: ValueId, glossaries: &mut Glossaries) {
        let released = self.reply.values.iter().find(|(released, _)| *released == id);
        let outcome = released.map_or(Ok(()), |(_, levels)| glossaries.unlock(levels));
        self.report(id, outcome);
    }

    /// The texts come in the order of the codes, so those must be free to leave too.
    pub fn tell(&mut self, id: ValueId, codes: &Held, glossaries: &Glossaries) {
        let cleared = codes.standing.clear(&codes.matrix);
        let texts = cleared.and_then(|codes| glossaries.look_up(codes.into_matrix().stored()));
        self.reply.texts = self.report(id, texts).unwrap_or_default();
    }

    /// Passes a success on. A failure goes into the reply and, with its private part, into the site's own log.
    pub fn report<T>(&mut self, id: ValueId, outcome: Result<T>) -> Option<T> {
        let error = match outcome {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        if self.reply.faults.last().is_none_or(|(_, last)| *last != error) {
            tracing::warn!(value = id, kind = ?error.kind, reason = ?error.to_string(), "not served");
        }
        self.reply.faults.push((id, error));
        None
    }

    /// Shapes are not secret. The number of zeros is, so the density is only a power of two.
    pub fn describe(&mut self, id: ValueId, cells: &Matrix, file: &Loaded, policy: Policy) {
        let shape = cells.shape();
        // A file's only line may be a record that was taken for a header.
        let has_names = shape.rows > 0 || policy.release == Release::Rows;
        let density = (cells.stored().len().max(1) as f64 / shape.cells().max(1) as f64).log2().ceil().exp2();
        self.reply.opened.push(fedra_common::udf::Opened {
            id,
            shape,
            density,
            column_names: if has_names { file.column_names.clone() } else { Vec::new() },
            column_types: file.texts.as_ref().map_or_else(Vec::new, |texts| texts.column_types.clone()),
            policy,
        });
    }

    pub fn finish(self, step_times: Vec<std::time::Duration>, busy: std::time::Duration) -> Reply {
        Reply { step_times, busy, ..self.reply }
    }
}
