use super::{assert_errors, assert_holds, assert_stays_at_sites, study};

/// Window, stride and padding, for images of 2 channels of 4 x 5.
const WINDOWS: [[[usize; 2]; 3]; 5] = [
    [[1, 1], [1, 1], [0, 0]],
    [[3, 2], [1, 1], [1, 0]],
    [[2, 3], [2, 3], [1, 2]],
    [[2, 2], [3, 4], [0, 1]],
    [[6, 7], [1, 2], [2, 1]],
];

/// The cells under each position of the window, one channel at a time, by plain indexing.
const BY_HAND: &str = "byHand = function(Matrix[Double] x, Matrix[Double] w, Int r, Int s, Int down, Int across,
    Int top, Int left) return (Matrix[Double] convolved, Matrix[Double] largest, Matrix[Double] average) {
  convolved = 0; largest = matrix(0, 1, 0); average = largest
  for (c in 1:2) {
    Padded = matrix(0, 4 + 2 * top, 5 + 2 * left); terms = matrix(0, 1, 0)
    Padded[(top + 1):(top + 4), (left + 1):(left + 5)] = matrix(x[, (20 * c - 19):(20 * c)], 4, 5)
    for (i in seq(1, nrow(Padded) - r + 1, down)) for (j in seq(1, ncol(Padded) - s + 1, across)) {
      Patch = Padded[i:(i + r - 1), j:(j + s - 1)]
      terms = cbind(terms, as.matrix(sum(Patch * matrix(w[, ((c - 1) * r * s + 1):(c * r * s)], r, s))))
      largest = cbind(largest, as.matrix(max(ifelse(Patch, Patch, -Inf))))
      average = cbind(average, as.matrix(mean(Patch)))
    }
    convolved = convolved + terms
  }
}";

#[test]
fn results_match_plain_indexing_and_gradients_match_differences() {
    let checks = WINDOWS.map(|[size @ [r, s], stride @ [down, across], padding @ [top, left]]| {
        let moves = format!("input_shape=[3, 2, 4, 5], stride={stride:?}, padding={padding:?}");
        let (conv, pool) = (format!("filter_shape=[4, 2, {r}, {s}], {moves}"), format!("pool_size={size:?}, {moves}"));
        // The slope of `sum(D * f(A))` along a random direction `dA` must be `sum(gradient * dA)`.
        let slope = |forward: &str, at: &str, gradient: String| {
            let moved = |sign| forward.replacen(at, &format!("{at} {sign} 1e-6 * d{at}"), 1);
            format!(
                "D = rand(rows=3, cols=ncol({forward}), seed=5)
                 ?near(sum(D * ({} - {})) / 2e-6, sum({gradient} * d{at}), 1e-7)\n",
                moved('+'),
                moved('-')
            )
        };
        let [convolved, largest, average] =
            [format!("conv2d(X, W, {conv})"), format!("max_pool(X, {pool})"), format!("avg_pool(X, {pool})")];
        format!(
            "X = rand(rows=3, cols=40, min=-3, max=1, seed=1); dX = rand(rows=3, cols=40, seed=2)
             W = rand(rows=4, cols={0}, min=-1, max=1, seed=3); dW = rand(rows=4, cols={0}, seed=4)
             [c, m, a] = byHand(X[3, ], W[4, ], {r}, {s}, {down}, {across}, {top}, {left})
             ?near({convolved}[3, (3 * ncol(c) + 1):(4 * ncol(c))], c)
             ?near({largest}[3, ], m) & near({average}[3, ], a)\n",
            2 * r * s
        ) + &slope(&convolved, "X", format!("conv2d_backward_data(W, D, {conv})"))
            + &slope(&convolved, "W", format!("conv2d_backward_filter(X, D, {conv})"))
            + &slope(&largest, "X", format!("max_pool_backward(X, D, {pool})"))
            + &slope(&average, "X", format!("avg_pool_backward(X, D, {pool})"))
    });
    assert_holds(&(checks.concat() + BY_HAND));
}

