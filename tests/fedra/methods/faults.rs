//! Mistakes in formulas and their arguments.

use super::{People, Setting};
use crate::support::{Ran, Scratch, fedra};

#[test]
fn a_mistake_is_underlined_in_the_script() {
    let people = People::new(Setting::Pooled);
    for (formula, place, phrase) in [
        ("sbp ~ sex + agee", "agee", "did you mean \"age\"?"),
        ("sbp ~ . - idd", "idd", "no column"),
        ("sbp ~ sex + age^2", "age^2", "inside `I()`"),
        ("sbp ~ lg(age)", "lg(age)", "did you mean `log`?"),
        ("sbp ~ I(age - mean(age))", "mean(age)", "functions of one row"),
        ("sbp ~ ns(age, 2.5)", "2.5", "whole number"),
        ("sbp ~ ns(age, dof=3)", "3", "no parameter `dof`"),
        ("sbp ~ ns(treated, 4)", "ns(treated, 4)", "knots must differ"),
        ("sbp ~ poly(treated, 2)", "poly(treated, 2)", "too few different values"),
        ("sbp ~ log(ns(age, 2))", "ns(age, 2)", "cannot stand here"),
        ("sbp ~ cut(age, 3)", "cut(age, 3)", "needs its breaks"),
        ("sbp ~ age + log(visits)", "log(visits)", "infinite"),
        ("sbp ~ age + I(age > 0)", "I(age > 0)", "only one level"),
        ("arm ~ age", "arm", "two categories"),
        ("Surv(exit) ~ age", "Surv(exit)", "Surv(time, event)"),
    ] {
        let line = format!("regression(\"{formula}\", data=P)");
        let marks = format!("| {}{}\n", " ".repeat(line.find(place).unwrap()), "^".repeat(place.len()));
        people.run(&line).assert_fails(1, &[&marks, phrase]);
    }
    people
        .run("f = 'sbp ~ ' + 'agee'; regression(f, data=P)")
        .assert_fails(1, &["at `agee`, character 7 of the formula"]);
}

#[test]
fn a_model_that_cannot_be_fitted_says_why() {
    let people = People::new(Setting::Pooled);
    let fit = "[summary, fit] = regression('sbp ~ arm', data=P[P[, 'arm'] != 'high', ]);";
    for (script, phrase) in [
        ("regression('sbp ~ arm', data=P, reference=list(arm='none'))", "\"none\" is no level of `arm`"),
        ("regression('sbp ~ arm', data=P, reference=list(amr='low'))", "no column \"amr\""),
        ("regression('sbp ~ stage', data=P, reference=list(stage=2))", "write `factor(stage)`"),
        ("regression('relapsed ~ age', data=P)", "state `family=\"binomial\"`"),
        ("regression('sbp ~ age', data=P, weights='wt')", "`weights`: the frame has no column"),
        ("P[, 'w'] = P[, 'w'] - 1; regression('sbp ~ age', data=P, weights='w')", "cannot be negative"),
        ("regression('sbp ~ age + I(2 * age)', data=P)", "collinear"),
        ("regression('sbp ~ age + strata(sex)', data=P)", "`Surv` on the left"),
        ("regression('sbp ~ age + (1 | ward)', data=P, robust=TRUE)", "no robust errors"),
        ("regression('sbp ~ age + (1 | id)', data=P)", "has one row"),
        ("regression('cost ~ age + (1 | ward)', data=P, family='gamma')", "gaussian, binomial or poisson"),
        ("regression('trials ~ age', data=P, family='negative.binomial')", "no more than Poisson"),
        ("regression('Surv(exit, entry, died) ~ age', data=P)", "entry must come before its exit"),
        ("regression('Surv(exit, stage) ~ age', data=P)", "1 for an event"),
        ("P[, 'none'] = P[, 'age'] * NaN; regression('sbp ~ none + sex', data=P)", "no row has a value"),
        ("f = 'sbp ~ age'; regression(f, P)", "name the table"),
        ("kaplanMeier('exit ~ sex', data=P)", "`Surv(time, event)`"),
        (&format!("{fit} print(mean(predict(fit, P)))"), "a level that the fit has not seen"),
        (&format!("{fit} predict(summary, P)"), "second result"),
        (&format!("{fit} drop1(fit, P)"), "has not seen"),
        ("[s, fit] = regression('sbp ~ age + (1 | ward)', data=P); predict(fit, P)", "`random=FALSE`"),
    ] {
        people.run(script).assert_fails(1, &[phrase]);
    }
}

