//! A coordinator that is played over raw gRPC, and that does not always follow the protocol.

use fedra_common::exec::total::{Progress, Round};
use fedra_common::op::{Axis, Binary, Generator, Keyed, Number, Op, Over, Reduction, Summary};
use fedra_common::protocol::sums::{Encoding, Gate, Introduction, Masking, Share, Sum};
use fedra_common::protocol::udf::{Reply, Request, ValueId};
use fedra_common::{Error, Matrix, Result, Shape};
use fedra_masking::Outcome;

use crate::support::cohort::Keys;
use crate::support::site::Site;
use crate::support::{Raw, Scratch, Udf, numbers};

const TABLE: &str = "[data_sets.d]\nfile = 'd.csv'\n";

/// The id of the opened data set.
const D: ValueId = 1;

/// How many of a column's 8 rows are 1 at each site. There is a column for each split of 0 to 6.
fn split(col: usize) -> [usize; 3] {
    [col / 49, col / 7 % 7, col % 7]
}

/// The split 6, 6, 6.
const FULL: usize = 342;

fn table(place: usize) -> (Scratch, String) {
    let line = |cell: &dyn Fn(usize) -> String| Vec::from_iter((0..=FULL).map(cell)).join(",") + "\n";
    let rows = (0..8).map(|row| line(&|col| u8::from(row < split(col)[place]).to_string()));
    let folder = Scratch::new();
    folder.write("d.csv", line(&|col| format!("c{col}")) + &String::from_iter(rows));
    (folder, TABLE.into())
}

/// A session in which the data set is open.
struct Session {
    raw: Raw,
    introduction: Introduction,
    udf: Udf,
}

impl Session {
    fn new(site: &Site) -> Self {
        let (mut raw, udf) = (Raw::dial(&site.worker.address), Udf::default());
        let introduction = raw.greet(Raw::hello()).unwrap().introduction.unwrap();
        let mut session = Self { raw, introduction, udf };
        assert_eq!(session.udf.open("d"), D);
        assert!(session.send(Masking::default()).faults.is_empty());
        session
    }

    /// Sends what has been built since the last request.
    fn send(&mut self, masking: Masking) -> Reply {
        self.raw.ask(Request { masking, ..std::mem::take(&mut self.udf.request) }).unwrap()
    }

    fn column(&mut self, col: usize) -> ValueId {
        self.udf.step(Op::Slice(Axis::Cols, col..col + 1), &[D])
    }

    /// The site's share of the column sums of a value.
    fn share(&mut self, of: ValueId, sum: &Sum) -> Result<Share> {
        let id = self.udf.step(SUMS, &[of]);
        self.udf.request.keep.push(id);
        let Reply { mut shares, faults, values, step_times, .. } =
            self.send(Masking { sums: vec![Sum { ids: vec![id], ..sum.clone() }], ..Masking::default() });
        assert!(values.is_empty() && step_times.is_empty());
        shares.pop().map(|(_, share)| share).ok_or_else(|| faults[0].1.clone())
    }

    fn share_of_column(&mut self, col: usize, sum: &Sum) -> Result<Share> {
        let column = self.column(col);
        self.share(column, sum)
    }
}

const SUMS: Op = Op::Reduce(Reduction::Sum, Over::Rows);

fn sum(number: u64, gate: Gate) -> Sum {
    Sum { number: 1_000_000 + number, ids: Vec::new(), hint: Vec::new(), encoding: Encoding::Narrow, min_rows: 5, gate }
}

fn roster(sessions: &[Session]) -> Vec<Introduction> {
    sessions.iter().map(|session| session.introduction.clone()).collect()
}

/// Sends each session the roster, and passes the group key on.
fn agree(sessions: &mut [Session], roster: &[Introduction]) {
    let mut sealed = Vec::new().into_iter();
    for session in sessions {
        let sealed_key = sealed.next().unwrap_or_default();
        let reply = session.send(Masking { roster: roster.into(), sealed_key, ..Masking::default() });
        sealed = Vec::from_iter(sealed.chain(reply.sealed_keys)).into_iter();
    }
}

fn agreed(sites: &[Site; 3]) -> [Session; 3] {
    let mut sessions = sites.each_ref().map(Session::new);
    let roster = roster(&sessions);
    agree(&mut sessions, &roster);
    sessions
}

