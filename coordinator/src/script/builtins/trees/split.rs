//! The best split of a node, from its histogram. The gain is that of Chen and Guestrin (2016): by how much a Newton step
//! in each child lowers the loss, under a penalty on the squares of the leaves.

use std::ops::{Add, Sub};

use fedra_common::op::BIN_FIELDS;

/// A gain below this share of the children's scores is rounding error.
const NOISE: f64 = 1e-12;

pub struct Feature {
    /// How many bins it has, with that of the missing values.
    pub bins: usize,
    /// Whether the bins are stretches of numbers, and not categories.
    pub is_ordered: bool,
}

pub struct SplitRules {
    pub features: Vec<Feature>,
    /// What the histograms' gradients and curvatures were multiplied by.
    pub scales: [f64; 2],
    pub least_people: f64,
    pub least_curvature: f64,
    pub penalty: f64,
}

/// The sums of some rows, in the units of a histogram. They are whole numbers, so they add and subtract exactly.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Sums {
    pub gradient: f64,
    pub curvature: f64,
    pub people: f64,
}

pub struct Split {
    pub feature: usize,
    pub goes_right: [bool; 256],
    pub children: [Sums; 2],
    pub gain: f64,
}

/// A way to part a feature's bins, once they are put in order.
#[derive(Clone, Copy)]
struct Candidate {
    /// How many of them go left, and whether the missing values join those.
    count: usize,
    has_missing: bool,
    left: Sums,
    score: f64,
}

impl SplitRules {
    /// The sums of all rows in a histogram, which each feature has once.
    pub fn total(&self, histogram: &[f64]) -> Sums {
        histogram.as_chunks().0[..self.features[0].bins].iter().map(Sums::of).fold(Sums::default(), Sums::add)
    }

    /// The Newton step for these rows.
    pub fn step(&self, sums: Sums) -> f64 {
        let curvature = sums.curvature / self.scales[1] + self.penalty;
        if curvature > 0.0 { -sums.gradient / self.scales[0] / curvature + 0.0 } else { 0.0 }
    }

    /// Whether a node is large enough for two children.
    pub fn may_split(&self, sums: Sums) -> bool {
        sums.people >= 2.0 * self.least_people && sums.curvature / self.scales[1] >= 2.0 * self.least_curvature
    }

    /// Twice the loss that a step saves, in the histogram's units.
    fn score(&self, sums: Sums) -> f64 {
        sums.gradient * sums.gradient / (sums.curvature + self.penalty * self.scales[1])
    }

    /// Of splits that gain the same, the first wins.
    pub fn best(&self, histogram: &[f64], total: Sums) -> Option<Split> {
        let (mut rest, mut best) = (histogram.as_chunks().0, None);
        let unsplit = if total.gradient == 0.0 { 0.0 } else { self.score(total) };
        let mut to_beat = unsplit * (1.0 + NOISE);
        for (number, feature) in self.features.iter().enumerate() {
            let bins = rest.split_off(..feature.bins).expect("a histogram has every feature's bins");
            let found = match feature.is_ordered {
                true => self.scan(bins[1..].iter().map(Sums::of), Sums::of(&bins[0]), total, to_beat),
                false => self.scan(
                    self.by_step(bins).iter().map(|&bin| Sums::of(&bins[bin])),
                    Sums::default(),
                    total,
                    to_beat,
                ),
            };
            if let Some(candidate) = found {
                (to_beat, best) = (candidate.score, Some((number, bins, candidate)));
            }
        }
        let (feature, bins, Candidate { count, has_missing, left, score }) = best?;

        // What no row of the node had goes with the larger child, unless its place among numbers decides.
        let (right, mut goes_right) = (total - left, [false; 256]);
        goes_right[..bins.len()].fill(right.people > left.people);
        if self.features[feature].is_ordered {
            (1..bins.len()).for_each(|bin| goes_right[bin] = bin > count);
            if Sums::of(&bins[0]) != Sums::default() {
                goes_right[0] = !has_missing;
            }
        } else {
            self.by_step(bins).into_iter().enumerate().for_each(|(rank, bin)| goes_right[bin] = rank >= count);
        }
        let gain = (score - unsplit) / self.scales[0] * self.scales[1] / self.scales[0] / 2.0;
        Some(Split { feature, goes_right, children: [left, right], gain })
    }

    /// The categories that the node has, by their steps. The best split parts that order (Fisher, 1958).
    fn by_step(&self, bins: &[[f64; BIN_FIELDS]]) -> Vec<usize> {
        let mut order = Vec::from_iter((0..bins.len()).filter(|&bin| Sums::of(&bins[bin]) != Sums::default()));
        order.sort_by(|&a, &b| self.step(Sums::of(&bins[a])).total_cmp(&self.step(Sums::of(&bins[b]))));
        order
    }

    /// The best place to part some bins, if it beats this score.
    fn scan(
        &self,
        bins: impl Iterator<Item = Sums>,
        missing: Sums,
        total: Sums,
        mut to_beat: f64,
    ) -> Option<Candidate> {
        // A curvature is a whole number here, and must not be 0.
        let least_curvature = (self.least_curvature * self.scales[1]).max(1.0);
        let is_enough = |sums: Sums| sums.people >= self.least_people && sums.curvature >= least_curvature;
        let (mut below, mut best, has_gaps) = (Sums::default(), None, missing != Sums::default());
        for (bin, count) in bins.zip(1..) {
            below = below + bin;
            for has_missing in [false, true].into_iter().take(1 + usize::from(has_gaps)) {
                let left = if has_missing { below + missing } else { below };
                let score = self.score(left) + self.score(total - left);
                if score > to_beat && is_enough(left) && is_enough(total - left) {
                    (to_beat, best) = (score, Some(Candidate { count, has_missing, left, score }));
                }
            }
        }
        best
    }
}

impl Sums {
    fn of(&[gradient, curvature, people]: &[f64; BIN_FIELDS]) -> Self {
        Self { gradient, curvature, people }
    }
}

impl Add for Sums {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::of(&[self.gradient + other.gradient, self.curvature + other.curvature, self.people + other.people])
    }
}

impl Sub for Sums {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::of(&[self.gradient - other.gradient, self.curvature - other.curvature, self.people - other.people])
    }
}
