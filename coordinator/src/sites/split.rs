//! Splits a request that would exceed a site's limits into several that do not. The results are the same, since none
//! depends on which ops share a pass, but a value that one part makes for another has to be stored in between.

use std::collections::{HashMap, HashSet, VecDeque};
use std::mem::take;
use std::time::Duration;

use fedra_common::data::frame::TextList;
use fedra_common::memory::Buffer;
use fedra_common::protocol::udf::{Reply, Request, Step, ValueId};
use fedra_common::{Error, Result};

/// A site's limits on one request.
#[derive(Clone, Copy)]
pub struct RequestLimits {
    /// The most steps, and likewise the most opens and the most fetches.
    pub steps: usize,
    /// The most bytes of operands.
    pub bytes: usize,
    /// Whether the site counts rows itself, in an input that an earlier request must have made.
    pub counts_rows: bool,
}

pub struct Split {
    parts: VecDeque<Request>,
    /// The steps of the whole request, in order.
    steps: Vec<ValueId>,
    times: HashMap<ValueId, Duration>,
    /// The steps of the part that was sent last.
    sent: Vec<ValueId>,
    failed: HashMap<ValueId, Error>,
    /// Every value that some part tells the site to keep.
    kept: Vec<ValueId>,
    /// The intermediate values that the last part still reads, so that only a later request can free them.
    leftovers: Vec<ValueId>,
    reply: Reply,
    /// The texts of each reply so far.
    texts: Vec<TextList>,
}

impl RequestLimits {
    pub fn allow(self, request: &Request) -> bool {
        let steps: usize = request.steps.iter().map(Step::weight).sum();
        let bytes: usize = request.operands.iter().map(|(_, matrix)| matrix.bytes()).sum();
        let summed: usize = request.masking.sums.iter().map(|sum| sum.ids.len()).sum();
        let most = steps.max(request.opens.len()).max(request.fetch.len()).max(summed);
        most <= self.steps && bytes <= self.bytes && !self.starts(&request.steps).any(|starts| starts)
    }

    /// For each step, whether it must start a request, because it counts rows in a step since the last that does.
    fn starts(self, steps: &[Step]) -> impl Iterator<Item = bool> {
        let mut made = HashSet::new();
        steps.iter().filter(move |_| self.counts_rows).map(move |step| {
            let starts = step.op.counted_input().is_some_and(|input| made.contains(&step.inputs[input]));
            if starts {
                made.clear();
            }
            made.insert(step.id);
            starts
        })
    }
}

/// Adds each item to the last part, or to a new one if that would exceed the limit. An item that exceeds it alone is
/// left for the site to refuse.
fn fill<T>(
    parts: &mut Vec<Request>,
    items: Vec<T>,
    limit: usize,
    weight: impl Fn(&T) -> usize,
    list: impl Fn(&mut Request) -> &mut Vec<T>,
) {
    let mut taken: usize = list(parts.last_mut().expect("there is a part")).iter().map(&weight).sum();
    for item in items {
        if taken > 0 && taken + weight(&item) > limit {
            parts.push(Request::default());
            taken = 0;
        }
        taken += weight(&item);
        list(parts.last_mut().expect("there is a part")).push(item);
    }
}

fn prepend<T>(all: &mut Vec<T>, mut earlier: Vec<T>) {
    earlier.append(all);
    *all = earlier;
}

