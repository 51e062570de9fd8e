//! The methods whose intervals are as fine as the thresholds allow.

use super::{People, Setting, reported};

/// The bound comes from the counts alone, and here it is held against the curve of the exact times.
#[test]
fn the_exact_curve_lies_within_the_stated_bias() {
    let rows = super::SITES.map(|site| super::text_of(&format!("sites/{site}/people.csv")));
    let rows =
        Vec::from_iter(rows.iter().flat_map(|file| file.lines().skip(1)).map(|row| Vec::from_iter(row.split(','))));
    for (setting, youngest) in
        [(Setting::Apart, 0.0), (Setting::Apart, 68.0), (Setting::Cohort, 68.0), (Setting::Cohort, 80.0)]
    {
        let number = |row: &[&str], col: usize| row[col].parse::<f64>().unwrap();
        let own = rows.iter().filter(|row| number(row, 5) >= youngest);
        let mut exits = Vec::from_iter(own.map(|row| (number(row, 18) as usize, number(row, 19) == 0.0)));
        exits.sort_unstable();
        let exact = |time: f64| {
            let failing =
                exits.iter().enumerate().filter(|(_, (exit, is_censored))| *exit as f64 <= time && !is_censored);
            failing.map(|(before, _)| 1.0 - 1.0 / (exits.len() - before) as f64).product::<f64>()
        };
        let ran = People::new(setting).run(&format!(
            "[curve, medians] = kaplanMeier('Surv(exit, died) ~ 1', data=P[P[, 'age'] >= {youngest}, ])
             report('median', medians[, list('median', 'max.bias')])
             report('curve', curve[, list('time', 'survival', 'max.bias')])"
        ));
        let (curve, median) = (reported(&ran, "curve"), reported(&ran, "median"));
        let exact_median = (0..).map(f64::from).find(|&time| exact(time) <= 0.5).unwrap();
        assert!((median[0] - exact_median).abs() <= median[1], "{setting:?} from {youngest}: {median:?}");
        assert!(curve.len() >= 3 * 4 && ran.stdout.contains("approximate"), "{}", ran.stdout);
        for [time, survival, bias] in curve.as_chunks().0 {
            assert!(
                (survival - exact(*time)).abs() <= bias + 1e-12,
                "{setting:?} from {youngest}: at {time}\n{}",
                ran.stdout
            );
        }
    }
}

/// One site has too few events at 0 to tell them from its later ones.
#[test]
fn events_at_time_zero_are_within_the_bias() {
    let ran = People::new(Setting::Apart).run(
        "isEarly = P[, 'dose'] < ifelse(P[, 'site'] == 'east', 1.2, 3); P[isEarly, 'exit'] = 0; P[isEarly, 'died'] = 1
         curve = kaplanMeier('Surv(exit, died) ~ 1', data=P, times=0)
         report('curve', curve[, list('survival', 'max.bias')]); report('exact', 1 - mean(P[, 'exit'] > 0))",
    );
    let (curve, failed) = (reported(&ran, "curve"), reported(&ran, "exact")[0]);
    assert!(curve[1] > 0.0 && (1.0 - curve[0] - failed).abs() <= curve[1], "{}", ran.stdout);
}

#[test]
fn a_histogram_counts_every_value_in_bins_that_may_leave() {
    for (setting, fewest_bins) in [(Setting::Apart, 8), (Setting::Cohort, 12)] {
        let ran = People::new(setting).run("counts = histogram(P[, 'visits']); report('counts', counts[, 'count'])");
        let counts = reported(&ran, "counts");
        assert!(
            counts.len() >= fewest_bins && counts.iter().all(|&count| count == 0.0 || count >= 5.0),
            "{}",
            ran.stdout
        );
        assert!(counts.iter().sum::<f64>() == 2200.0 && counts[0] == 599.0 && ran.stdout.contains("are merged"));
    }
}

#[test]
fn one_far_value_leaves_a_histogram_its_bins() {
    let ran = People::new(Setting::Apart).run(
        "P[P[, 'id'] == 'E1', 'age'] = 99999; counts = histogram(P[, 'age']); report('counts', counts[, 'count'])",
    );
    let counts = reported(&ran, "counts");
    assert!(counts.len() >= 6 && counts.iter().sum::<f64>() == 2200.0, "{}", ran.stdout);
}

#[test]
fn a_small_group_is_withheld_from_a_first_table_with_all_that_adds_up_to_it() {
    let ran = People::new(Setting::Cohort).run(
        "P[, 'band'] = cut(P[, 'age'] + 100 * (P[, 'id'] == 'E1'), list(0, 50, 65, 120, Inf))
         T = describe(P[, list('band', 'sex', 'bmi')], by='band')
         report('hidden', is.nan(T[list('rows', 'sex = F: count', 'sex = M: count', 'bmi: missing'), 1:4]))",
    );
    let hidden = reported(&ran, "hidden");
    let (sizes, counts) = hidden.split_at(4);
    assert!(sizes[3] == 1.0 && sizes.iter().sum::<f64>() == 2.0, "{}", ran.stdout);
    assert!(counts.iter().zip(sizes.iter().cycle()).all(|(count, size)| count >= size), "{}", ran.stdout);
}

#[test]
fn a_shared_baseline_says_so_and_one_within_sites_is_exact() {
    let people = People::new(Setting::Apart);
    let fit = |strata: &str| people.run(&format!("regression('Surv(exit, died) ~ age + {strata}', data=P)"));
    assert!(fit("sex").printed().contains("approximate: the sites share one baseline hazard"));
    assert!(!fit("strata(site)").printed().contains("approximate"));

    let ran = people.run(
        "P[, 'hospital'] = P[, 'site']
         report('own', regression('Surv(exit, died) ~ age + strata(hospital)', data=P))
         report('site', regression('Surv(exit, died) ~ age + strata(site)', data=P))",
    );
    assert_eq!(reported(&ran, "own"), reported(&ran, "site"));
}

#[test]
fn a_site_with_too_few_events_is_told_of_and_the_others_go_on() {
    let rare = "P[, 'rare'] = P[, 'died'] & (P[, 'site'] != 'south' | P[, 'exit'] < 12)\n";
    let [apart, cohort] = [Setting::Apart, Setting::Cohort].map(People::new);
    for call in ["kaplanMeier('Surv(exit, rare) ~ 1', data=P)", "regression('Surv(exit, rare) ~ age', data=P)"] {
        assert_ne!(apart.run(&format!("{rare}{call}")).status, Some(0));
        cohort.run(&format!("{rare}{call}")).printed();
    }
    let ran = cohort.run(&format!(
        "{rare}[summary, fit] = regression('rare ~ age', data=P, family='binomial')
         estimates = siteEstimates(fit, P); report('missing', is.nan(estimates[, 'estimate']))"
    ));
    assert_eq!(reported(&ran, "missing"), [0.0, 0.0, 1.0, 0.0, 0.0]);
    assert!(ran.stderr.contains("south has no estimate of its own, since too few"), "{}", ran.stderr);
}
