use super::*;

/// Chances for the sites' rows and for the same rows pooled.
const CHANCES: &str = "
    chanceOf = function(Frame[Unknown] T) return (Matrix[Double] p) { p = 1 / (1 + exp((5000 - as.matrix(T[, 'cost'])) / 2000)) }
    p = chanceOf(P); y = as.matrix(P[, 'died']); q = chanceOf(L); b = as.matrix(L[, 'died'])\n";

#[test]
fn the_figures_are_those_of_the_rows_for_all_sites_and_for_each() {
    let script = format!(
        "{CHANCES}[scores, confusion, calibration, curve] = evaluate(y, p, threshold=0.35, bySite=TRUE, verbose=FALSE)
         firsts = matrix('1 1 901 1301', 4, 1); lasts = matrix('1500 900 1300 1500', 4, 1); exact = 0; area = 0
         for (i in 1:4) {{
           s = q[as.scalar(firsts[i]):as.scalar(lasts[i]), ]; c = b[as.scalar(firsts[i]):as.scalar(lasts[i]), ]; h = s >= 0.35
           counts = cbind(as.matrix(sum(h & c)), as.matrix(sum(h & !c)), as.matrix(sum(!h & c)), as.matrix(sum(!h & !c)))
           wanted = t(as.matrix(list(nrow(s), sum(c), sum(h & c) / sum(h), sum(h & c) / sum(c), sum(!h & !c) / sum(!c), mean(h == c),
                                     mean((s - c) ^ 2), -mean(log(ifelse(c, s, 1 - s))))))
           found = as.matrix(scores[i, ])
           exact = exact + sum(abs(setNames(cbind(found[, 1:2], found[, 4:9]), list()) - wanted)) + sum(abs(as.matrix(confusion[i, ]) - counts))
           area = max(area, abs(as.scalar(found[, 3]) - auc(c, s)))
         }}
         for (i in 1:nrow(calibration)) {{
           row = as.matrix(calibration[i, ]); isIn = q >= as.scalar(row[, 1]) & q < as.scalar(row[, 2])
           exact = exact + sum(abs(setNames(row[, 3:5], list()) - t(as.matrix(list(sum(isIn), mean(q, isIn), mean(b, isIn))))))
         }}
         for (i in 1:nrow(curve)) {{
           h = q >= as.scalar(curve[i, 1]); exact = exact + abs(as.scalar(curve[i, 2]) - mean(h, b)) + abs(as.scalar(curve[i, 3]) - mean(!h, !b))
         }}
         print(exact); print(area); print(sum(calibration[, 'rows'])); print(min(nrow(calibration), nrow(curve)))"
    );
    for flags in [APART, COHORT] {
        let [exact, area, calibrated, points] = numbers(&run(&three_sites(), &script, flags))[..] else { panic!() };
        assert!(
            exact < 1e-9 && area < 0.002 && calibrated == 1500.0 && points >= 4.0,
            "{exact} {area} {calibrated} {points}"
        );
    }
}

/// The south has 3 deaths, and the west has 3 rows.
fn with_small_sites() -> Scratch {
    let (died, lived): (Vec<_>, Vec<_>) =
        patients(300, 2).into_iter().partition(|row| row.rsplit(',').nth(1) == Some("1"));
    dealt(HEADER, &[&patients(1300, 1), &died[..3], &lived[..43]].concat(), &[900, 400, 43, 3])
}

fn cells_of<'a>(ran: &'a Ran, label: &str) -> Vec<&'a str> {
    ran.printed().lines().find(|line| line.starts_with(label)).unwrap().split_whitespace().skip(1).collect()
}

#[test]
fn a_figure_that_a_site_withholds_is_shown_so_and_the_rest_stand() {
    // The sites let no single value leave either, so no quantile can be taken.
    let scratch = with_small_sites();
    for site in ["east", "north", "south", "west"] {
        scratch.write(
            &format!("sites/{site}/site.toml"),
            "[data_sets.patients]\nfile = 'patients.csv'\nsingle_values = false",
        );
    }
    let ran = run(&scratch, &format!("{CHANCES}evaluate(y, p, bySite=TRUE)"), APART);
    let is_withheld = |label| Vec::from_iter(cells_of(&ran, label).iter().map(|&cell| u8::from(cell == "withheld")));
    assert_eq!(is_withheld("east"), [0; 9], "{}", ran.stdout);
    assert_eq!(is_withheld("south"), [0, 1, 1, 1, 1, 1, 1, 0, 0], "{}", ran.stdout);
    assert_eq!((is_withheld("west"), is_withheld("all")), (vec![1; 9], vec![1; 9]), "{}", ran.stdout);
    assert!(!ran.stdout.contains("NaN") && ran.stdout.contains("with secure sums"), "{}", ran.stdout);
}

