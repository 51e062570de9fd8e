//! `withheld`: small cells are NaN, and so are enough others that totals do not give them away.

use super::{Sites, printing};

const NAMES: &str = "a = X[, 1]; b = X[, 2]; x = X[, 3]";

/// A file with this many rows for each pair of labels `a` and `b`. Its `x` is `10 * a`, plus 1 in every other row.
fn counted(table: [[usize; 3]; 4]) -> String {
    let pairs = (0..4).flat_map(|a| (0..3).flat_map(move |b| std::iter::repeat_n((a + 1, b + 1), table[a][b])));
    pairs
        .enumerate()
        .fold("a,b,x\n".to_owned(), |text, (row, (a, b))| text + &format!("{a},{b},{}\n", 10 * a + row % 2))
}

/// The rows of an expression's value, with `*` for NaN.
fn shown(sites: &Sites, expression: &str) -> String {
    let cell = |text: &str| if text == "NaN" { "*".into() } else { text.parse::<f64>().unwrap().to_string() };
    let row = |line: &str| line.split(' ').map(cell).collect::<Vec<_>>().join(" ");
    sites.run(&printing(expression)).printed().trim_end().lines().map(row).collect::<Vec<_>>().join(" | ")
}

#[test]
fn a_small_cell_takes_a_rectangle_with_it() {
    let first = counted([[2, 50, 8], [7, 60, 9], [70, 80, 90], [0, 30, 40]]);
    let one = Sites::start(std::slice::from_ref(&first), "", NAMES);
    one.assert_refuses("withheld", &["table(a, b)"]);
    assert_eq!(shown(&one, "withheld(table(a, b))"), "* 50 * | * 60 * | 70 80 90 | 0 30 40");
    assert_eq!(shown(&one, "t(withheld(table(a, b, 4, 3) / 10))"), "* * 7 0 | 5 6 8 3 | * * 9 4");
    assert_eq!(shown(&one, "withheld(table(a, 1))"), "60 | 76 | 240 | 70");

    // Each site withholds its own, and the pooled cell is NaN if any part is.
    let second = counted([[10, 10, 10], [10, 10, 10], [10, 6, 5], [10, 6, 1]]);
    let two = Sites::start(&[first, second], "", NAMES);
    assert_eq!(shown(&two, "withheld(table(a, b))"), "* 60 * | * 70 * | 80 * * | 10 * *");
}

#[test]
fn a_small_group_takes_the_next_smallest_with_it() {
    let sites = Sites::start(&[counted([[20, 0, 0], [2, 0, 0], [6, 0, 0], [30, 0, 0]])], "", NAMES);
    for (function, expected) in [
        ("count", "20 | * | * | 30"),
        ("sum", "210 | * | * | 1215"),
        ("mean", "10.5 | * | * | 40.5"),
        ("variance", "0.263158 | * | * | 0.258621"),
        ("max", "11 | * | * | 41"),
    ] {
        assert_eq!(shown(&sites, &format!("withheld(aggregate(target=x, groups=a, fn='{function}'))")), expected);
    }
    assert_eq!(shown(&sites, "withheld(aggregate(target=x * (a != 2), groups=a, fn='max'))"), "11 | * | * | 41");
    assert_eq!(shown(&sites, "withheld(sum(x * (a == 2)))"), "*");
    assert_eq!(shown(&sites, "withheld(mean(x, a == 2))"), "*");
    assert_eq!(shown(&sites, "withheld(mean(x, a == 3))"), "30.5");
}

#[test]
fn it_opens_no_other_door() {
    let sites = Sites::start(&[counted([[20, 0, 0], [2, 0, 0], [6, 0, 0], [30, 0, 0]])], "", NAMES);
    sites.assert_refuses("only aggregates", &["withheld(x)", "withheld(x[1, ])", "withheld(sum(x * seq(1, 58)))"]);
    sites.assert_refuses("at least 5", &["withheld(table(a, b)) + table(a, b)", "withheld(table(a, b) > 1)"]);
    sites.assert_refuses("up to 20000 cells", &["withheld(table(a, b, 1000, 1000))"]);
    assert!(sites.workers[0].log().contains("min_rows"), "the steward sees the refusals");
}

#[test]
fn a_statistic_of_each_column_can_be_withheld_alone() {
    let sites = Sites::start(&[counted([[20, 0, 0], [2, 0, 0], [6, 0, 0], [30, 0, 0]])], "", NAMES);
    let columns = "cbind(a == 1, a == 2, a == 3, a == 4)";
    assert_eq!(shown(&sites, &format!("withheld(colSums({columns}))")), "20 * * 30");
    assert_eq!(shown(&sites, &format!("withheld(colSums({columns}), byColumn=TRUE)")), "20 * 6 30");
    assert_eq!(shown(&sites, &format!("withheld(quantile({columns}, 0.99))")), "1 * 1 1");
    // The cells of a table have known totals, so they keep their partners.
    assert_eq!(shown(&sites, "withheld(table(a, 1), byColumn=TRUE)"), "20 | * | * | 30");
}

#[test]
fn a_search_goes_on_around_a_withheld_column() {
    let files = [20, 40].map(|rows| counted([[rows, 0, 0], [2, 0, 0], [6, 0, 0], [30, 0, 0]]));
    let sites = Sites::start(&files, "", NAMES);
    sites.assert_refuses("at least 5", &["quantile(cbind(x, x * (a == 2)), 0.5)"]);
    assert_eq!(shown(&sites, "withheld(quantile(cbind(x, x * (a == 2), a), 0.5))"), "30 * 3");
}

#[test]
fn all_finite_answers_however_few_cells_are_not() {
    let sites = Sites::start(&[counted([[20, 0, 0], [2, 0, 0], [6, 0, 0], [30, 0, 0]])], "", NAMES);
    let script = "print(allFinite(X) + ' ' + allFinite(1 / (a - 2)) + ' ' + allFinite(sqrt(abs(a - 2) - 1)))";
    assert_eq!(sites.run(script).printed(), "TRUE FALSE FALSE\n");
}