/// The intercept would be that person's outcome.
#[test]
fn a_rare_reference_level_is_refused() {
    for people in [Setting::Apart, Setting::Cohort].map(People::new) {
        for terms in [
            "I(id != 'E1')",
            "cut(age * (id != 'E1'), c(-1, 0, 60, Inf))",
            "I(id != 'E1' & sex == 'M') * I(id != 'E1' & sex == 'F')",
        ] {
            let ran = people.run(&format!("regression(\"sbp ~ {terms}\", data=P)"));
            ran.assert_fails(3, &["min_rows"]);
            assert_eq!(ran.stdout, "");
        }
    }
}

#[test]
fn check_finds_a_mistake_with_no_data() {
    let scratch = Scratch::new();
    let script = scratch.write("script.dml", "P = federated('p')\nkaplanMeier('Surv(t, e) ~ a b', data=P)");
    Ran::of(fedra().arg("check").arg(script)).assert_fails(1, &["script.dml:2:29", "expected `+`"]);
}

#[test]
fn rows_with_no_cluster_are_left_out_and_counted() {
    let people = People::new(Setting::Cohort);
    let fit = "regression('sbp ~ age', data=P, cluster='ward')";
    let blanked = people.run(&format!("P[P[, 'dose'] < 5, 'ward'] = NaN; {fit}"));
    let filtered = people.run(&format!("P = P[P[, 'dose'] >= 5, ]; {fit}"));
    let rest = blanked.printed().strip_prefix(filtered.printed()).unwrap();
    assert!(rest.ends_with(" rows are left out for missing values\n"), "{rest}");
}

/// Nothing may be computed from a `person` column, and the thresholds count people.
#[test]
fn people_with_several_rows_can_be_clusters_and_groups() {
    let (plain, guarded) = (People::new(Setting::Apart), People::new(Setting::Apart));
    for site in super::SITES {
        guarded
            .0
            .write(&format!("sites/{site}/site.toml"), "[data_sets.people]\nfile = 'people.csv'\nperson = 'ward'\n");
    }
    let script = "regression('bmi ~ age', data=P, cluster='ward')
        regression('relapsed ~ bmi + (1 | ward)', data=P, family='binomial')
        regression('Surv(entry, exit, died) ~ bmi + strata(site)', data=P, cluster='ward')";
    assert_eq!(guarded.run(script).printed(), plain.run(script).printed());
    // The column `site` is computed from no other.
    guarded.run("regression('sbp ~ (1 | site)', data=P[, list('sbp', 'ward')])").printed();
    guarded.run("regression('sbp ~ ward', data=P)").assert_fails(3, &["person"]);
}

#[test]
fn the_column_site_counts_as_the_rows_that_it_has() {
    for people in [Setting::Apart, Setting::Cohort].map(People::new) {
        let count = |age: u32| people.run(&format!("Q = P[P[, 'age'] > {age}, ]; print(table(Q[, 'site']))"));
        count(70).printed();
        count(86).assert_fails(3, &["min_rows"]);
    }
}

#[test]
fn the_values_of_groups_count_as_those_groups() {
    let people = People::new(Setting::Apart);
    let start = "frame = modelFrame('ward ~ age', P, cluster='ward'); groups = as.scalar(frame['groups'])
        ward = as.matrix(frame['Y']); totals = groupValues(groupSums(as.matrix(frame['X']), groups), groups)\n";
    people.run(&format!("{start}print(sum(totals * (ward <= 6)))")).printed();
    for leak in [
        "print(sum(totals * (ward <= 4)))",
        "print(toString(groupSums(ward, groups)))",
        "print(sum(groupValues(seq(1, as.scalar(frame['groupCount'])), groups) * ward))",
    ] {
        people.run(&format!("{start}{leak}")).assert_fails(3, &["refuses"]);
    }
}

#[test]
fn a_likelihood_of_few_events_or_few_rows_at_risk_is_refused() {
    let people = People::new(Setting::Apart);
    let start = "x = P[, 'age'] + 0; time = P[, 'exit'] + 0; zero = x * 0; isFew = P[, 'age'] > 88\n";
    let call = |rest: &str| people.run(&format!("{start}print(sum(cox{rest}))"));
    call("Likelihood(x, zero, time, P[, 'died'], zero, weights=P[, 'w'])").printed();
    for rest in [
        "Likelihood(x, zero, time, P[, 'died'], zero, factor=isFew)",
        "Likelihood(x, zero, time, zero + 1, zero, weights=isFew)",
        "Likelihood(x * isFew, zero, time, P[, 'died'], zero, entry=zero)",
        "Residuals(x, zero, time, isFew, zero)",
    ] {
        call(rest).assert_fails(3, &["min_rows"]);
    }
}
