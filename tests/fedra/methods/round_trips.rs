use super::{People, Setting};

#[test]
fn a_formula_costs_at_most_two_more_than_its_matrices() {
    let columns = "X = cbind(P[, 'arm'] == 'low', P[, 'arm'] == 'placebo', P[, 'sex'] == 'M', P[, 'age'])\n";
    for setting in [Setting::Apart, Setting::Cohort] {
        let people = People::new(setting);
        for (formula, matrices) in [
            ("'sbp ~ arm + sex + age', data=P", "regression(X, P[, 'sbp'])"),
            (
                "'relapsed ~ arm + sex + age', data=P, family='binomial'",
                "regression(X, P[, 'relapsed'] == 'yes', family='binomial')",
            ),
            // Leaving out the incomplete rows costs nothing more.
            ("'bmi ~ arm + sex + age', data=P", "regression(X, P[, 'sbp'])"),
            ("'Surv(exit, died) ~ arm + sex + age + strata(site)', data=P", "coxBySite(X, P[, 'exit'], P[, 'died'])"),
        ] {
            let trips =
                [format!("regression({formula})"), format!("{columns}{matrices}")].map(|it| people.round_trips(&it));
            assert!(trips[0] <= trips[1] + 2, "{formula} takes {trips:?} in {setting:?}");
        }
    }
}

#[test]
fn a_mixed_model_takes_at_most_forty() {
    for setting in [Setting::Apart, Setting::Cohort] {
        let people = People::new(setting);
        for (outcome, family) in [("sbp", "gaussian"), ("relapsed", "binomial"), ("visits", "poisson")] {
            for group in ["site", "ward"] {
                let script =
                    format!("regression('{outcome} ~ arm + ns(bmi, 3) + (1 | {group})', data=P, family='{family}')");
                let trips = people.round_trips(&script);
                assert!(trips <= 40, "{script} takes {trips} in {setting:?}");
            }
        }
    }
}