/// The total of one column, or None if it stays shut. It fails if the masks do not cancel.
fn open(sum: &Sum, shares: &[Share]) -> Result<Option<f64>> {
    let round = Round { op: &SUMS, result: Shape::SCALAR, hint: &[] };
    let Outcome::Total(total) = fedra_masking::open(sum, &round.terms(&[])?, 1, shares)? else { return Ok(None) };
    let Progress::Done(result) = round.finish(&total)? else { panic!("a sum takes one round") };
    Ok(Some(result.into_matrix()?.get(0, 0)))
}

fn shares(sessions: &mut [Session], col: usize, sum: &Sum) -> Vec<Share> {
    sessions.iter_mut().map(|session| session.share_of_column(col, sum).unwrap()).collect()
}

#[track_caller]
fn assert_refuses<T>(result: Result<T>, phrase: &str) {
    let Err(Error { message, .. }) = result else { panic!("there is no refusal with {phrase:?}") };
    assert!(message.contains(phrase), "{message}");
}

/// Shares are noise if their last words, which hold the number, add up to nothing like a count.
#[track_caller]
fn assert_noise(sum: &Sum, shares: &[Share]) {
    assert_refuses(open(sum, shares), "do not add up");
    let last_words = shares.iter().fold(0_u64, |total, share| total.wrapping_add(share.0[share.0.len() - 1]));
    assert!(last_words.wrapping_add(8) > 16);
}

#[test]
fn every_split_opens_exactly_when_it_may() {
    let sites = Keys::new().start(table);
    let (mut sessions, mut numbers) = (agreed(&sites), 1..);
    let is_enough = |rows: usize| rows == 0 || rows >= 5;
    for col in 0..=FULL {
        let (counts, all) = (split(col), split(col).iter().sum::<usize>());
        for (gate, may_open) in [
            (Gate::Pooled, is_enough(all)),
            (Gate::ByCell, is_enough(all)),
            (Gate::Without(Vec::new()), is_enough(all)),
            (Gate::None, counts.into_iter().all(is_enough)),
        ] {
            let sum = sum(numbers.next().unwrap(), gate);
            let shares = shares(&mut sessions, col, &sum);
            assert_eq!(open(&sum, &shares).unwrap(), may_open.then_some(all as f64), "{counts:?}, {sum:?}");
        }
    }
}

/// Each bound is over six deviations from its mean, so a sound share fails less than once in a million runs.
#[test]
fn a_share_passes_tests_of_uniformity() {
    let sites = Keys::new().start(table);
    let mut sessions = agreed(&sites);
    for session in &mut sessions {
        let [first, second] = [1, 2].map(|number| {
            let zeros = session.udf.operand(Matrix::scalar(0.0).unwrap());
            let nothing = session.udf.step(Op::Zip(Binary::Multiply), &[D, zeros]);
            session.share(nothing, &Sum { encoding: Encoding::Wide, ..sum(number, Gate::None) }).unwrap().0
        });
        let neighbours = Vec::from_iter(first.chunks_exact(2).map(|pair| pair[0] ^ pair[1]));
        let difference = Vec::from_iter(first.iter().zip(second.iter()).map(|(a, b)| a.wrapping_sub(*b)));
        for words in [&first[..], &neighbours, &difference] {
            let (count, mut bytes) = (words.len() as f64, [0.0; 256]);
            assert!(count > 6_000.0);
            for bit in 0..64 {
                let ones = words.iter().filter(|word| *word >> bit & 1 == 1).count() as f64;
                assert!((ones - count / 2.0).abs() < 6.5 * count.sqrt() / 2.0, "bit {bit}");
            }
            words.iter().flat_map(|word| word.to_le_bytes()).for_each(|byte| bytes[usize::from(byte)] += 1.0);
            let expected = count * 8.0 / 256.0;
            let chi_squared: f64 = bytes.iter().map(|seen: &f64| (seen - expected).powi(2) / expected).sum();
            assert!((130.0..430.0).contains(&chi_squared), "{chi_squared}");
        }
    }
}

