use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use super::*;
use crate::support::site::{Site, command_at};

const FITS: &str = "
    P[, 'smoker'] = as.matrix(P[, 'smoker']) + 0
    a = boostedTrees('cost ~ age + dose + arm + smoker', data=P, trees=4, depth=4, verbose=FALSE)
    b = boostedTrees('died ~ age + dose + arm + smoker', data=P, trees=4, depth=4, weights='dose', verbose=FALSE)
    c = boostedTrees('outcome ~ age + dose + arm + smoker', data=P, trees=2, depth=3, verbose=FALSE)
    write(list(a['base'], a['cuts'], a['nodes'], b['base'], b['nodes'], c['base'], c['nodes']), 'trees.model')";

#[test]
fn the_trees_have_the_same_bits_however_the_rows_are_split() {
    let trees = |scratch: &Scratch, script: &str, flags: &[&str]| {
        run(scratch, script, flags).printed();
        fs::read_to_string(scratch.path("trees.model")).unwrap()
    };
    let (rows, mut by_label) = (patients(1500, 1), patients(1500, 1));
    by_label.sort_by_key(|row| row.rsplit(',').nth(1).unwrap().to_owned());
    let expected = trees(&three_sites(), &format!("P = L{FITS}"), APART);
    assert!(expected.len() > 10_000);
    assert!(trees(&three_sites(), FITS, APART) == expected, "at three sites");
    assert!(trees(&dealt(HEADER, &by_label, &[500, 400, 600]), FITS, APART) == expected, "by label");
    assert!(trees(&dealt(HEADER, &rows, &[1400, 2, 0, 98]), FITS, COHORT) == expected, "under secure sums");

    let (folder, settings) = (three_sites(), "[data_sets.patients]\nfile = 'pooled.csv'\nmodel_updates = true");
    let streaming = Site::start(folder, settings, |worker| {
        worker.env("FEDRA_STREAM", "always");
    });
    let scratch = three_sites();
    Ran::of(&mut command_at(&[&streaming], &scratch, &(PRELUDE.to_owned() + FITS))).printed();
    assert!(fs::read_to_string(scratch.path("trees.model")).unwrap() == expected, "streamed");
}

#[test]
fn a_leaf_is_the_newton_step_of_its_rows() {
    let script = "died = as.matrix(L[, 'died']); smokes = L[, 'smoker'] == 'TRUE'; p = mean(died)
        fit = boostedTrees('died ~ smoker', data=P, trees=1, depth=1, rate=0.5, lambda=3, verbose=FALSE)
        step = sum((died - p) * smokes) / (sum(smokes) * p * (1 - p) + 3)
        print(max(abs(predict(fit, L, type='link') - log(p / (1 - p)) - 0.5 * step) * smokes))
        fit = boostedTrees('cost ~ smoker', data=P, trees=1, depth=1, rate=1, lambda=0, weights='dose', verbose=FALSE)
        print(max(abs(predict(fit, L) / mean(as.matrix(L[, 'cost']), as.matrix(L[, 'dose']) * smokes) - 1) * smokes))";
    assert!(numbers(&run(&three_sites(), script, APART)).iter().all(|&error| error < 1e-8));
}

