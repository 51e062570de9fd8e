//! Constant, sequential and random matrices. A cell depends on its position alone, never on the range asked for.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use statrs::distribution::{Discrete, DiscreteCDF, Poisson};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::data::BLOCK_ROWS;
use crate::data::matrix::{SparseBuilder, prefers_sparse};
use crate::op::{Generator, RandomDistribution};
use crate::{Dense, Error, Matrix, Result, Shape, Sparse};

pub fn generate(generator: Generator, first_row: usize, shape: Shape) -> Result<Matrix> {
    // The choice of dense or sparse ignores the number of rows, so that all blocks of one matrix come out alike.
    let any_block = Shape::new(BLOCK_ROWS, shape.cols);
    let is_sparse = |density: f64| prefers_sparse(any_block, (density * any_block.cells() as f64) as usize);
    Ok(match generator {
        _ if shape.cols == 0 => Dense::filled(shape, 0.0)?.into(),
        Generator::Fill(value) if value.0 == 0.0 && is_sparse(0.0) => Sparse::zeros(shape)?.into(),
        Generator::Fill(value) => Dense::filled(shape, value.0 + 0.0)?.into(),
        Generator::Site => crate::bail!("only a member of a cohort has a position in it"),
        Generator::Sequence { from, step } => {
            Dense::from_fn(shape, |row, _| from.0 + step.0 * (first_row + row) as f64)?.into()
        }
        Generator::Permutation { range, seed } => {
            let shuffle = Shuffle::new(range, seed);
            Dense::from_fn(shape, |row, _| (shuffle.at((first_row + row) as u64) + 1) as f64)?.into()
        }
        Generator::Random { distribution, density, seed } => {
            let (quantile, mut random) = (Quantile::of(distribution)?, ChaCha8Rng::seed_from_u64(seed));
            if density.0 == 1.0 {
                random.set_word_pos(2 * first_row as u128 * shape.cols as u128);
                return Ok(Dense::from_fn(shape, |_, _| quantile.at(uniform(&mut random)))?.into());
            }
            let sparse = Matrix::from(sparse_random(&quantile, density.0, random, first_row, shape)?);
            if is_sparse(density.0) { sparse } else { sparse.to_dense()?.into_owned().into() }
        }
    })
}

/// A sparse random matrix. Each row has a stream of its own, which gives the gaps between its cells, so the zeros cost
/// nothing.
fn sparse_random(
    quantile: &Quantile,
    density: f64,
    mut random: ChaCha8Rng,
    first_row: usize,
    shape: Shape,
) -> Result<Sparse> {
    let mut out = SparseBuilder::new(shape, (shape.cells() as f64 * density) as usize)?;
    for row in first_row..first_row + shape.rows {
        random.set_stream(1 + row as u64);
        random.set_word_pos(0);
        let mut col = -1.0;
        loop {
            col += 1.0 + (uniform(&mut random).ln() / (-density).ln_1p()).abs().floor();
            if col >= shape.cols as f64 {
                break;
            }
            out.push(col as usize, quantile.at(uniform(&mut random)))?;
        }
        out.end_row()?;
    }
    out.finish()
}

/// A random permutation that can be read at any position without computing the others: a Feistel network on a power of
/// four, applied again until its result is within the range.
struct Shuffle {
    range: u64,
    half_bits: u32,
    keys: [u64; 12],
}

impl Shuffle {
    fn new(range: u64, seed: u64) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        // Very narrow halves would not mix evenly.
        let half_bits = range.next_power_of_two().ilog2().div_ceil(2).max(4);
        Self { range, half_bits, keys: std::array::from_fn(|_| random.next_u64()) }
    }

    fn at(&self, mut position: u64) -> u64 {
        let mask = (1 << self.half_bits) - 1;
        let round = |(left, right): (u64, u64), &key: &u64| {
            (right, left ^ (xxh3_64_with_seed(&right.to_le_bytes(), key) & mask))
        };
        loop {
            let (left, right) = self.keys.iter().fold((position >> self.half_bits, position & mask), round);
            position = left << self.half_bits | right;
            if position < self.range {
                return position;
            }
        }
    }
}

/// A uniform number strictly between 0 and 1.
fn uniform(random: &mut ChaCha8Rng) -> f64 {
    ((random.next_u64() >> 12) as f64 + 0.5) / (1u64 << 52) as f64
}

/// The quantile function of a distribution. Sampling through it takes exactly one uniform number for each cell.
enum Quantile {
    Uniform { min: f64, width: f64 },
    Normal,
    Poisson { mean: f64, mass_at_mode: f64, up_to_mode: f64 },
}

impl Quantile {
    fn of(distribution: RandomDistribution) -> Result<Self> {
        Ok(match distribution {
            RandomDistribution::Uniform { min, max } => Self::Uniform { min: min.0, width: max.0 - min.0 },
            RandomDistribution::Normal => Self::Normal,
            RandomDistribution::Poisson { mean } => {
                let poisson = Poisson::new(mean.0).map_err(|cause| Error::invalid(cause.to_string()))?;
                let mode = mean.0 as u64;
                Self::Poisson { mean: mean.0, mass_at_mode: poisson.pmf(mode), up_to_mode: poisson.cdf(mode) }
            }
        })
    }

    fn at(&self, p: f64) -> f64 {
        match *self {
            Self::Uniform { min, width } => min + width * p,
            Self::Normal => -std::f64::consts::SQRT_2 * statrs::function::erf::erfc_inv(2.0 * p),
            Self::Poisson { mean, mass_at_mode: mut mass, up_to_mode: mut up_to } => {
                let mut count = mean.floor();
                while p > up_to && mass > f64::MIN_POSITIVE {
                    count += 1.0;
                    mass *= mean / count;
                    up_to += mass;
                }
                while p <= up_to - mass && count > 0.0 && mass > f64::MIN_POSITIVE {
                    up_to -= mass;
                    mass *= count / mean;
                    count -= 1.0;
                }
                count
            }
        }
    }
}
