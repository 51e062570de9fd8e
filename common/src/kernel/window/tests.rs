use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

/// Calls `visit` with the image's cell, the filter's cell and the result's cell of each term of a convolution.
fn for_each_term(window: Window, images: usize, filters: usize, mut visit: impl FnMut(usize, usize, usize)) {
    let [image, size, stride, padding] =
        [window.image, window.size, window.stride, window.padding].map(|pair| pair.map(|length| length as usize));
    let (across, positions, taps) = (window.steps()[1], window.positions(), window.filter_cells());
    for out in 0..images * filters * positions {
        let (number, filter, position) = (out / positions / filters, out / positions % filters, out % positions);
        for tap in 0..taps {
            let y = (position / across * stride[0] + tap / size[1] % size[0]).wrapping_sub(padding[0]);
            let x = (position % across * stride[1] + tap % size[1]).wrapping_sub(padding[1]);
            if y < image[0] && x < image[1] {
                let cell = number * window.image_cells() + (tap / window.area() * image[0] + y) * image[1] + x;
                visit(cell, filter * taps + tap, out);
            }
        }
    }
}

/// The cells are small whole numbers, so both precisions are exact.
#[test]
fn convolutions_and_their_gradients_are_the_sums_of_their_terms() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for case in 0..120 {
        let mut pair = |range: std::ops::Range<u32>| [0, 1].map(|_| random.random_range(range.clone()));
        let (size, stride, padding, spare) = (pair(1..5), pair(1..4), pair(0..5), pair(0..7));
        let image = [0, 1].map(|axis| size[axis] + spare[axis]);
        let window = Window { channels: [1, 3, 9][case % 3], image, size, stride, padding };
        let (images, filters) = (random.random_range(1..7), [1, 5, 17, 33][case % 4]);
        let shapes = [
            Shape::new(images, window.image_cells()),
            Shape::new(filters, window.filter_cells()),
            Shape::new(images, filters * window.positions()),
        ];
        let mut cell =
            |_| if case % 5 == 0 && random.random_bool(0.01) { f64::NAN } else { random.random_range(-2..3).into() };
        let values = shapes.map(|shape| Vec::from_iter((0..shape.cells()).map(&mut cell)));
        let kinds = [
            (ConvOrPool::Convolve, [0, 1], 2),
            (ConvOrPool::FilterGradient, [0, 2], 1),
            (ConvOrPool::DataGradient, [2, 1], 0),
        ];
        for (kind, [a, b], result) in kinds {
            let mut expected = vec![0.0; shapes[result].cells()];
            for_each_term(window, images, filters, |image, filter, out| {
                let at = [image, filter, out];
                expected[at[result]] += crate::op::Binary::Term.of(values[a][at[a]], values[b][at[b]]);
            });
            let singles = [a, b].map(|input| Vec::from_iter(values[input].iter().map(|&cell| cell as f32)));
            let (mut in_doubles, mut in_singles) = (vec![7.0; expected.len()], vec![7.0; expected.len()]);
            run(kind, window, [&values[a], &values[b]], shapes[result], &mut in_doubles).unwrap();
            run(kind, window, [&singles[0], &singles[1]], shapes[result], &mut in_singles).unwrap();
            assert_eq!(format!("{in_doubles:?}"), format!("{expected:?}"), "{kind:?} {window:?}");
            assert_eq!(format!("{in_singles:?}"), format!("{expected:?}"), "{kind:?} {window:?}");
        }
    }
}
