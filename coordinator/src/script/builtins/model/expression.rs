//! Computes a formula's expressions from the columns of a table. Each works on one row at a time, so it means the same
//! on the rows of a prediction as on those of the fit.

use std::rc::Rc;

use fedra_common::op::{Axis, Binary, Unary};
use fedra_common::{Error, ensure};
use fedra_dml::ast::{Operator, UnaryOperator};
use fedra_dml::builtins::{Builtin, Class};
use fedra_dml::formula::{Kind, Mistake, Node};

use crate::exec::frame::{Columns, Frame};
use crate::script::builtins::{self, Invocation, factors, site_column};
use crate::script::value::{FromValue, List, Value};
use crate::script::{Context, operators};
use crate::script_error::{ScriptError, ScriptResult};

/// The functions that learn from the data, or shape the model, and so cannot be part of an expression.
const WHOLE_TERMS: [&str; 9] = ["ns", "poly", "scale", "relevel", "Surv", "cbind", "offset", "strata", "cluster"];

const OWN_FUNCTIONS: [&str; 9] = ["I", "factor", "log2", "log10", "log1p", "pmin", "pmax", "as.numeric", "c"];

/// A formula's text, and the table that its names refer to.
pub struct Scope {
    pub text: Rc<str>,
    pub table: Frame,
}

impl Scope {
    pub fn fail(&self, mistake: Mistake) -> Box<ScriptError> {
        let error: Box<ScriptError> = Error { help: mistake.help, ..Error::invalid(mistake.message) }.into();
        error.in_formula(&self.text, mistake.place)
    }

    /// Points an error at a part of the formula, unless it points somewhere already.
    pub fn at<T>(&self, node: &Node, result: ScriptResult<T>) -> ScriptResult<T> {
        result.map_err(|error| error.in_formula(&self.text, node.place.clone()))
    }

