//! Hashes of 128 bits, which are long enough to stand for equality.

use std::hash::{Hash, Hasher};

use fedra_common::Matrix;
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

pub type Fingerprint = u128;

pub fn of(structure: &impl Hash) -> Fingerprint {
    /// Collects the bytes, since one call on all of them is faster than a streaming hash of many small writes.
    struct Bytes(Vec<u8>);

    impl Hasher for Bytes {
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend_from_slice(bytes);
        }

        fn finish(&self) -> u64 {
            xxh3_128(&self.0) as u64
        }
    }

    let mut bytes = Bytes(Vec::with_capacity(256));
    structure.hash(&mut bytes);
    xxh3_128(&bytes.0)
}

pub fn of_cells(matrix: &Matrix) -> Fingerprint {
    let positions = match matrix {
        Matrix::Dense(_) => None,
        Matrix::Sparse(sparse) => {
            let mut hasher = Xxh3::new();
            for row in 0..sparse.shape().rows {
                sparse.row(row).0.hash(&mut hasher);
            }
            Some(hasher.digest128())
        }
    };
    of(&(matrix.shape(), positions, xxh3_128(bytemuck::cast_slice(matrix.stored()))))
}
