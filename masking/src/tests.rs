use fedra_common::Shape;
use fedra_common::exec::total::{Claim, Exact, Terms};
use fedra_common::memory::Buffer;
use fedra_common::protocol::sums::{Encoding, Gate, Share, Sum};
use fedra_identity::{Authority, CertificateSpec, Role};

use super::*;
use crate::layout::{Layout, Sign};

/// Parties that have agreed their keys.
fn parties(count: usize) -> Vec<Party> {
    let (authority, _) = Authority::new("test", 1).unwrap();
    let names = Vec::from_iter((0..count).map(|at| format!("site{at}")));
    let credentials = |name: &String| authority.credentials(&CertificateSpec::new(Role::Site, name, 1)).unwrap();
    let credentials = Vec::from_iter(names.iter().map(credentials));
    let cohort = Cohort::new(names.into_iter().zip(credentials.iter().map(|it| it.fingerprint())).collect()).unwrap();
    let mut parties = Vec::from_iter(credentials.iter().map(|own| Party::new(&cohort, own, 5).unwrap()));
    let roster = Vec::from_iter(parties.iter().map(|party| party.introduction().clone()));
    let sealed = Vec::from_iter(parties.iter_mut().flat_map(|party| party.accept_roster(&roster)));
    assert_eq!(sealed.len(), count - 1);
    parties[1..].iter_mut().zip(sealed).for_each(|(party, sealed)| party.accept_group_key(&sealed));
    parties
}

fn terms(numbers: &[f64]) -> Terms<'_> {
    Terms::of_numbers(numbers.len(), |at| numbers[at].into())
}

fn ask(number: u64, encoding: Encoding, gate: Gate) -> Sum {
    Sum { number, ids: Vec::new(), hint: Vec::new(), encoding, min_rows: 5, gate }
}

/// The shares of sites that have these numbers, and these people behind them.
fn shares<const N: usize>(parties: &mut [Party], sum: &Sum, numbers: &[[f64; N]], people: &[[u32; N]]) -> Vec<Share> {
    let share = |((party, numbers), people): ((&mut Party, &[f64; N]), &[u32; N])| {
        let tallies = Tallies {
            are_columns: false,
            counters: vec![Buffer::copied(&people.map(Tally::of)).unwrap()],
            cells: Some(Shape::new(N, 1)),
            rows: None,
        };
        party.share(sum, &[0; 32], &terms(numbers), &tallies).unwrap()
    };
    parties.iter_mut().zip(numbers).zip(people).map(share).collect()
}

fn outcome<const N: usize>(parties: &mut [Party], sum: &Sum, numbers: &[[f64; N]], people: &[[u32; N]]) -> Outcome {
    open(sum, &terms(&[0.0; N]), N, &shares(parties, sum, numbers, people)).unwrap()
}

fn is_total(outcome: &Outcome, expected: &[f64]) -> bool {
    let Outcome::Total(total) = outcome else { return false };
    let is_right = |(at, &expected): (usize, &f64)| match (total.number)(at) {
        found if expected.is_finite() => (&found - &Exact::from(expected)).is_zero(),
        found => found.non_finite().is_some_and(|found| found == expected || (found.is_nan() && expected.is_nan())),
    };
    expected.iter().enumerate().all(is_right)
}

#[test]
fn a_total_is_exact_or_says_that_it_is_out_of_range() {
    let (mut parties, people, inf) = (parties(3), [[9; 5]; 3], f64::INFINITY);
    let huge = [[1e308, -0.5, inf, inf, 0.0], [5e-324, -0.25, 1.0, -inf, f64::NAN], [-1e308, 0.0, inf, 2.0, 1.0]];
    let total = outcome(&mut parties, &ask(1, Encoding::Wide, Gate::Pooled), &huge, &people);
    assert!(is_total(&total, &[5e-324, -0.75, inf, f64::NAN, f64::NAN]));
    assert!(matches!(
        outcome(&mut parties, &ask(2, Encoding::Narrow, Gate::None), &huge, &people),
        Outcome::OutOfRange
    ));

    let (whole, half, people) = ([[3.0], [-7.0], [1e15]], [[3.0], [0.5], [1.0]], [[9]; 3]);
    assert!(is_total(&outcome(&mut parties, &ask(3, Encoding::Whole, Gate::None), &whole, &people), &[1e15 - 4.0]));
    assert!(matches!(
        outcome(&mut parties, &ask(4, Encoding::Whole, Gate::Pooled), &half, &people),
        Outcome::OutOfRange
    ));
    assert!(is_total(&outcome(&mut parties, &ask(5, Encoding::Narrow, Gate::None), &half, &people), &[4.5]));
}

