//! `modelFrame`: all that a formula takes from the complete rows of a table, as a list.

use std::rc::Rc;

use fedra_common::{Matrix, Shape, bail, ensure};
use fedra_dml::formula::{Formula, Kind, Node, SITE};
use fedra_planner::graph::Tensor;

use super::design::Design;
use super::expression::Scope;
use super::predictors::Predictors;
use super::rows::CompleteRows;
use super::variable::{Coding, Variable, combined};
use super::{is_survival, learn, outcome, parse};
use crate::exec::frame::Frame;
use crate::script::Context;
use crate::script::builtins::Invocation;
use crate::script::value::{Groups, List, Value};
use crate::script_error::ScriptResult;

pub(in crate::script::builtins) fn model_frame(call: &mut Invocation) -> ScriptResult<Value> {
    let (table, as_classes): (Frame, bool) = (call.table("data")?, call.get_or("asClasses", false)?);
    let (mut design, references) = match call.get("formula")? {
        design @ Value::List(_) => (call.convert("formula", design)?, None),
        text => {
            let design = Design {
                formula: call.convert("formula", text)?,
                columns: table.columns.iter().map(|column| column.name.clone()).collect(),
                types: table.columns.iter().map(|column| column.kind).collect(),
                is_coded: call.get_or("asCodes", false)?,
                weights: call.get_or("weights", String::new())?,
                cluster: call.get_or("cluster", String::new())?,
                ..Design::default()
            };
            (design, Some(call.get_or("reference", Rc::<List>::default())?))
        }
    };
    let (keeps_incomplete, has_classes) = (call.get_or("keepIncomplete", false)?, call.get_or("factorOutcome", false)?);
    let (scope, cx) = (Scope { text: design.formula.as_str().into(), table }, &mut *call.cx);
    let formula = parse(&scope, &design)?;
    let mut model = Model::new(cx, &scope, &formula, &design)?;
    if has_classes {
        let outcome = &mut model.outcome[0];
        (outcome.coding, outcome.is_stated_factor) = (Coding::FACTOR, true);
    }
    let mut rows = model.learn(cx, references.as_ref(), as_classes, keeps_incomplete, &mut design)?;
    let groups = model.groups(cx, &mut rows)?;
    let mut entries = match (as_classes, design.is_coded) {
        (true, _) => model.classes(cx, &rows)?,
        (false, true) => model.codes(cx, &rows)?,
        (false, false) => model.terms(cx, &rows)?,
    };
    entries.extend(groups.into_iter().chain(model.strata(cx, &rows)?));
    entries.extend(model.outcome(cx, &rows, design.is_coded)?);
    entries.push(("omitted", Value::Integer((scope.table.shape().rows - rows.count(cx)?) as i64)));
    entries.push(("design", design.to_value()?));
    Ok(List::named(entries)?)
}

type Entries = Vec<(&'static str, Value)>;

/// A formula's variables, by what they are for.
struct Model<'a> {
    scope: &'a Scope,
    formula: &'a Formula,
    outcome: Vec<Variable>,
    predictors: Predictors,
    weights: Option<Tensor>,
    /// Whether the site is among the strata, and the other ones.
    is_by_site: bool,
    strata: Vec<Variable>,
    /// The groups of a random intercept, or the clusters. The sites are a factor, and anything else is a key.
    group: Option<Variable>,
}

impl<'a> Model<'a> {
    fn new(cx: &mut Context, scope: &'a Scope, formula: &'a Formula, design: &Design) -> ScriptResult<Self> {
        let Some(left) = &formula.outcome else { bail!("the formula needs an outcome before its `~`") };
        let argument = |cx: &mut Context, parameter: &str, name: &str| {
            let column = (!name.is_empty()).then(|| scope.named(cx, name)).transpose();
            column.map_err(|error| error.with_subject(format_args!("`{parameter}`")))
        };
        let (outcome, predictors) = (outcome::variables(cx, scope, left)?, Predictors::new(cx, scope, formula)?);
        if let Some(repeated) = predictors.variables.values().find(|it| it.node.to_string() == left.to_string()) {
            return Err(scope.fail(repeated.node.mistake("the outcome cannot be among its own predictors")));
        }
        let weights = argument(cx, "weights", &design.weights)?.map(|it| it.to_matrix(&mut cx.graph, 0)).transpose()?;

        let lacks_site = scope.table.columns.find(SITE)?.is_none();
        let (sites, others): (Vec<_>, Vec<_>) = formula.strata.iter().partition(|node| lacks_site && node.is_site());
        let strata = others.iter().map(|node| {
            let column = Variable::new(cx, scope, node)?.column;
            // Within a site a number is its own label, so the strata may be many and small, as matched sets are.
            let is_label = !sites.is_empty() && others.len() == 1 && !column.has_texts();
            Ok(Variable::coded(node, column, if is_label { Coding::Number } else { Coding::FACTOR }))
        });
        let strata = strata.collect::<ScriptResult<_>>()?;

        let mut groups = Vec::new();
        for node in formula.random.iter().chain(&formula.cluster) {
            groups.push((node.clone(), scope.column(cx, node)?));
        }
        let stated = Node { kind: Kind::Name(design.cluster.clone()), place: 0..0 };
        groups.extend(argument(cx, "cluster", &design.cluster)?.map(|column| (stated, column)));
        ensure!(groups.len() <= 1, "a model takes one column of clusters or one random intercept, and no more");
        let group = groups.pop().map(|(node, column)| {
            Variable::coded(&node, column, if node.is_site() { Coding::FACTOR } else { Coding::Number })
        });
        Ok(Self { scope, formula, outcome, predictors, weights, is_by_site: !sites.is_empty(), strata, group })
    }

