use super::Formula;

fn parsed(text: &str) -> Result<Formula, super::Mistake> {
    Formula::parse(text, &["y", "a", "b", "c"].map(String::from))
}

fn terms(text: &str) -> String {
    let formula = parsed(text).unwrap();
    let name =
        |term: &super::terms::Term| Vec::from_iter(term.iter().map(|&at| formula.variables[at].label())).join(":");
    let intercept = formula.has_intercept.then(|| "1".into());
    Vec::from_iter(intercept.into_iter().chain(formula.terms.iter().map(name))).join(" ")
}

/// The terms, and their order, are those of R's `terms`.
#[test]
fn operators_expand_to_terms() {
    for (text, wanted) in [
        ("y ~ a * b * c", "1 a b c a:b a:c b:c a:b:c"),
        ("y ~ (a + b + c)^2 - a:c", "1 a b c a:b b:c"),
        ("y ~ b:a + a + a:b", "1 a b:a"),
        ("y ~ . - b", "1 a c"),
        ("log(Y) ~ .^2", "1 a b c a:b a:c b:c"),
        ("y ~ (a + b) / c", "1 a b a:b:c"),
        ("y ~ a + b %in% a", "1 a a:b"),
        ("y ~ -1 + a", "a"),
        ("y ~ 0 + a + 1", "1 a"),
        ("y ~ a + offset(log(b)) + strata(c) + (1 | site)", "1 a"),
        ("~ I(a^2/ -b+1) + `größe in cm`", "1 I(a^2/-b + 1) größe in cm"),
        ("y ~ ns(a,3) + ns(b, knots=c(1, 2))", "1 ns(a, 3) ns(b)"),
    ] {
        assert_eq!(terms(text), wanted, "{text}");
    }
}

#[test]
fn a_mistake_has_its_place() {
    for (text, place, message) in [
        ("y ~ a +", "+", "ends where it needs a term"),
        ("y ~ a b", "b", "expected `+`"),
        ("y ~ log(a + b", "(", "never closed"),
        ("y = a", "=", "expected `~`"),
        ("y ~ a + b^2", "b^2", "no term"),
        ("y ~ a + 2 * b", "2", "no term"),
        ("y ~ a$b", "$", "this character"),
        ("y ~ a + (b | site)", "(b | site)", "one random intercept"),
        ("y ~ a * strata(b)", "strata(b)", "only be added"),
        ("y ~ a ~ b", "~", "expected `+`"),
        ("", "", "ends where"),
    ] {
        let mistake = parsed(text).err().unwrap();
        assert!(&text[mistake.place.clone()] == place && mistake.message.contains(message), "{text}: {mistake:?}");
    }
}

#[test]
fn a_huge_formula_is_refused() {
    let names = |count: usize, between| Vec::from_iter((0..count).map(|at| format!("x{at}"))).join(between);
    assert_eq!(parsed(&format!("y ~ {}", names(5000, " + "))).unwrap().terms.len(), 5000);
    for text in [
        format!("y ~ {}", names(40, "*")),
        format!("y ~ ({})^9", names(900, "+")),
        format!("y ~ {}", "(".repeat(9000)),
        format!("y ~ {}", "-".repeat(9000)),
        format!("y ~ {}", names(50_000, "+")),
    ] {
        assert!(parsed(&text).is_err());
    }
}