#[test]
fn a_total_that_stays_shut_or_is_out_of_range_has_only_noise_for_its_numbers() {
    let mut parties = parties(4);
    for (number, gate, odd, people) in [(1, Gate::Pooled, 0.0, 0), (2, Gate::None, 0.0, 4), (3, Gate::None, 1e300, 9)] {
        let sum = ask(number, Encoding::Narrow, gate);
        let shares = shares(
            &mut parties,
            &sum,
            &[[0.0; 2], [0.0, odd], [0.0; 2], [0.0; 2]],
            &[[9, 0], [9, people], [9, 0], [9, u32::from(number == 1)]],
        );
        let layout = Layout::new(sum.encoding, &terms(&[0.0; 2]), 0, if number == 1 { 8 } else { 0 });
        let mut total = vec![0; layout.words()];
        shares.iter().for_each(|share| layout.combine(&mut total, Sign::Plus, &share.0));
        assert_eq!(total[0], 0, "the masks cancel");
        assert!(!layout.parts(&mut total).value.contains(&0), "sum {number}");
    }
}

#[test]
fn a_shut_slot_tells_neither_the_count_nor_the_cell() {
    let (mut parties, mut seen) = (parties(3), [0; 8]);
    for number in 1..=400 {
        let sum = ask(number, Encoding::Whole, Gate::Pooled);
        let shares = shares(&mut parties, &sum, &[[0.0; 2]; 3], &[[1, 9], [1, 0], [0, 0]]);
        let layout = Layout::new(sum.encoding, &terms(&[0.0; 2]), 0, seen.len());
        let mut total = vec![0; layout.words()];
        shares.iter().for_each(|share| layout.combine(&mut total, Sign::Plus, &share.0));
        seen[layout.parts(&mut total).slots.iter().position(gate::is_shut).unwrap()] += 1;
    }
    // Each has a mean of 50 and a deviation of 6.6.
    assert!(seen.iter().all(|count| (10..100).contains(count)), "{seen:?}");
}

#[test]
fn blanks_open_a_total_only_if_they_hide_enough_people_together() {
    use PooledCount::{Enough, Small, Zero};
    let (mut parties, numbers, people) = (parties(3), [[1.0; 4]; 3], [[1, 2, 0, 5], [1, 2, 0, 0], [0, 1, 0, 0]]);
    let mut outcome = |number, gate| outcome(&mut parties, &ask(number, Encoding::Narrow, gate), &numbers, &people);
    assert!(matches!(outcome(1, Gate::ByCell), Outcome::Shut(counts) if counts == [Small, Enough, Zero, Enough]));
    assert!(matches!(outcome(2, Gate::Pooled), Outcome::Shut(counts) if counts.is_empty()));
    for (number, blanks) in (3..).zip([&[0][..], &[0, 2], &[1, 3]]) {
        assert!(matches!(outcome(number, Gate::Without(blanks.into())), Outcome::Shut(_)), "{blanks:?}");
    }
    assert!(matches!(outcome(9, Gate::Without(vec![0, 1])), Outcome::Total(_)));
}

#[test]
fn only_the_statistics_of_columns_are_withheld_alone() {
    let (mut parties, sum) = (parties(3), ask(1, Encoding::Narrow, Gate::WithoutColumns(vec![0])));
    let tallies = |are_columns| Tallies {
        are_columns,
        counters: vec![Buffer::copied(&[1, 9].map(Tally::of)).unwrap()],
        cells: Some(Shape::new(2, 1)),
        rows: None,
    };
    let refusal = parties[0].share(&sum, &[0; 32], &terms(&[0.0, 1.0]), &tallies(false)).err().unwrap();
    assert!(refusal.to_string().contains("cannot be withheld alone"), "{refusal}");

    let sum = Sum { number: 2, ..sum };
    let shares = parties.iter_mut().map(|it| it.share(&sum, &[0; 32], &terms(&[0.0, 1.0]), &tallies(true)).unwrap());
    assert!(is_total(&open(&sum, &terms(&[0.0; 2]), 2, &Vec::from_iter(shares)).unwrap(), &[0.0, 3.0]));
}

#[test]
fn a_claim_shows_only_if_all_who_make_one_agree() {
    use Claim::{Agreed, Disputed, None};
    let (mut parties, sum, most) = (parties(3), ask(1, Encoding::Wide, Gate::Pooled), Agreed(u64::MAX));
    let claims =
        [[None, most, Agreed(0), Agreed(7)], [None, None, Agreed(0), Agreed(8)], [None, None, Agreed(0), None]];
    let terms = |claims: &[Claim; 4]| Terms { claims: Buffer::copied(claims).unwrap(), ..terms(&[]) };
    let tallies = Tallies { rows: Some(Tally::of(2)), ..Tallies::default() };
    let shares =
        parties.iter_mut().zip(&claims).map(|(party, own)| party.share(&sum, &[0; 32], &terms(own), &tallies).unwrap());
    let Outcome::Total(total) = open(&sum, &terms(&claims[0]), 0, &Vec::from_iter(shares)).unwrap() else { panic!() };
    assert_eq!(total.claims[..], [None, most, Agreed(0), Disputed]);
}