    /// See [`Node::bind`].
    pub fn bind<'n, const N: usize>(
        &self,
        call: &'n Node,
        parameters: [&str; N],
        required: usize,
    ) -> ScriptResult<[Option<&'n Node>; N]> {
        let bound = call.bind(&parameters, required).map_err(|mistake| self.fail(mistake))?;
        Ok(std::array::from_fn(|at| bound[at]))
    }

    pub fn named(&self, cx: &mut Context, name: &str) -> ScriptResult<Frame> {
        let table = site_column::if_named(cx, &self.table, name)?;
        let col = table.columns.position(name)?;
        let column = table.slice(&mut cx.graph, Axis::Cols, col..col + 1)?;
        // A missing value must stay missing through a comparison, however the table was opened.
        Ok(column.map(|_, layer| Ok(layer.clone().keeping_missing(true)))?)
    }

    /// An expression that has a value for each row.
    pub fn column(&self, cx: &mut Context, node: &Node) -> ScriptResult<Frame> {
        match self.value(cx, node)? {
            cells if cells.has_cells() => self.at(node, cells.into_frame_like(cx, &Columns::new([])?)),
            _ => Err(self.fail(node.mistake("this names no column, so it is the same for all rows"))),
        }
    }

    /// An expression that names no column, as a Rust type.
    pub fn constant<T: FromValue>(&self, cx: &mut Context, node: &Node) -> ScriptResult<T> {
        match self.value(cx, node)? {
            cells if cells.has_cells() => Err(self.fail(node.mistake("this must be a constant, and not a column"))),
            constant => self.at(node, cx.get(constant)),
        }
    }

    /// Some constants as the texts that they have in a column.
    pub fn texts(&self, cx: &mut Context, node: &Node) -> ScriptResult<Vec<String>> {
        let values: Vec<Value> = self.constant(cx, node)?;
        self.at(node, values.iter().map(|value| Ok(factors::level_name(value)?)).collect())
    }

    fn value(&self, cx: &mut Context, node: &Node) -> ScriptResult<Value> {
        let value = self.unplaced_value(cx, node);
        self.at(node, value)
    }

    fn unplaced_value(&self, cx: &mut Context, node: &Node) -> ScriptResult<Value> {
        match &node.kind {
            &Kind::Number(number) => Ok(Value::Double(number)),
            Kind::Text(text) => Ok(Value::string(text)?),
            Kind::Name(name) => Ok(match name.as_str() {
                "TRUE" | "FALSE" => Value::Boolean(name == "TRUE"),
                "Inf" => Value::Double(f64::INFINITY),
                "NA" | "NaN" if self.table.columns.find(name)?.is_none() => Value::Double(f64::NAN),
                "pi" if self.table.columns.find(name)?.is_none() => Value::Double(std::f64::consts::PI),
                _ => self.named(cx, name)?.into(),
            }),
            Kind::Parentheses(inner) | Kind::Unary("+", inner) => self.value(cx, inner),
            Kind::Unary(sign, operand) => {
                let operand = self.value(cx, operand)?;
                operators::unary(cx, if *sign == "!" { UnaryOperator::Not } else { UnaryOperator::Minus }, operand)
            }
            Kind::Chain(first, rest) => rest.iter().try_fold(self.value(cx, first)?, |left, (symbol, operand)| {
                let right = self.value(cx, operand)?;
                combine(cx, symbol, left, right)
            }),
            Kind::Call(function, arguments) => self.call(cx, node, function, arguments),
        }
    }

    fn call(
        &self,
        cx: &mut Context,
        node: &Node,
        function: &str,
        arguments: &[(Option<String>, Node)],
    ) -> ScriptResult<Value> {
        let all = |cx: &mut Context| {
            ensure!(arguments.iter().all(|(name, _)| name.is_none()), "`{function}` takes no names here");
            arguments.iter().map(|(_, argument)| self.value(cx, argument)).collect::<ScriptResult<Vec<_>>>()
        };
        let only = |cx: &mut Context| self.value(cx, self.bind(node, ["x"], 1)?[0].expect("it is required"));
        match function {
            "I" => only(cx),
            "c" | "list" => {
                let entries = all(cx)?;
                ensure!(!entries.iter().any(Value::has_cells), "`{function}` takes constants, and no columns");
                Ok(List::value(entries.into_iter().map(|entry| (None, entry)).collect())?)
            }
            "pmin" | "pmax" => {
                ensure!(arguments.len() > 1, "`{function}` takes at least two arguments");
                let operands = all(cx)?;
                operators::zip(cx, if function == "pmin" { Binary::Min } else { Binary::Max }, operands)
            }
            "as.numeric" | "as.double" | "log1p" => {
                let operands = vec![only(cx)?, Value::Double(f64::from(function == "log1p"))];
                let sum = operators::zip(cx, Binary::Add, operands)?;
                if function == "log1p" { operators::map(cx, Unary::Log, sum) } else { Ok(sum) }
            }
            "log2" | "log10" => {
                let (x, base): (_, f64) = (only(cx)?, if function == "log2" { 2.0 } else { 10.0 });
                let natural = operators::map(cx, Unary::Log, x)?;
                operators::zip(cx, Binary::Divide, vec![natural, Value::Double(base.ln())])
            }
            "factor" => self.stated_factor(cx, node),
            _ if WHOLE_TERMS.contains(&function) => {
                Err(self.fail(node.mistake(format!("`{function}` cannot stand here, or inside another function"))))
            }
            _ => self.builtin(cx, node, function),
        }
    }

    /// `factor(x, levels, labels)`. A value that is not among the levels is missing.
    fn stated_factor(&self, cx: &mut Context, node: &Node) -> ScriptResult<Value> {
        let [x, levels, labels] = self.bind(node, ["x", "levels", "labels"], 2)?;
        let [x, levels] = [x, levels].map(|argument| argument.expect("it is required"));
        let (column, names) = (self.column(cx, x)?, self.texts(cx, levels)?);
        let labels = self.texts(cx, labels.unwrap_or(levels))?;
        ensure!(labels.len() == names.len(), "{} levels need as many labels, not {}", names.len(), labels.len());
        let codes = factors::codes(cx, &column, &names)?;
        Ok(factors::of_codes(cx, &codes, &labels)?.into())
    }

    fn builtin(&self, cx: &mut Context, node: &Node, function: &str) -> ScriptResult<Value> {
        let is_by_row = |builtin: &Builtin| {
            matches!(builtin.class(), Class::Map | Class::Zip) || matches!(builtin, Builtin::Cut | Builtin::AsDate)
        };
        let Some(builtin) = Builtin::named(function).filter(is_by_row) else {
            let builtins = Builtin::all().filter(is_by_row).flat_map(|builtin| builtin.names().iter().copied());
            let help = match fedra_dml::closest(function, builtins.chain(WHOLE_TERMS).chain(OWN_FUNCTIONS)) {
                Some(likely) if Builtin::named(function).is_none() => format!("did you mean `{likely}`?"),
                _ => "it takes `ns`, `poly`, `scale`, `factor`, and functions of one row such as `log`; make anything \
                      else a column first"
                    .into(),
            };
            return Err(self.fail(node.mistake(format!("a formula has no function `{function}`")).with_help(help)));
        };
        let names = Vec::from_iter(builtin.parameters().iter().map(|parameter| parameter.name));
        let required = builtin.parameters().iter().take_while(|parameter| !parameter.optional).count();
        let bound = node.bind(&names, required).map_err(|mistake| self.fail(mistake))?;
        let given = bound.into_iter().map(|argument| argument.map(|it| self.value(cx, it)).transpose());
        let given = given.collect::<ScriptResult<Vec<_>>>()?;
        // A number of intervals would give a prediction other breaks than the fit had.
        let has_breaks = builtin != Builtin::Cut || matches!(&given[1], Some(Value::List(breaks)) if breaks.len() > 1);
        ensure!(has_breaks, "in a formula `cut` needs its breaks, as in `cut(age, c(0, 40, 65, Inf))`");
        Ok(builtins::run(&mut Invocation::by_parameter(cx, builtin, function, given))?.swap_remove(0))
    }
}