/// Each outcome is a step that one or two splits can follow exactly, if the cuts find it.
#[test]
fn gaps_categories_and_numbers_of_any_size_are_parted_exactly() {
    let row = |at: usize| {
        let (x, code, is_gap) = ((at % 40) as f64, at % 300, at.is_multiple_of(7));
        let columns = [1e9 + x / 100.0, x * 1e-30, -x.exp2(), if x < 13.0 { 0.0 } else { f64::INFINITY }];
        let (gappy, in_set) = (if is_gap { String::new() } else { x.to_string() }, u8::from(code % 3 == 1));
        let columns = columns.map(|cell| cell.to_string()).join(",");
        format!("{columns},{gappy},c{code},{},{},{in_set}\n", u8::from(x >= 13.0), u8::from(is_gap || x < 13.0))
    };
    let scratch =
        dealt("far,tiny,wide,endless,gappy,code,high,low,chosen\n", &Vec::from_iter((0..3600).map(row)), &[1800, 1800]);
    let error = |(outcome, column, depth): (&str, &str, u8)| {
        format!(
            "fit = boostedTrees('{outcome} ~ {column}', data=P, family='gaussian', trees=1, depth={depth}, rate=1, lambda=0,
                                verbose=FALSE)
             print(max(abs(predict(fit, L) - as.matrix(L[, '{outcome}']))))\n"
        )
    };
    let cases = [
        ("high", "far", 1),
        ("high", "tiny", 1),
        ("high", "wide", 1),
        ("high", "endless", 1),
        ("low", "gappy", 1),
        ("chosen", "code", 2),
    ];
    let errors = numbers(&run(&scratch, &cases.map(error).concat(), APART));
    assert!(errors.len() == cases.len() && errors.iter().all(|&error| error < 1e-9), "{errors:?}");
}

#[test]
fn every_leaf_has_the_highest_threshold_in_people() {
    // A person has up to nine rows that are alike, so a leaf of seven rows could be one person's.
    let rows = (0..120).flat_map(|person| {
        (0..1 + person % 9).map(move |_| format!("{person},{},{}\n", person * 37 % 120, person * person % 31))
    });
    let file = "person,x,y\n".to_owned() + &String::from_iter(rows);
    let folder = Scratch::new();
    folder.write("visits.csv", &file);
    let settings = "[data_sets.visits]\nfile = 'visits.csv'\nperson = 'person'\nmin_rows = 7\nmodel_updates = true";
    let (site, scratch) = (Site::start(folder, settings, |_| ()), Scratch::new());
    scratch.write("visits.csv", &file);
    let script = "V = federated('visits', type='frame')
        fit = boostedTrees('y ~ x', data=V[V[, 'x'] >= 3, ], trees=1, depth=12, rate=1, minLeaf=1, verbose=FALSE)
        L = read('visits.csv', header=TRUE)
        write(cbind(predict(fit, L), L[, 1]), 'leaves.csv', format='csv', header=FALSE)";
    Ran::of(&mut command_at(&[&site], &scratch, script)).printed();
    let (leaves, mut people) =
        (fs::read_to_string(scratch.path("leaves.csv")).unwrap(), BTreeMap::<_, BTreeSet<_>>::new());
    for (leaf, person) in leaves.lines().filter_map(|line| line.split_once(',')) {
        people.entry(leaf).or_default().insert(person);
    }
    assert!(people.len() >= 9 && people.values().all(|people| people.len() >= 7), "{people:?}");

    // The people are those of the gradients too, where the bins are not the site's.
    let script = "y = federated('visits', columns=list('y')); zero = as.matrix(0)
        [nodes, change] = growTrees(matrix(1, nrow(y), 1), findCuts(y, zero), zero, -y, zero + 1, list(1e5, 600), 0)
        print(as.scalar(nodes[1, 'people']))";
    let people = numbers(&Ran::of(&mut command_at(&[&site], &scratch, script)))[0];
    assert!((119.9..=120.0).contains(&people), "{people}");
}

#[test]
fn rows_that_are_stacked_again_make_no_smaller_leaves() {
    let script = "M = as.matrix(P[, list('dose', 'cost')]); M = rbind(M, M, M, M, M)
        fit = boostedTrees('cost ~ dose', data=M, trees=1, depth=20, rate=1, verbose=FALSE); leaves = predict(fit, L)
        print(min(rowSums(outer(leaves, t(leaves), '==')))); print(nrow(unique(leaves)))";
    let [fewest, leaves] = numbers(&run(&dealt(HEADER, &patients(60, 1), &[60]), script, APART))[..] else { panic!() };
    assert!(fewest >= 5.0 && leaves >= 4.0, "{fewest} {leaves}");
}