#[test]
fn ties_nan_and_no_images() {
    assert_holds(
        "one = [1, 1, 2, 2]; X = matrix('1 NaN 3 3', 1, 4); Ties = matrix('1 3 3 3', 1, 4)
         ?is.nan(sum(max_pool(X, one, [2, 2])))
         ?near(max_pool_backward(Ties, matrix(5, 1, 1), one, [2, 2]), matrix('0 5 0 0', 1, 4))
         ?sum(conv2d(X, matrix('1 0 1 1', 1, 4), one, one)) == 7
         ?ncol(conv2d(matrix(0, 0, 4), matrix(1, 1, 4), [0, 1, 2, 2], one)) == 1",
    );
}

#[test]
fn a_network_learns_at_the_sites() {
    let step = "step = function(Matrix[Double] X) return (Matrix[Double] gradients) {
      n = nrow(X); images = [n, 2, 3, 4]; filters = [3, 2, 2, 2]; maps = [n, 3, 2, 3]; b = seq(1, 3) / 4
      W = rand(rows=3, cols=8, min=-1, max=1, seed=1)
      A = bias_multiply(bias_add(conv2d(X, W, images, filters), b), b)
      Loss = max_pool(A, maps, [2, 2]) + avg_pool(A, maps, [2, 2]) - X[, 1]
      dA = max_pool_backward(A, Loss, maps, [2, 2]) + avg_pool_backward(A, Loss, maps, [2, 2])
      dX = conv2d_backward_data(W, dA, images, filters)
      gradients = rbind(conv2d_backward_filter(X, dA, images, filters), matrix(colSums(dX), 3, 8))
    }";
    assert_stays_at_sites(step, &["step(X)", "step(X * (X > -0.5))"]);
}

#[test]
fn a_filter_gradient_cannot_single_out_an_image() {
    let scratch = study();
    for (images, gradient, reason) in
        [("X", "seq(1, 300) == 20", "lined up"), ("X[20:21, ]", "X[20:21, 1]", "min_rows")]
    {
        let script = format!(
            "X = federated('x'); I = {images}
             print(conv2d_backward_filter(I, {gradient}, [nrow(I), 1, 4, 6], [1, 1, 4, 6]))"
        );
        scratch.run(&script, &["--simulate", "sites"]).assert_fails(3, &[reason]);
    }
}

#[test]
fn mistakes_are_named() {
    let call = |call: &str| format!("X = matrix(1, 2, 16); W = matrix(1, 3, 4); Y = {call}");
    let cases = [
        ("conv2d(X, W, [2, 1, 4, 5], [3, 1, 2, 2])", "images as a 2 x 20 matrix, not 2 x 16"),
        ("conv2d(X, W, [2, 1, 4, 4], [3, 1, 3, 3])", "filters as a 3 x 9 matrix"),
        ("conv2d(X, W, [2, 1, 4, 4], [2, 1, 2, 2])", "says 2 filters"),
        ("conv2d(X, W, [5, 1, 4, 4], [3, 1, 2, 2])", "says 5 images"),
        ("conv2d(X, W, [2, 1, 4, 4], [3, 2, 2, 1])", "and filters of 2"),
        ("conv2d(X, W, [1, 4, 4], [3, 1, 2, 2])", "`input_shape=[images, channels, height, width]`"),
        ("conv2d(X, W, [2, 1, 4, 4], [3, 1, 2, 2], stride=[0, 1])", "at least 1"),
        ("conv2d(X, W, [2, 1, 4, 4], [3, 1, 2, 2], padding=[4e9, 4e9])", "too large"),
        ("conv2d_backward_filter(X, X, [2, 1, 4, 4], [3, 1, 2, 2])", "needs its gradient"),
        ("max_pool(X, [2, 1, 4, 4], [5, 2])", "does not fit"),
        ("max_pool(X, [2, 1, 4, 4], [2, 2], padding=[2, 0])", "smaller than the pool"),
        ("bias_add(X, matrix(1, 3, 1))", "a value for each channel"),
    ];
    for (expression, phrase) in cases.iter() {
        assert_errors(&[(&call(expression), phrase)]);
    }
}