    /// Finds the complete rows, and codes the variables: by those rows and the references, or else as the design has it.
    fn learn(
        &mut self,
        cx: &mut Context,
        references: Option<&Rc<List>>,
        as_classes: bool,
        keeps_incomplete: bool,
        design: &mut Design,
    ) -> ScriptResult<CompleteRows> {
        let outcomes = self.outcome.len();
        let mut variables = Vec::from_iter(self.outcome.iter_mut().chain(self.predictors.variables.values_mut()));
        if references.is_some() {
            learn::find_numbers(cx, self.scope, &mut variables)?;
        }
        for variable in variables[outcomes..].iter_mut().filter(|variable| as_classes && !variable.is_factor()) {
            variable.coding = Coding::FACTOR;
        }
        if let Some(references) = references {
            learn::set_references(self.scope, &mut variables, references)?;
        }
        // A key may be the column of people, so nothing is computed from one.
        let sites = self.group.iter_mut().filter(|group| group.is_factor());
        variables.extend(self.predictors.offsets.iter_mut().chain(&mut self.strata).chain(sites));
        let required = if keeps_incomplete { outcomes } else { variables.len() };
        let rows = CompleteRows::of(&mut cx.graph, &variables[..required], self.weights.as_ref())?;
        let learned = match references {
            Some(_) => learn::from_rows(cx, self.scope, &mut variables, &rows.mask, design),
            None => learn::from_design(cx, &mut variables, &rows.mask, design),
        };
        if learned.as_ref().err().is_none_or(|error| error.is_in_formula()) {
            ensure!(rows.count(cx)? > 0, "no row has a value for all of the formula's columns");
            rows.check(cx, self.scope, &variables)?;
        }
        learned.map(|()| rows)
    }

    fn terms(&self, cx: &mut Context, rows: &CompleteRows) -> ScriptResult<Entries> {
        let (Self { formula, predictors, .. }, count) = (self, self.formula.terms.len());
        let (x, term_of_column) = predictors.matrix(cx, self.scope, formula)?;
        let label = |at: &usize| formula.variables[*at].label();
        let names = Vec::from_iter(formula.terms.iter().map(|term| Vec::from_iter(term.iter().map(label)).join(":")));
        let is_outermost = Vec::from_iter((0..count).map(|term| f64::from(formula.is_outermost(term))));
        let factors = predictors.variables.values().filter(|variable| variable.is_factor());
        let references = factors.map(|it| format!("{} = {}", it.node.label(), it.levels[0])).collect::<Vec<_>>();
        let offset = predictors.offset(cx)?;
        let offset = if predictors.offsets.is_empty() { offset } else { rows.of_matrix(cx, &offset)? };
        let mut row =
            |cells: &[f64]| Matrix::from_cells(Shape::new(1, cells.len()), cells).map(|it| cx.graph.constant(it));
        let (term_of_column, is_outermost) = (row(&term_of_column)?, row(&is_outermost)?);
        Ok(vec![
            ("X", Value::Matrix(rows.of_matrix(cx, &x)?)),
            ("cells", Value::Matrix(predictors.cells(cx, formula, rows)?)),
            ("intercept", Value::Boolean(formula.has_intercept && !is_survival(formula))),
            ("offset", Value::Matrix(offset)),
            ("terms", List::of_texts(&names)?),
            ("termOfColumn", Value::Matrix(term_of_column)),
            ("isOutermost", Value::Matrix(is_outermost)),
            ("references", Value::string(references.join(", "))?),
        ])
    }