#[test]
fn nothing_leaves_unmasked_or_below_the_sites_threshold() {
    let sites = Keys::new().start(table);
    let mut alone = Session::new(&sites[0]);
    assert_refuses(alone.share_of_column(FULL, &sum(1, Gate::None)), "has agreed no keys");

    let [north, ..] = &mut agreed(&sites);
    let total = north.udf.step(SUMS, &[D]);
    assert_refuses(north.raw.fetch(&north.udf, total), "only as masked shares");
    north.udf.request = Request::default();
    assert_refuses(north.share_of_column(FULL, &Sum { min_rows: 4, ..sum(1, Gate::Pooled) }), "its threshold is 5");
    let higher = Sum { min_rows: 6, ..sum(2, Gate::Pooled) };
    assert_refuses(north.share_of_column(FULL, &higher), "counted people only up to 5");
    let column = north.column(FULL);
    let id = north.udf.step(SUMS, &[column]);
    north.udf.request.keep.push(id);
    let reply = north.send(Masking { count_to: 9, sums: vec![Sum { ids: vec![id], ..higher }], ..Masking::default() });
    assert!(reply.shares.is_empty() && reply.faults[0].1.message.contains("highest `min_rows` in its cohort is 5"));
    let first_rows = north.udf.step(Op::Slice(Axis::Rows, 0..6), &[D]);
    assert_refuses(north.raw.fetch(&north.udf, first_rows), "a row's position");
}

#[test]
fn a_missing_site_gives_an_error_or_noise() {
    let sites = Keys::new().start(table);
    let (mut sessions, sum) = (agreed(&sites), sum(1, Gate::None));
    let shares = shares(&mut sessions, FULL, &sum);
    assert_eq!(open(&sum, &shares).unwrap(), Some(18.0));
    for pair in [&shares[..2], &shares[1..]] {
        assert_noise(&sum, pair);
    }

    let mut pair = [&sites[0], &sites[1]].map(Session::new);
    let roster = roster(&pair);
    agree(&mut pair, &roster);
    assert_refuses(pair[0].share_of_column(FULL, &sum), "it has 2 sites, and the cohort 3");
}

#[test]
fn an_invented_site_or_a_swapped_key_gives_an_error_or_noise() {
    let keys = Keys::new();
    let sites = keys.start(table);
    // The same authority has certified this one, which calls itself `west`.
    let lookalike = keys.cohort(&["north", "south", "east"]).replace("east =", "west =") + &keys.tls("east");
    let invented = Site::start(table(2).0, &(lookalike + TABLE), |_| ());
    let (invented, other_session) = (Session::new(&invented).introduction, Session::new(&sites[2]).introduction);

    type Change<'a> = &'a dyn Fn(&mut Vec<Introduction>);
    let changes: [(Change, &str); 6] = [
        (&|roster| roster[2] = invented.clone(), "states another cohort"),
        (&|roster| roster.push(invented.clone()), "it has 4 sites"),
        (&|roster| roster[2].statement = other_session.statement.clone(), "not signed with that site's key"),
        (
            &|roster| roster[2] = Introduction { statement: roster[2].statement.clone(), ..invented.clone() },
            "not signed",
        ),
        (&|roster| roster.swap(1, 2), "in the place of"),
        (&|roster| roster[2] = roster[0].clone(), "in the place of"),
    ];
    for (change, phrase) in changes {
        let mut sessions = sites.each_ref().map(Session::new);
        let mut roster = roster(&sessions);
        change(&mut roster);
        agree(&mut sessions, &roster);
        assert_refuses(sessions[0].share_of_column(FULL, &sum(1, Gate::None)), phrase);
    }

    // A true key of another session, shown to one site alone.
    let mut sessions = agreed(&sites);
    let mut roster = roster(&sessions);
    roster[2] = other_session;
    agree(&mut sessions[..1], &roster);
    assert_noise(&sum(1, Gate::None), &shares(&mut sessions, FULL, &sum(1, Gate::None)));

    sessions[1].send(Masking { sealed_key: vec![7; 60], ..Masking::default() });
    assert_refuses(sessions[1].share_of_column(FULL, &sum(2, Gate::None)), "the group key is not from");
}

#[test]
fn a_sum_number_serves_once_even_under_new_keys() {
    let sites = Keys::new().start(table);
    let mut sessions = agreed(&sites);
    let mut earlier = shares(&mut sessions, FULL, &sum(5, Gate::None));
    let roster = roster(&sessions);
    for number in [5, 4] {
        assert_refuses(sessions[0].share_of_column(FULL, &sum(number, Gate::None)), "it takes each sum once");
        agree(&mut sessions, &roster);
    }
    earlier[0] = sessions[0].share_of_column(FULL, &sum(6, Gate::None)).unwrap();
    assert_noise(&sum(5, Gate::None), &earlier);
}