fn combine(cx: &mut Context, symbol: &str, left: Value, right: Value) -> ScriptResult<Value> {
    let operator = match symbol {
        "+" => Operator::Add,
        "-" => Operator::Subtract,
        "*" => Operator::Multiply,
        "/" => Operator::Divide,
        "^" => Operator::Power,
        "==" => Operator::Equal,
        "!=" => Operator::NotEqual,
        "<" => Operator::Less,
        "<=" => Operator::LessOrEqual,
        ">" => Operator::Greater,
        ">=" => Operator::GreaterOrEqual,
        "&" | "&&" => Operator::And,
        "|" | "||" => Operator::Or,
        "%in%" => return is_among(cx, left, right),
        // DML's own two round towards zero, and R's round down.
        "%/%" | "%%" => {
            let ratio = operators::zip(cx, Binary::Divide, vec![left.clone(), right.clone()])?;
            let quotient = operators::map(cx, Unary::Floor, ratio)?;
            if symbol == "%/%" {
                return Ok(quotient);
            }
            let whole = operators::zip(cx, Binary::Multiply, vec![quotient, right])?;
            return operators::zip(cx, Binary::Subtract, vec![left, whole]);
        }
        _ => return Err(Error::invalid(format!("`{symbol}` joins terms, and cannot stand inside a function")).into()),
    };
    operators::binary(cx, operator, left, right)
}

/// As in R, a missing value is not among any.
fn is_among(cx: &mut Context, x: Value, candidates: Value) -> ScriptResult<Value> {
    let (mut found, candidates) = (Value::Boolean(false), cx.get::<Vec<Value>>(candidates)?);
    ensure!(!candidates.is_empty() && x.has_cells(), "`%in%` takes a column, and some values as in `c(1, 2)`");
    for candidate in candidates {
        let is_equal = operators::binary(cx, Operator::Equal, x.clone(), candidate)?;
        found = operators::binary(cx, Operator::Or, found, is_equal)?;
    }
    let found = cx.get(found)?;
    Ok(Value::Matrix(cx.graph.nan_as(&found, 0.0)?.boolean_if(true)))
}
