//! Distribution functions and their inverses.

/// A cumulative distribution function, or its inverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Probability {
    pub distribution: Distribution,
    /// Whether it goes from a probability to its quantile.
    pub inverse: bool,
    /// Whether probabilities are those of the upper tail.
    pub upper: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Distribution {
    Normal,
    Student,
    ChiSquared,
    Fisher,
    Exponential,
}

impl Probability {
    pub(super) fn name(self) -> [&'static str; 2] {
        [self.distribution.name(), if self.inverse { "icdf" } else { "cdf" }]
    }
}

impl Distribution {
    pub const ALL: [Self; 5] = [Self::Normal, Self::Student, Self::ChiSquared, Self::Fisher, Self::Exponential];

    pub fn name(self) -> &'static str {
        match self {
            Self::Normal => "normal",
            Self::Student => "t",
            Self::ChiSquared => "chisq",
            Self::Fisher => "f",
            Self::Exponential => "exp",
        }
    }

    /// The parameters' names and defaults, in the order of the op's inputs after the first. All but a mean must be
    /// above zero.
    pub fn parameters(self) -> &'static [(&'static str, Option<f64>)] {
        match self {
            Self::Normal => &[("mean", Some(0.0)), ("sd", Some(1.0))],
            Self::Student | Self::ChiSquared => &[("df", None)],
            Self::Fisher => &[("df1", None), ("df2", None)],
            Self::Exponential => &[("rate", Some(1.0))],
        }
    }
}