#[test]
fn a_cohort_gives_the_pooled_figures_and_no_lone_gap_among_its_members() {
    let scratch = with_small_sites();
    let ran = run(&scratch, &format!("{CHANCES}evaluate(y, p)"), COHORT);
    assert!(cells_of(&ran, "all")[0] == "1346" && !ran.stdout.contains("withheld"), "{}", ran.stdout);
    // The total and the other members' rows would give the west's away.
    let ran = run(&scratch, &format!("{CHANCES}evaluate(y, p, bySite=TRUE)"), COHORT);
    let hidden = ["east", "north", "south", "west"].into_iter().filter(|site| cells_of(&ran, site)[0] == "withheld");
    assert_eq!(hidden.count(), 2, "{}", ran.stdout);
}

#[test]
fn numbers_and_many_classes_have_their_own_figures() {
    let script = "[summary, fit] = regression('cost ~ age + dose', data=P, verbose=FALSE)
        scores = evaluate(fit, P, verbose=FALSE); e = predict(fit, L) - as.matrix(L[, 'cost'])
        print(abs(as.scalar(scores[1, 'RMSE']) / sqrt(mean(e ^ 2, na.rm=TRUE)) - 1))
        print(abs(as.scalar(scores[1, 'MAE']) / mean(abs(e), na.rm=TRUE) - 1))
        print(abs(as.scalar(scores[1, 'R squared']) - 1 + var(e, na.rm=TRUE) / var(e * 0 + as.matrix(L[, 'cost']), na.rm=TRUE)))
        fit = boostedTrees('outcome ~ age + dose + arm', data=P, trees=5, depth=3, rate=0.3, verbose=FALSE)
        [scores, confusion] = evaluate(fit, P, verbose=FALSE); chances = predict(fit, L); area = 0
        counts = as.matrix(table(predict(fit, L, type='class'), L[, 'outcome']))
        print(sum(abs(as.matrix(confusion) - counts))); print(abs(as.scalar(scores[1, 'accuracy']) - trace(counts) / 1500))
        print(abs(as.scalar(scores[1, 'recall']) - mean(diag(counts) / t(colSums(counts)))))
        for (k in 1:3) area = area + auc(L[, 'outcome'] == as.scalar(columnNames(chances[, k])), chances[, k]) / 3
        print(abs(as.scalar(scores[1, 'AUC']) - area) * 1e-7)";
    let errors = numbers(&run(&three_sites(), script, COHORT));
    assert!(errors.len() == 7 && errors.iter().all(|&error| error < 2e-10), "{errors:?}");
}

#[test]
fn tuning_finds_the_setting_that_predicts_held_out_rows_best() {
    let script = "train = function(Frame[Unknown] data, Integer depth, Double rate) return (List[Unknown] fit) {
          fit = boostedTrees('died ~ age + dose + arm + smoker', data=data, trees=3, depth=depth, rate=rate, lambda=0, verbose=FALSE)
        }
        [fit, best, results] = tune('train', P, list(depth=list(3, 9), rate=list(0.01, 0.6)), k=2, seed=1, verbose=FALSE)
        print(as.scalar(best['depth'])); print(as.scalar(best['rate'])); print(as.scalar(fit['rows']))
        print(as.scalar(results['depth=9, rate=0.6', 'loss'] > results['depth=3, rate=0.6', 'loss']))
        [fit, best] = tune('train', P, list(depth=seq(1, 3, 2), rate=0.01), k=2, metric='AUC', seed=1, verbose=FALSE)
        print(as.scalar(best['depth']))";
    assert_eq!(numbers(&run(&three_sites(), script, APART)), [3.0, 0.6, 1500.0, 1.0, 3.0]);
}

