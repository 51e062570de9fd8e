//! Expands the right side of a formula into its terms.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::parser::parse;
use super::{Kind, Mistake, Node};

const MAX_TERMS: usize = 10_000;

/// The most variables, in all terms together, that the expansion of one formula may go through.
const MAX_WORK: usize = 2_000_000;

/// The variables that a term multiplies, by their positions in the formula.
pub type Term = BTreeSet<usize>;

#[derive(Default)]
pub struct Formula {
    pub outcome: Option<Node>,
    /// Each different variable of the right side, in the order in which they first appear.
    pub variables: Vec<Node>,
    /// The main effects, then the interactions of two variables, and so on.
    pub terms: Vec<Term>,
    pub has_intercept: bool,
    pub offsets: Vec<Node>,
    pub strata: Vec<Node>,
    /// The column that has a random intercept for each of its values.
    pub random: Option<Node>,
    pub cluster: Option<Node>,
}

impl Formula {
    /// `columns` are those of the table. A `.` stands for the ones that the outcome does not use.
    pub fn parse(text: &str, columns: &[String]) -> Result<Self, Mistake> {
        let (outcome, right) = parse(text)?;
        let mut in_outcome = HashSet::new();
        outcome.iter().for_each(|node| node.for_names(&mut |name| in_outcome.extend([name.to_lowercase()])));
        let mut expansion = Expansion {
            others: columns.iter().filter(|name| !in_outcome.contains(&name.to_lowercase())).collect(),
            formula: Self { outcome, has_intercept: true, ..Self::default() },
            positions: HashMap::new(),
            work: 0,
        };
        let mut terms = expansion.terms(&right, Role::Added)?;
        terms.sort_by_key(Term::len);
        Ok(Self { terms, ..expansion.formula })
    }

    /// Whether a factor in a term leaves out its reference level, since earlier terms hold the rest of that term.
    pub fn has_margin(&self, term: usize, variable: usize) -> bool {
        let mut rest = self.terms[term].clone();
        rest.remove(&variable);
        rest.is_empty() || self.terms[..term].iter().any(|earlier| rest.is_subset(earlier))
    }

    /// Whether a term is part of no interaction, so that it can be tested by leaving it out.
    pub fn is_outermost(&self, term: usize) -> bool {
        let own = &self.terms[term];
        !self.terms.iter().rev().take_while(|other| other.len() > own.len()).any(|other| own.is_subset(other))
    }
}

/// Where a part of the formula stands.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Added,
    Removed,
    Multiplied,
}

impl Role {
    fn negated(self) -> Self {
        match self {
            Self::Added => Self::Removed,
            Self::Removed => Self::Added,
            Self::Multiplied => self,
        }
    }
}

struct Expansion<'a> {
    formula: Formula,
    others: Vec<&'a String>,
    /// The position of each variable, by its text.
    positions: HashMap<String, usize>,
    work: usize,
}

