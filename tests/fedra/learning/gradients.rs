use super::*;

const IMAGES: &str = "input_shape=[3, 1, 2, 2]";

/// Functions of the 3 x 4 matrices `A` and `B`, whose cells lie between 0.1 and 0.9.
fn expressions() -> Vec<String> {
    let maps = "abs sqrt exp log sin cos tan asin acos atan sinh cosh tanh t rev cumsum rowcumsum";
    let reductions = "sum prod min max mean var sd rowSums rowProds rowMins rowMaxs rowMeans rowVars rowSds \
                      colSums colProds colMins colMaxs colMeans colVars colSds";
    let mut all = Vec::from_iter(maps.split(' ').chain(reductions.split_whitespace()).map(|it| format!("{it}(A * B)")));
    for operator in ["+", "-", "*", "/", "^", "%%"] {
        all.extend(["B", "B[1, ]", "B[, 1]", "as.scalar(B[1, 1])"].map(|other| format!("A {operator} {other}")));
        all.push(format!("B[1, ] {operator} A"));
    }
    let window = format!("{IMAGES}, pool_size=[2, 2], stride=[1, 1], padding=[1, 1]");
    all.extend([format!("max_pool(A * B, {window})"), format!("avg_pool(A * B, {window})")]);
    all.push(format!("max_pool(A * B, {IMAGES}, pool_size=[2, 2], stride=[2, 2])"));
    all.push(format!("conv2d(A, B, {IMAGES}, filter_shape=[3, 1, 2, 2], stride=[2, 1], padding=[1, 1])"));
    let others = "-A; abs(A - B); A ^ 2; 2 ^ A; log(A, 3); A + B + A * B; min(A, B); max(A, B, 0.5); max(A - B, 0)
        ifelse(A > B, A * A, sqrt(B)); ifelse(A > 2, sqrt(A - 2), B); A * (B > 0.5) + floor(3 * A) * B; sign(A) * round(B) * A
        A %*% t(B); t(A) %*% B; t(A) %*% A; t(A) %*% (B[, 1] * A); A %*% t(B) %*% A; diag(A[, 1]) %*% B; outer(A[, 1], B[1, ], '*')
        A[2:3, 2:4] * B[1:2, 1:3]; cbind(A, B, A); rbind(A, B[1, ], A); matrix(A, rows=2, cols=6); roll(A, 1); withBlock(A, B)
        diag(A[, 1:3]); trace(A %*% t(B)); lower.tri(target=A[, 1:3], values=TRUE); replace(target=A, pattern=NaN, replacement=0)
        removeEmpty(target=A, margin='rows', select=seq(1, 3) != 2); removeEmpty(target=A, margin='cols', select=t(seq(1, 4) != 2))
        prod(A * (matrix(seq(1, 12), 3, 4) != 5) + (B - as.matrix(B0)) * (matrix(seq(1, 12), 3, 4) == 5))
        mean(A[, 1], B[, 1]); cov(A[, 1], B[, 1]); cov(A[, 1], A[, 2], 3 * B[, 1]); moment(A[, 1], 3); moment(A[, 1], B[, 1], 4)
        sum(A / (B > 0.3) * (B > 0.3), na.rm=TRUE); mean(ifelse(B > 0.3, A, NaN), na.rm=TRUE)
        table(seq(1, 3), labels, A[, 1], 3, 2); table(labels, labels, A[, 1], 2, 2); table(seq(1, 3), labels, 3, 3) %*% A
        aggregate(target=A, groups=labels, fn='sum', ngroups=2); aggregate(target=A, groups=labels, fn='mean', ngroups=2)
        aggregate(target=rbind(A, B), groups=rbind(labels, labels), fn='variance', ngroups=2)
        bias_add(A, B[1:2, 1]); bias_multiply(A, B[1:2, 1])
        pnorm(A); pnorm(A, mean=as.scalar(B[1, 1]), sd=0.7, lower.tail=FALSE)
        qnorm(A); qnorm(A, mean=as.scalar(B[1, 1]), sd=0.7)";
    all.extend(others.split([';', '\n']).map(|expression| expression.trim().to_owned()));
    all
}

#[test]
fn every_gradient_agrees_with_finite_differences() {
    let (cases, mut script) = (expressions(), text_of("finite_differences.dml"));
    for (number, expression) in cases.iter().enumerate() {
        script += &format!(
            "f{number} = function(List[Unknown] at, Matrix[Double] labels, Matrix[Double] B0) return (Double y) {{
               A = as.matrix(at[1]); B = as.matrix(at[2]); y = weighed(as.matrix({expression}))
             }}
             print(errorOf('f{number}'))\n"
        );
    }
    let errors = numbers(&Scratch::new().run(&script, &[]));
    let wrong = Vec::from_iter(cases.iter().zip(&errors).filter(|(_, error)| error.is_nan() || **error > 1e-6));
    assert!(errors.len() == cases.len() && wrong.is_empty(), "{wrong:#?}");
}

const LOSS: &str = "
    loss = function(List[Unknown] model, Matrix[Double] X, Matrix[Double] y, Double penalty = 0)
        return (Double value, Matrix[Double] means) {
      hidden = tanh((X - colMeans(X)) %*% as.matrix(model['W']) + as.scalar(model['b']))
      means = colMeans(hidden)
      value = mean((rowSums(hidden[, 1:2] * X[, 'dose']) - y) ^ 2) + penalty * sum(as.matrix(model['W']) ^ 2) + var(hidden)
    }
    model = list(W=rand(rows=2, cols=3, seed=1) / 1000, b=0.1, unused=matrix(1, 2, 2))\n";

#[test]
fn a_gradient_over_the_sites_is_the_pooled_one() {
    let script = format!(
        "{LOSS}
         [a, x, p] = gradient('loss', model, as.matrix(P[P[, 'died'] == 1, list('dose', 'cost')]), as.matrix(P[P[, 'died'] == 1, 'cost']), penalty=2)
         kept = L[as.matrix(L[, 'died']) == 1, ]
         [b, y, q] = gradient('loss', model, as.matrix(kept[, list('dose', 'cost')]), as.matrix(kept[, 'cost']), penalty=2)
         print(max(abs(as.matrix(a['W']) / as.matrix(b['W']) - 1))); print(abs(as.scalar(a['b']) / as.scalar(b['b']) - 1))
         print(abs(x / y - 1)); print(max(abs(as.matrix(p['means']) - as.matrix(q['means'])))); print(sum(as.matrix(a['unused'])))"
    );
    for flags in [APART, COHORT] {
        let errors = numbers(&run(&three_sites(), &script, flags));
        assert!(errors.len() == 5 && errors.iter().all(|&error| error < 1e-10), "{errors:?}");
    }
}

#[test]
fn a_function_that_has_no_gradient_is_an_error() {
    for (body, phrase) in [
        ("y = sum(cumprod(x))", "no gradient for `running product`"),
        ("y = sum(pt(x, df=3))", "no gradient for"),
        ("y = det(x)", "cannot run within a batch of training or a gradient"),
        ("y = 0; if (sum(x) > 0) y = 1", "cannot branch on data"),
        ("y = sum(x); print(y)", "cannot call `print`"),
        ("y = x", "that of one number"),
    ] {
        let script = format!(
            "f = function(Matrix[Double] x) return (Unknown y) {{ {body} }}\ng = gradient('f', matrix(1, 2, 2))"
        );
        Scratch::new().run(&script, &[]).assert_fails(1, &[phrase]);
    }
}