#[test]
fn a_level_takes_one_round_trip_for_all_classes_and_the_held_out_rows() {
    let scratch = three_sites();
    for flags in [APART, COHORT] {
        let rounds = |trees: usize| {
            let script = format!(
                "{PRELUDE}fit = boostedTrees('outcome ~ age + dose + arm', data=P, trees={trees}, depth=3, validation=0.2,
                                             seed=1, verbose=FALSE)"
            );
            // A coordinator that is kept waiting for a processor sends what it has early.
            (0..2).map(|_| scratch.run_with_stats(&script, flags).1["rounds"].as_u64().unwrap()).min().unwrap()
        };
        assert_eq!(rounds(4) - rounds(1), 3 * 3, "{flags:?}");
    }
}

#[test]
fn early_stopping_keeps_the_best_trees_and_importance_ranks_the_columns() {
    let script =
        "[fit, importance, history] = boostedTrees('died ~ age + dose + arm + smoker', data=P, trees=200, depth=5,
                                                        rate=0.3, validation=N, patience=4, verbose=FALSE)
        kept = as.scalar(fit['trees']); losses = as.matrix(history[, 'validation'])
        scores = evaluate(fit, N, verbose=FALSE)
        print(kept); print(nrow(losses)); print(as.scalar(rowIndexMin(t(losses))))
        print(as.scalar(losses[kept, 1] - scores['all', 'log loss']))
        print(sum(importance[, 'gain'])); print(as.scalar(importance['age', 'gain'] == importance[1, 'gain']))";
    let [kept, tried, best, difference, total, is_age_first] = numbers(&run(&three_sites(), script, APART))[..] else {
        panic!()
    };
    assert!((3.0..40.0).contains(&kept) && (best, tried) == (kept, kept + 4.0), "{kept} of {tried}");
    assert!(difference.abs() < 1e-12 && (total - 1.0).abs() < 1e-12 && is_age_first == 1.0);
}

#[test]
fn histograms_leave_only_as_model_updates() {
    let (script, scratch) = ("boostedTrees('died ~ age', data=P, trees=1, depth=1)", three_sites());
    run(&scratch, script, &[APART, &["--model-updates", "off"]].concat()).assert_fails(3, &["`model_updates`"]);

    let settings = "audit = 'audit.jsonl'\n[data_sets.patients]\nfile = 'pooled.csv'\nmodel_updates = true";
    let folder = three_sites();
    let (log, site) = (folder.path("audit.jsonl"), Site::start(folder, settings, |_| ()));
    Ran::of(&mut command_at(&[&site], &scratch, &(PRELUDE.to_owned() + script))).printed();
    assert!(fs::read_to_string(log).unwrap().contains(r#""kind":"gradient histogram""#));
    assert!(site.flags().concat().contains("model_updates"), "{:?}", site.flags());
}

#[test]
fn what_cannot_be_learnt_is_an_error() {
    let scratch = three_sites();
    for (arguments, phrase) in [
        ("'outcome ~ age', family='binomial'", "state `family=\"multinomial\"`"),
        ("'outcome ~ age', family='gaussian'", "cannot be \"gaussian\""),
        ("'cost ~ age', family='binomial'", "must be 0 or 1"),
        ("'cost ~ age', family='poisson'", "`family` is"),
        ("'I(cost > 1e9) ~ age'", "the same outcome"),
        ("'cost ~ age + cost'", "among its own predictors"),
        ("'cost ~ 1'", "needs a column"),
        ("'cost ~ age + offset(dose)'", "no offset"),
        ("'cost ~ age', depth=0", "`depth` must be"),
        ("'cost ~ age', rate=2", "`rate` must be"),
        ("'cost ~ age', bins=1000", "`bins` must be"),
        ("'cost ~ age', validation=1", "`validation` is a share"),
        ("'cost ~ age', classWeights='balanced'", "needs an outcome with classes"),
        ("'outcome ~ age', classWeights=list(1, 2)", "needs 3 weights"),
    ] {
        run(&scratch, &format!("boostedTrees({arguments}, data=P)"), APART).assert_fails(1, &[phrase]);
    }
}