impl Expansion<'_> {
    fn terms(&mut self, node: &Node, role: Role) -> Result<Vec<Term>, Mistake> {
        let terms = match &node.kind {
            &Kind::Number(number @ (0.0 | 1.0)) if role != Role::Multiplied => {
                self.formula.has_intercept = (number == 1.0) == (role == Role::Added);
                Vec::new()
            }
            Kind::Number(_) | Kind::Text(_) | Kind::Unary("!", _) => return Err(arithmetic(node)),
            Kind::Name(dot) if dot == "." => {
                let column = |name: &&String| Node { kind: Kind::Name(name.to_string()), place: node.place.clone() };
                Vec::from_iter(self.others.iter().map(column)).iter().map(|column| self.variable(column)).collect()
            }
            Kind::Call(..) if matches!(node.function(), Some("offset" | "strata" | "cluster")) => {
                self.special(node, role).map(|()| Vec::new())?
            }
            Kind::Name(_) | Kind::Call(..) => vec![self.variable(node)],
            Kind::Parentheses(inner) => match &inner.kind {
                Kind::Chain(effect, rest) if rest[0].0 == "|" && rest.len() == 1 => {
                    self.random_intercept(node, effect, &rest[0].1, role).map(|()| Vec::new())?
                }
                _ => self.terms(inner, role)?,
            },
            Kind::Unary("-", operand) => self.terms(operand, role.negated()).map(|_| Vec::new())?,
            Kind::Unary(_, operand) => self.terms(operand, role)?,
            Kind::Chain(first, rest) if matches!(rest[0].0, "+" | "-") => self.sum(first, rest, role)?,
            Kind::Chain(first, rest) => self.product(node, first, rest)?,
        };
        self.distinct(node, terms)
    }

    fn variable(&mut self, node: &Node) -> Term {
        let variables = &mut self.formula.variables;
        let position = self.positions.entry(node.to_string()).or_insert_with(|| {
            variables.push(node.clone());
            variables.len() - 1
        });
        Term::from([*position])
    }

    fn sum(&mut self, first: &Node, rest: &[(&str, Node)], role: Role) -> Result<Vec<Term>, Mistake> {
        let mut terms = self.terms(first, role)?;
        for (operator, operand) in rest {
            if *operator == "+" {
                terms.extend(self.terms(operand, role)?);
                continue;
            }
            let removed: HashSet<Term> = self.terms(operand, role.negated())?.into_iter().collect();
            self.spend(operand, terms.len() / 100)?;
            terms.retain(|term| !removed.contains(term));
        }
        Ok(terms)
    }

    fn product(&mut self, node: &Node, first: &Node, rest: &[(&str, Node)]) -> Result<Vec<Term>, Mistake> {
        if !rest.iter().all(|(operator, _)| matches!(*operator, "*" | ":" | "/" | "%in%" | "^")) {
            return Err(arithmetic(node));
        }
        let mut left = self.terms(first, Role::Multiplied)?;
        for (operator, operand) in rest {
            if *operator == "^" {
                return self.power(node, left, operand);
            }
            let right = self.terms(operand, Role::Multiplied)?;
            let together = |terms: &[Term]| [Term::from_iter(terms.iter().flatten().copied())];
            let terms = match *operator {
                ":" => self.crossed(node, &left, &right)?,
                "%in%" => self.crossed(node, &left, &together(&right))?,
                "/" => [&left[..], &self.crossed(node, &together(&left), &right)?].concat(),
                _ => [&left[..], &right, &self.crossed(node, &left, &right)?].concat(),
            };
            left = self.distinct(node, terms)?;
        }
        Ok(left)
    }

    /// The interactions of up to so many of the terms.
    fn power(&mut self, node: &Node, base: Vec<Term>, exponent: &Node) -> Result<Vec<Term>, Mistake> {
        let order = if let Kind::Number(order) = exponent.kind { order } else { 0.0 };
        // R takes `x^2` for `x`, which no one means.
        if base.len() < 2 || order < 1.0 || order.fract() != 0.0 {
            return Err(arithmetic(node));
        }
        let mut terms = base.clone();
        for _ in 1..base.len().min(order as usize) {
            let crossed = self.crossed(node, &base, &terms)?;
            terms = self.distinct(node, crossed)?;
        }
        Ok(terms)
    }

    fn crossed(&mut self, node: &Node, left: &[Term], right: &[Term]) -> Result<Vec<Term>, Mistake> {
        let size = |terms: &[Term]| terms.iter().map(Term::len).sum::<usize>();
        self.spend(node, size(left) * right.len() + size(right) * left.len())?;
        Ok(left.iter().flat_map(|left| right.iter().map(move |right| left | right)).collect())
    }

    fn distinct(&mut self, node: &Node, mut terms: Vec<Term>) -> Result<Vec<Term>, Mistake> {
        self.spend(node, terms.len())?;
        let mut seen = HashSet::new();
        terms.retain(|term| seen.insert(term.clone()));
        if terms.len() > MAX_TERMS { Err(too_large(node)) } else { Ok(terms) }
    }

    fn spend(&mut self, node: &Node, work: usize) -> Result<(), Mistake> {
        self.work += work;
        if self.work > MAX_WORK { Err(too_large(node)) } else { Ok(()) }
    }

    fn special(&mut self, node: &Node, role: Role) -> Result<(), Mistake> {
        let Kind::Call(function, arguments) = &node.kind else { unreachable!("it is a call") };
        if role != Role::Added {
            return Err(node.mistake(format!("`{function}` can only be added to the other terms, with `+`")));
        }
        let only = || Ok(node.bind(&["x"], 1)?[0].expect("it is required").clone());
        match function.as_str() {
            "offset" => self.formula.offsets.push(only()?),
            "cluster" if self.formula.cluster.is_none() => self.formula.cluster = Some(only()?),
            "cluster" => return Err(node.mistake("a model can have only one `cluster`")),
            _ if arguments.is_empty() || arguments.iter().any(|(name, _)| name.is_some()) => {
                return Err(node.mistake("`strata` takes one or more columns, as in `strata(site, sex)`"));
            }
            _ => self.formula.strata.extend(arguments.iter().map(|(_, argument)| argument.clone())),
        }
        Ok(())
    }

    fn random_intercept(&mut self, node: &Node, effect: &Node, group: &Node, role: Role) -> Result<(), Mistake> {
        // A group lies within its site, whether or not the formula says so.
        let column = match &group.kind {
            Kind::Chain(site, rest) if site.is_site() && rest.len() == 1 && rest[0].0 == ":" => &rest[0].1,
            _ => group,
        };
        let is_plain = matches!((&effect.kind, &column.kind), (Kind::Number(1.0), Kind::Name(_)));
        if !is_plain || role != Role::Added || self.formula.random.replace(column.clone()).is_some() {
            return Err(node
                .mistake("a model can have one random intercept, and no other random effect")
                .with_help("add `(1 | site)`, or `(1 | ward)` for a column of groups within the sites"));
        }
        Ok(())
    }
}

fn arithmetic(node: &Node) -> Mistake {
    node.mistake("this is no term of a model").with_help(
        "put arithmetic inside `I()`, as in `I(age^2)` or `I(age > 65)`, and write `(1 | site)` with its parentheses",
    )
}

fn too_large(node: &Node) -> Mistake {
    node.mistake(format!("this expands to too many terms; a model may have {MAX_TERMS}"))
}