    fn codes(&self, cx: &mut Context, rows: &CompleteRows) -> ScriptResult<Entries> {
        let Formula { offsets, strata, .. } = self.formula;
        let is_plain = offsets.is_empty() && strata.is_empty() && self.group.is_none() && self.outcome.len() == 1;
        ensure!(is_plain, "this formula takes one outcome, and no offset, strata, cluster or random intercept");
        let (x, levels) = self.predictors.codes(cx, self.scope)?;
        let levels = cx.graph.constant(Matrix::from_cells(Shape::new(1, levels.len()), &levels)?);
        Ok(vec![("X", Value::Matrix(rows.of_matrix(cx, &x)?)), ("levels", Value::Matrix(levels))])
    }

    fn classes(&self, cx: &mut Context, rows: &CompleteRows) -> ScriptResult<Entries> {
        let is_plain = self.formula.terms.iter().all(|term| term.len() == 1) && self.predictors.offsets.is_empty();
        ensure!(is_plain && self.group.is_none(), "this formula takes only columns to group by, joined with `+`");
        let (codes, names) = classes(cx, rows, &Vec::from_iter(self.predictors.variables.values()))?;
        Ok(vec![("classes", Value::Matrix(codes)), ("classNames", List::of_texts(&names)?)])
    }

    fn strata(&self, cx: &mut Context, rows: &CompleteRows) -> ScriptResult<Entries> {
        let (codes, names) = match &self.strata[..] {
            [labels] if !labels.is_factor() => {
                let labels = labels.numbers(&mut cx.graph)?;
                (rows.of_matrix(cx, &labels)?, Vec::new())
            }
            factors => classes(cx, rows, &Vec::from_iter(factors))?,
        };
        let columns = Vec::from_iter(self.formula.strata.iter().map(Node::label));
        Ok(vec![
            ("strata", Value::Matrix(codes)),
            ("strataCount", Value::Integer(names.len() as i64)),
            ("strataName", Value::string(columns.join(" and "))?),
            ("bySite", Value::Boolean(self.is_by_site)),
        ])
    }

    fn outcome(&self, cx: &mut Context, rows: &CompleteRows, as_codes: bool) -> ScriptResult<Entries> {
        let y = outcome::matrix(cx, self.scope, &self.outcome, as_codes)?;
        let weights = match &self.weights {
            Some(weights) => rows.of_matrix(cx, &weights.clone().with_names(None))?,
            None => cx.graph.scalar(1.0)?,
        };
        Ok(vec![
            ("Y", Value::Matrix(rows.of_matrix(cx, &y)?)),
            ("isSurvival", Value::Boolean(is_survival(self.formula))),
            ("outcomeLevels", List::of_texts(&self.outcome[0].levels)?),
            ("hasTwoCategories", Value::Boolean(self.outcome[0].is_factor())),
            ("weights", Value::Matrix(weights)),
        ])
    }

    /// A row with no key is incomplete too, which shows only once the sites have grouped their rows.
    fn groups(&self, cx: &mut Context, rows: &mut CompleteRows) -> ScriptResult<Entries> {
        let groups = match &self.group {
            None => None,
            Some(sites) if sites.is_factor() => {
                let codes = sites.codes(cx)?;
                let codes = rows.of_matrix(cx, &codes)?;
                Some(Groups::Pooled(cx.graph.one_hot(codes, None, sites.levels.len())?))
            }
            Some(key) => {
                let column = rows.of_frame(cx, &key.column)?;
                let (mut groups, has_gaps) = Groups::within_sites(cx, &column)?;
                if has_gaps {
                    rows.require(&mut cx.graph, &key.column)?;
                    ensure!(rows.count(cx)? > 0, "no complete row has a value for `{}`", key.node);
                    let column = rows.of_frame(cx, &key.column)?;
                    groups = Groups::within_sites(cx, &column)?.0;
                }
                Some(groups)
            }
        };
        let (name, levels) = self.group.as_ref().map(|it| (it.node.label(), &it.levels[..])).unwrap_or_default();
        Ok(vec![
            ("groupCount", Value::Integer(groups.as_ref().map_or(0, Groups::count) as i64)),
            ("groups", groups.map_or(Value::Boolean(false), |groups| Value::Groups(groups.into()))),
            ("groupName", Value::string(name)?),
            ("groupLevels", List::of_texts(levels)?),
            ("isMixed", Value::Boolean(self.formula.random.is_some())),
        ])
    }
}

/// As [`combined`], for the complete rows. With no factor that is a lone 1.
fn classes(cx: &mut Context, rows: &CompleteRows, factors: &[&Variable]) -> ScriptResult<(Tensor, Vec<String>)> {
    if factors.is_empty() {
        return Ok((cx.graph.scalar(1.0)?, vec!["all".into()]));
    }
    let (codes, names) = combined(cx, factors)?;
    Ok((rows.of_matrix(cx, &codes)?, names))
}
