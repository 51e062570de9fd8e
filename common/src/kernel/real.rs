//! Doubles and singles, for the kernels that training runs in either.

use std::ops::{Add, AddAssign, Mul};

use bytemuck::Pod;
use pulp::Simd;

pub trait Real: Pod + Send + Sync + PartialOrd + Add<Output = Self> + AddAssign + Mul<Output = Self> {
    type Vector<S: Simd>: Pod;

    const ZERO: Self;

    fn of(double: f64) -> Self;

    fn to_f64(self) -> f64;

    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;

    /// `a * b + c`
    fn multiply_add<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;
}

macro_rules! real {
    ($number:ident, $vector:ident, $splat:ident, $multiply_add:ident) => {
        impl Real for $number {
            type Vector<S: Simd> = S::$vector;

            const ZERO: Self = 0.0;

            #[inline(always)]
            fn of(double: f64) -> Self {
                double as Self
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$vector {
                simd.$splat(self)
            }

            #[inline(always)]
            fn multiply_add<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                simd.$multiply_add(a, b, c)
            }
        }
    };
}

real!(f64, f64s, splat_f64s, mul_add_e_f64s);
real!(f32, f32s, splat_f32s, mul_add_e_f32s);

/// How many numbers fill the widest vector of any processor.
pub const fn group<T>() -> usize {
    64 / size_of::<T>()
}

#[inline(always)]
pub fn lanes<T: Real, S: Simd>() -> usize {
    size_of::<T::Vector<S>>() / size_of::<T>()
}

/// The first cells as a vector.
#[inline(always)]
pub fn load<T: Real, S: Simd>(cells: &[T]) -> T::Vector<S> {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&cells[..lanes::<T, S>()]))
}

#[inline(always)]
pub fn store<T: Real, S: Simd>(cells: &mut [T], vector: T::Vector<S>) {
    cells[..lanes::<T, S>()].copy_from_slice(bytemuck::cast_slice(&[vector]));
}
