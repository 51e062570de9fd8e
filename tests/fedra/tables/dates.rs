//! Dates in a script. The pooled answers are pandas'.

use super::cohort::{Cohort, assert_prints};
use crate::support::Scratch;

#[test]
fn dates_are_days_with_a_calendar() {
    assert_prints(&[
        ("print(min(P[, 'born']) + ' ' + max(P[, 'seen'], na.rm=TRUE))", "1937-02-23 2021-03-11 06:00:00"),
        (
            "print('%d %d %d', sum(year(P[, 'born'])), sum(month(P[, 'born'])), sum(day(P[, 'born'])))",
            "705976 2352 5731",
        ),
        ("print('%d', sum(day(P[, 'seen'] - 20000), na.rm=TRUE))", "5069"),
        (
            "print('%d %d', sum(P[, 'born'] < '1960-01-01'), sum(as.Date('2020-03-01') <= P[, 'seen'], na.rm=TRUE))",
            "173 168",
        ),
        (
            "P[, 'due'] = P[, 'born'] + 30; print(max(P[, 'due']) + ' ' + (max(P[, 'due']) - max(P[, 'born'])))",
            "1991-12-09 30.0",
        ),
        ("P[, 'end'] = ifelse(is.na(P[, 'seen']), '2022-01-01', P[, 'seen']); print(max(P[, 'end']))", "2022-01-01"),
        ("print('%d', sum(min(P[, 'end'], as.Date('2020-01-01')) == '2020-01-01'))", "233"),
        ("print('%.4f', mean(P[, 'seen'] - as.Date(P[, 'seen']), na.rm=TRUE))", "0.3611"),
        ("print(table(year(P[, 'born']) >= 1970))", "count FALSE 247 TRUE 113"),
        (
            "P[, 'start'] = as.Date('1969-12-31') + P[, 'stage']; print(table(P[, 'start']))",
            "count 1969-12-31 120 1970-01-01 120 1970-01-02 120",
        ),
        (
            "print(table(cut(P[, 'start'], list('1969-01-01', '1970-01-01', '1971-01-01'))))",
            "count 1969-01-01 120 1970-01-01 240",
        ),
        (
            "spec = '{dummycode: [start]}'; [X, M] = transformencode(target=P[, 'start'], spec=spec)
             print(toTable(colSums(X)))",
            "start_1969-12-31 start_1970-01-01 start_1970-01-02 120 120 120",
        ),
        ("print('%d', sum(transformdecode(target=X, spec=spec, meta=M) == P[, 'start']))", "360"),
        ("print(unique(P[, 'start']))", "# FRAME: nrow = 3, ncol = 1 # C1 # DATE 1969-12-31 1970-01-01 1970-01-02"),
    ]);
}

#[test]
fn texts_at_the_coordinator_are_read_as_dates() {
    let scratch = Scratch::new();
    scratch.write("visits.csv", "seen,n\n1/3/2020,1\n31/12/1969,2\n,3\n");
    let script = "F = read('visits.csv', data_type='frame', header=TRUE)
        F[, 'seen'] = as.Date(F[, 'seen'], format='%d/%m/%Y'); F[, 'year'] = year(F[, 'seen'])
        write(F, 'out.csv', header=TRUE)
        print(as.Date('01JAN2020', format='%d%b%Y') + ' ' + as.Date('2020/03/01 12:30') + ' ' + as.Date(1, origin='1960-01-01'))
        print('%d %s %d', as.Date('2020-03-01'), as.Date('2020-03-01') - 1 == '2020-02-29', month('1969-12-31 23:59'))
        print(frame(data=['2020-03-01 06:00', '1.50', 2], rows=1, cols=3, schema='DATE,TEXT,DURATION'))";
    let frame = "# FRAME: nrow = 1, ncol = 3\n# C1 C2 C3\n# DATE TEXT DURATION\n2020-03-01 06:00:00 1.50 2.000\n\n";
    assert_eq!(scratch.run(script, &[]).printed(), format!("2020-01-01 2020-03-01 1960-01-02\n18322 true 12\n{frame}"));
    let written = std::fs::read_to_string(scratch.path("out.csv")).unwrap();
    assert_eq!(written, "seen,n,year\n2020-03-01,1,2020\n1969-12-31,2,1969\n,3,\n");
}

#[test]
fn a_script_keeps_its_own_functions_of_these_names() {
    let script = "year = function(Double x) return (Double day) { day = x + 1 }
                  cut = function(Double x) return (Double month) { month = x * 2 }
                  print(cut(year(1)))";
    assert_eq!(Scratch::new().run(script, &[]).printed(), "4.0\n");
}

#[test]
fn mistakes_name_their_cause() {
    Cohort::new().assert_errors(&[
        ("print(sum(P[, 'born'] > '1/2/2020'))", "\"1/2/2020\" is not a date"),
        ("print(sum(P[, 'born'] == '2021-02-29'))", "the column \"born\" holds dates"),
        ("print(sum(P[, 'born'] == P[, 'ward']))", "dates on one side, and text on the other"),
        ("print(sum(as.matrix(P[, 'born']) > '2020-01-01'))", "`as.Date`"),
        ("print(mean(year(P[, 'icd'])))", "`types = {"),
        ("print(mean(as.Date(P[, 'id'], format='%Y%m%d')))", "`format` says how to read a text"),
        ("print(as.Date('1/3/20', format='%d/%m/%y'))", "a year of four digits"),
        ("P[P[, 'smoker'], 'born'] = 'unknown'", "born: a column cannot be of dates in part"),
    ]);
}