#[test]
fn different_operands_columns_or_gates_for_one_site_give_noise() {
    let sites = Keys::new().start(table);
    let mut sessions = agreed(&sites);
    let usual = (1.0, FULL, Gate::None);
    let odd_ones = [
        (0.0, FULL, Gate::None),
        (1.0 + f64::EPSILON, FULL, Gate::None),
        (1.0, 0, Gate::None),
        (1.0, FULL, Gate::Pooled),
    ];
    for (number, odd) in (1..).zip([&usual].into_iter().chain(&odd_ones)) {
        let share = |(session, (factor, col, gate)): (&mut Session, &(f64, usize, Gate))| {
            let (column, factor) = (session.column(*col), session.udf.operand(Matrix::scalar(*factor).unwrap()));
            let product = session.udf.step(Op::Zip(Binary::Multiply), &[column, factor]);
            session.share(product, &sum(number, gate.clone())).unwrap()
        };
        let shares = Vec::from_iter(sessions.iter_mut().zip([&usual, odd, &usual]).map(share));
        if *odd == usual {
            assert_eq!(open(&sum(number, Gate::None), &shares).unwrap(), Some(18.0));
        } else {
            assert_noise(&sum(number, Gate::None), &shares);
        }
    }
}

#[test]
fn a_filter_tells_nothing_of_how_many_of_a_sites_rows_pass() {
    let sites = Keys::new().start(table);
    let mut sessions = agreed(&sites);
    // The splits 0, 1, 4 and 0, 1, 3. Each site is told a wrong number of rows.
    for (number, col, total) in [(1, 11, Some(5.0)), (2, 10, None)] {
        let sum = sum(number, Gate::Pooled);
        let shares = sessions.each_mut().map(|session| {
            let mask = session.column(col);
            session.udf.request.keep.push(mask);
            session.send(Masking::default());
            let full = session.column(FULL);
            let passing = session.udf.step(Op::Filter { axis: Axis::Rows, kept: 7 }, &[full, mask]);
            session.share(passing, &sum).unwrap()
        });
        assert_eq!(open(&sum, &shares).unwrap(), total);
    }
}

#[test]
fn a_step_that_fails_does_so_alike_however_many_rows_have_passed() {
    let sites = Keys::new().start(table);
    let fill = |value| Op::Generate { generator: Generator::Fill(Number(value)), first_row: 0, shape: Shape::SCALAR };
    let summarise = Op::Keyed(Keyed::Summarise { summary: Summary::Sum { skips_nan: false }, groups: 1 });
    // One row passes at the second site, and four at the third.
    let errors = [&sites[1], &sites[2]].map(|site| {
        let mut session = Session::new(site);
        let mask = session.column(11);
        session.udf.request.keep.push(mask);
        session.send(Masking::default());
        let rows = session.udf.step(Op::Filter { axis: Axis::Rows, kept: 0 }, &[mask, mask]);
        let threes = session.udf.step(fill(3.0), &[rows]);
        session.udf.request.keep.extend([rows, threes]);
        session.send(Masking::default());

        let mut not_an_index = session.udf.clone();
        let summary = not_an_index.step(summarise.clone(), &[threes, rows]);
        let mut beside_a_total = session.udf.clone();
        let moments = beside_a_total.step(Op::Reduce(Reduction::Moments, Over::All), &[rows]);
        let three_rows = beside_a_total.step(fill(1.0), &[moments]);
        let mismatch = beside_a_total.step(Op::Zip(Binary::Add), &[three_rows, rows]);
        [(not_an_index, summary), (beside_a_total, mismatch)]
            .map(|(udf, id)| session.raw.fetch(&udf, id).unwrap_err().message)
    });
    assert_eq!(errors[0], errors[1]);
    assert!(errors[0][0].contains("as its index") && errors[0][1].contains("no rows of a data set"), "{errors:?}");
}

#[test]
fn how_far_a_site_is_told_to_count_does_not_change_the_categories_that_it_names() {
    let sites = Keys::new().start(table);
    for count_to in [0, 6, 7, 1000] {
        let mut session = Session::new(&sites[0]);
        let column = session.column(FULL);
        let distinct = session.udf.step(Op::Distinct, &[column]);
        session.udf.request.fetch.push(distinct);
        let reply = session.send(Masking { count_to, ..Masking::default() });
        // Six rows hold a 1, and two a 0. The value comes with a count of 1, whatever the true one.
        assert_eq!(numbers(&reply.values[0].1).stored(), [1.0, 1.0], "{count_to}");
    }
}