#[test]
fn tuning_refuses_scores_that_it_cannot_compare() {
    let train = "train = function(Frame[Unknown] data, String formula) return (List[Unknown] fit) {
          [summary, fit] = regression(formula, data=data, verbose=FALSE)
        }\n";
    for (arguments, phrase) in [
        ("list(formula='cost ~ dose'), metric='rmse'", "as `evaluate` spells it"),
        ("list(formula='cost ~ dose'), metric='AUC'", "numbers has no AUC"),
        ("list(formula=list('cost ~ dose', 'cost ~ age'))", "different numbers of rows"),
    ] {
        run(&three_sites(), &format!("{train}tune('train', P, {arguments}, k=2)"), APART).assert_fails(1, &[phrase]);
    }
}

#[test]
fn the_area_is_close_however_the_chances_crowd() {
    let scratch = three_sites();
    for chance in
        ["0.5 + p / 1e4", "p * 1e-43", "0.5 + y / 1e6", "round(3 * p) / 4 + y / 1e5", "0.2 + (p > 0.5) / 2 + p / 1e5"]
    {
        let script = format!(
            "{CHANCES}scores = evaluate(y, {chance}, verbose=FALSE)
             p = q; y = b; print(abs(as.scalar(scores[1, 'AUC']) - auc(y, {chance})))"
        );
        let ran = run(&scratch, &script, APART);
        assert!(numbers(&ran)[0] < 0.003 && !ran.stderr.contains("AUC"), "{chance}: {}{}", ran.stdout, ran.stderr);
    }
}

#[test]
fn an_area_that_the_thresholds_leave_in_doubt_comes_with_a_warning() {
    // Too few rows lie far from the crowd to be parted from it.
    let script = format!(
        "{CHANCES}isFar = p < ifelse(y, min(q + !b), min(q + b)) + 1e-9
        evaluate(y, ifelse(isFar, 0.01, 0.4 + p / 1e9), verbose=FALSE)"
    );
    let ran = run(&dealt(HEADER, &patients(200, 1), &[200]), &script, APART);
    assert!(ran.printed().is_empty() && ran.stderr.contains("the AUC may be off by"), "{}", ran.stderr);
}

#[test]
fn a_constant_chance_does_not_tell_a_withheld_count_by_its_losses() {
    let ran = run(&with_small_sites(), &format!("{CHANCES}evaluate(y, p * 0 + 0.1, bySite=TRUE)"), APART);
    assert_eq!(cells_of(&ran, "south")[1..], ["withheld"; 8], "{}", ran.stdout);
    assert!(!cells_of(&ran, "east").contains(&"withheld"), "{}", ran.stdout);
}

#[test]
fn labels_go_by_the_names_of_the_columns_and_a_constant_explains_nothing() {
    let script = format!(
        "{CHANCES}scores = evaluate(7 - 2 * y, setNames(cbind(p, 1 - p), list('5', '7')), verbose=FALSE)
         print(as.scalar(scores[1, 'accuracy']) - mean((q >= 0.5) == b))
         scores = evaluate(p * 0 + 0.1, p, verbose=FALSE); print(as.scalar(scores[1, 'R squared']))"
    );
    let [difference, explained] = numbers(&run(&three_sites(), &script, APART))[..] else { panic!() };
    assert!(difference.abs() < 1e-12 && explained.is_nan(), "{difference} {explained}");
}

#[test]
fn predictions_that_are_no_chances_are_an_error() {
    let scratch = three_sites();
    for (call, phrase) in [
        ("evaluate(y, 2 * p)", "chances from 0 to 1"),
        ("evaluate(y, cbind(p, 1 - p))", "add 1 to labels from 0"),
        ("evaluate(y, p, threshold=1)", "`threshold` must lie"),
        ("evaluate(y, p * NaN)", "no row has both"),
        ("evaluate(y + 1, p)", "take 1 from the labels"),
        ("evaluate(y + 1, setNames(cbind(1 - p, p), list('0', '1')))", "the names of the predictions' columns"),
    ] {
        run(&scratch, &format!("{CHANCES}{call}"), APART).assert_fails(1, &[phrase]);
    }
}
