//! The decimal that a number of low precision stands for. Widened as it is, a float32 6.1 would be below the 6.1 of a
//! script or of another site.

/// The powers of ten that a double holds exactly, so that dividing by one rounds once.
pub const POWERS_OF_TEN: [f64; 23] = {
    let (mut powers, mut at) = ([1.0; 23], 1);
    while at < powers.len() {
        powers[at] = powers[at - 1] * 10.0;
        at += 1;
    }
    powers
};

/// The shortest decimal that gives this float32, which is what programs write for it in a text file. A whole number
/// stays as it is.
pub fn short_decimal(single: f32) -> f64 {
    // A decimal of up to six digits survives single precision, so rounding to six finds it.
    shortest(single.into(), 6, |decimal| decimal as f32 == single)
        .unwrap_or_else(|| single.to_string().parse().unwrap_or(single.into()))
}

/// Rounds `exact` to the fewest digits, from `min_digits` on, at which it still `is_same`. `None` if it is too small
/// to be rounded by one division.
pub fn shortest(exact: f64, min_digits: i32, is_same: impl Fn(f64) -> bool) -> Option<f64> {
    if exact.fract() == 0.0 || !exact.is_finite() {
        return Some(exact);
    }
    let min_places = (min_digits - 1 - exact.abs().log10().floor() as i32).max(0);
    let scales = POWERS_OF_TEN.get(min_places as usize..)?;
    scales.iter().map(|scale| (exact * scale).round_ties_even() / scale).find(|&decimal| is_same(decimal))
}