impl Split {
    pub fn new(mut request: Request, limits: RequestLimits) -> Self {
        let steps: Vec<ValueId> = request.steps.iter().map(|step| step.id).collect();
        let mut kept: Vec<ValueId> = request.operands.iter().map(|(id, _)| *id).collect();
        let (free, audit_note) = (take(&mut request.free), take(&mut request.audit_note));
        let (sums, masking) = (take(&mut request.masking.sums), take(&mut request.masking));
        let mut parts = vec![Request { free, audit_note, masking, ..Request::default() }];
        fill(&mut parts, take(&mut request.opens), limits.steps, |_| 1, |part| &mut part.opens);
        fill(&mut parts, take(&mut request.operands), limits.bytes, |(_, it)| it.bytes(), |part| &mut part.operands);
        let starts = Vec::from_iter(limits.starts(&request.steps).enumerate().filter(|(_, it)| *it).map(|(at, _)| at));
        let runs = Vec::from_iter(starts.into_iter().rev().map(|start| request.steps.split_off(start)));
        fill(&mut parts, take(&mut request.steps), limits.steps, Step::weight, |part| &mut part.steps);
        for run in runs.into_iter().rev() {
            parts.push(Request::default());
            fill(&mut parts, run, limits.steps, Step::weight, |part| &mut part.steps);
        }

        let (mut made_in, mut last_read_in) = (HashMap::new(), HashMap::new());
        for (at, step) in parts.iter().enumerate().flat_map(|(at, part)| part.steps.iter().map(move |it| (at, it))) {
            made_in.insert(step.id, at);
            last_read_in.extend(step.inputs.iter().map(|&input| (input, at)));
        }
        let [keep, withhold, withhold_alone] = [&mut request.keep, &mut request.withhold, &mut request.withhold_alone]
            .map(|ids| HashSet::<_>::from_iter(take(ids)));
        let (own, older): (Vec<_>, _) = take(&mut request.fetch).into_iter().partition(|id| made_in.contains_key(id));
        for id in own {
            parts[made_in[&id]].fetch.push(id);
        }
        fill(&mut parts, older, limits.steps, |_| 1, |part| &mut part.fetch);
        fill(&mut parts, sums, limits.steps, |sum| sum.ids.len(), |part| &mut part.masking.sums);

        let mut leftovers = Vec::new();
        for &id in &steps {
            let (made_in, last_read_in) = (made_in[&id], last_read_in.get(&id).copied().unwrap_or(0));
            parts[made_in].withhold.extend(withhold.get(&id));
            parts[made_in].withhold_alone.extend(withhold_alone.get(&id));
            if keep.contains(&id) || last_read_in > made_in {
                parts[made_in].keep.push(id);
                kept.push(id);
            }
            if !keep.contains(&id) && last_read_in > made_in {
                parts.get_mut(last_read_in + 1).map_or(&mut leftovers, |next| &mut next.free).push(id);
            }
        }

        // The request's other fields go with the last part, since they may need any of its values.
        let (last, Request { decode_strings, stores, paired, describe, .. }) = (parts.pop(), request);
        parts.extend(last.map(|last| Request { decode_strings, stores, paired, describe, ..last }));
        let (times, sent, failed, reply, texts) = Default::default();
        Self { parts: parts.into(), steps, times, sent, failed, kept, leftovers, reply, texts }
    }

    /// The next part. A step whose input has failed in an earlier one fails with it, as it would have at the site.
    pub fn next_part(&mut self) -> Option<Request> {
        let mut part = self.parts.pop_front()?;
        part.steps.retain(|step| {
            let Some(error) = step.inputs.iter().find_map(|input| self.failed.get(input)).cloned() else { return true };
            self.reply.faults.push((step.id, error.clone()));
            self.failed.insert(step.id, error);
            false
        });
        for ids in [&mut part.keep, &mut part.fetch, &mut part.withhold, &mut part.withhold_alone] {
            ids.retain(|id| !self.failed.contains_key(id));
        }
        self.sent = part.steps.iter().map(|step| step.id).collect();
        Some(part)
    }

    /// Takes in the reply to the part that was sent last.
    pub fn answered(&mut self, mut reply: Reply) {
        self.times.extend(self.sent.iter().copied().zip(take(&mut reply.step_times)));
        self.failed.extend(reply.faults.iter().cloned());
        self.texts.push(take(&mut reply.texts));
        let earlier = std::mem::replace(&mut self.reply, reply);
        prepend(&mut self.reply.opened, earlier.opened);
        prepend(&mut self.reply.values, earlier.values);
        prepend(&mut self.reply.faults, earlier.faults);
        prepend(&mut self.reply.fingerprints, earlier.fingerprints);
        prepend(&mut self.reply.shares, earlier.shares);
        prepend(&mut self.reply.sealed_keys, earlier.sealed_keys);
        self.reply.busy += earlier.busy;
    }

    /// The reply to the whole request, and the values that the site can free.
    pub fn finish(self) -> (Result<Reply>, Vec<ValueId>) {
        let step_times = self.steps.iter().map(|id| self.times.get(id).copied().unwrap_or_default()).collect();
        let texts = Buffer::collect_all(self.texts.iter().flat_map(TextList::bytes).copied()).map(TextList::from_bytes);
        (texts.map(|texts| Reply { step_times, texts, ..self.reply }), self.leftovers)
    }

    /// Ends a request of which the site has refused a part, so that it fails as a whole. Gives the values that the site
    /// can free.
    pub fn abandon(self) -> Vec<ValueId> {
        self.kept
    }
}
