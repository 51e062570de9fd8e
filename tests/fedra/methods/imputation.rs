use super::{People, Setting, reported};
use crate::support::Scratch;

/// A third of a predictor is missing, and more of it where the outcome is high, so the complete rows alone are biased.
/// Four seeded processes share the 1,000 studies.
#[test]
fn intervals_after_imputation_hold_their_level() {
    let script = "covered = matrix(0, rows=2, cols=2)
        for (study in $first:($first + 249)) {
          Z = rand(rows=200, cols=3, pdf='normal', seed=2 * study)
          x = 0.5 * Z[, 1] + Z[, 2]
          y = 1 + x + 0.5 * Z[, 1] + Z[, 3]
          isLost = rand(rows=200, cols=1, seed=2 * study + 1) < 1 / (1 + exp(2 - y))
          D = setNames(cbind(y, ifelse(isLost, NaN, x), Z[, 1]), list('y', 'x', 'z'))
          imputed = regression('y ~ x + z', data=mice(D, seed=study, verbose=FALSE), verbose=FALSE)
          complete = regression('y ~ x + z', data=D, verbose=FALSE)
          both = rbind(imputed[1:2, list('lower', 'upper')], complete[1:2, list('lower', 'upper')])
          covered = covered + matrix(both[, 1] < 1 & both[, 2] > 1, rows=2, cols=2)
        }
        print('= covered ' + toString(covered, linesep=' '))";
    let run = |first: usize| reported(&Scratch::new().run(script, &["-nvargs", &format!("first={first}")]), "covered");
    let counts = std::thread::scope(|scope| {
        [1, 251, 501, 751].map(|first| scope.spawn(move || run(first))).map(|it| it.join().unwrap())
    });
    let [intercept, slope, complete] = [0, 1, 2].map(|at| counts.iter().map(|own| own[at]).sum::<f64>() / 10.0);
    println!("covered: {intercept}% and {slope}% after imputation, and {complete}% from the complete rows");
    assert!([intercept, slope].iter().all(|share| (93.0..=97.0).contains(share)) && complete < 50.0);
}

#[test]
fn imputed_rows_stay_at_the_sites_and_keep_what_was_seen() {
    let start = "P[P[, 'dose'] < 8, 'arm'] = NaN; P[P[, 'dose'] > 35, 'treated'] = NaN
        imputed = mice(P, m=2, iterations=2, columns=list('arm', 'treated', 'smoker', 'bmi', 'age'), seed=3)
        A = as.frame(imputed[1]); B = as.frame(imputed[2])\n";
    let people = People::new(Setting::Apart);
    let ran = people.run(&format!(
        "{start}names = list('arm', 'treated', 'smoker', 'bmi')
         report('missing', sum(is.na(A[, names])))
         report('changed', colSums(A[, names] != P[, names], na.rm=TRUE))
         report('differ', colSums(A[, names] != B[, names]) > 20)
         report('binary', sum(A[, 'treated'] == 0 | A[, 'treated'] == 1))
         counts = table(A[P[, 'dose'] < 8, 'arm']); report('shares', abs(counts / sum(counts) - 1 / 3) < 0.1)"
    ));
    let found = ["missing", "changed", "differ", "binary", "shares"].map(|label| reported(&ran, label));
    assert_eq!(found, [vec![0.0], vec![0.0; 4], vec![1.0; 4], vec![2200.0], vec![1.0; 3]]);
    for leak in ["print(toString(A[, 'bmi']))", "output(imputed=imputed)"] {
        people.run(&format!("{start}{leak}")).assert_fails(3, &["refuses"]);
    }
}

/// Its own level then has no estimate, and must not get an arbitrary one.
#[test]
fn a_site_that_lacks_a_column_gets_values_like_the_others() {
    let ran = People::new(Setting::Apart).run(
        "isEast = P[, 'site'] == 'east'; P[isEast, list('bmi', 'stage')] = NaN
         imputed = mice(P, m=3, iterations=2, columns=list('bmi', 'stage', 'age', 'site'), factors=list('stage'), seed=1)
         for (i in 1:3) {
           own = as.frame(imputed[i]); own = own[isEast, ]
           report('east' + i, list(mean(own[, 'bmi']), mean(own[, 'stage'] == 2)))
         }",
    );
    for found in ["east1", "east2", "east3"].map(|label| reported(&ran, label)) {
        assert!((found[0] - 26.2).abs() < 1.0 && (found[1] - 0.25).abs() < 0.1, "{found:?}");
    }
}
