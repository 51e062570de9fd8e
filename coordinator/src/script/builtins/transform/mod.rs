//! `transformencode`, `transformapply` and `transformdecode`.
//!
//! Encoding learns a [`Meta`] and then applies it, as any later call would, so the two cannot disagree.

mod apply;
mod decode;
mod learn;
mod meta;
mod spec;

use std::ops::Range;
use std::rc::Rc;

use fedra_common::op::{Axis, Op};
use fedra_common::{Result, ensure};
use fedra_planner::graph::{Graph, Tensor};

use self::meta::Meta;
use self::spec::{Coding, Treatment};
use super::Invocation;
use crate::script::frame::{Frame, columns};
use crate::script::value::{Text, Value};
use crate::script_error::ScriptResult;

impl Invocation<'_, '_> {
    pub(super) fn transform_encode(&mut self) -> ScriptResult<Vec<Value>> {
        let frame: Rc<Frame> = self.get("target")?;
        let treatments = self.treatments(&frame)?;
        let meta = learn::learn(self.engine, &frame, &treatments)?;
        let encoded = apply::apply(self.engine, &frame, &treatments, &meta)?;
        Ok(vec![Value::Matrix(encoded), meta.to_frame(self.engine)?.into()])
    }

    pub(super) fn transform_apply(&mut self) -> ScriptResult<Value> {
        let (frame, meta): (Rc<Frame>, Rc<Frame>) = (self.get("target")?, self.get("meta")?);
        let (ours, theirs) = (frame.columns.len(), meta.columns.len());
        ensure!(ours == theirs, "`target` has {ours} columns, but `meta` describes {theirs}");
        columns::ensure_same_order(&frame.columns, &meta.columns)?;
        let (treatments, meta) = (self.treatments(&frame)?, Meta::of(&self.engine.fetch(&meta)?));
        for (col, _) in treatments.iter().enumerate().filter(|(_, treatment)| treatment.coding == Coding::Recode) {
            meta.ensure_categories(col)?;
        }
        Ok(Value::Matrix(apply::apply(self.engine, &frame, &treatments, &meta)?))
    }

    pub(super) fn transform_decode(&mut self) -> ScriptResult<Value> {
        let (encoded, meta): (Tensor, Rc<Frame>) = (self.get("target")?, self.get("meta")?);
        let (treatments, meta) = (self.treatments(&meta)?, Meta::of(&self.engine.fetch(&meta)?));
        Ok(decode::decode(self.engine, &encoded, &treatments, &meta)?.into())
    }

    fn treatments(&mut self, frame: &Frame) -> ScriptResult<Vec<Treatment>> {
        ensure!(!frame.columns.is_empty(), "`{}` needs a frame with columns", self.name);
        let text: Text = self.get("spec")?;
        Ok(spec::parse(&text, &frame.columns).map_err(|error| error.within("`spec`"))?)
    }
}

/// Each column that is treated, alone, and each run of those that only pass through.
fn runs(treatments: &[Treatment]) -> impl Iterator<Item = (Range<usize>, &Treatment)> {
    treatments.chunk_by(|a, b| *a == Treatment::default() && a == b).scan(0, |end, run| {
        *end += run.len();
        Some((*end - run.len()..*end, &run[0]))
    })
}

/// Columns made from a matrix that is split by columns are stored as its own are, so that joining moves none.
fn stored_like(graph: &mut Graph, source: &Tensor, columns: Tensor) -> Result<Tensor> {
    if source.split() != Some(Axis::Cols) || columns.is_transposed() {
        return Ok(columns);
    }
    Ok(graph.apply(Op::Transpose, &[columns])?.t())
}
