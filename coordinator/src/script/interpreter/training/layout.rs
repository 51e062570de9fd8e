//! Models, gradients and hyperparameters are lists. A graph sees only their matrices, one after the other.

use std::rc::Rc;

use fedra_common::{Result, Shape, bail, ensure};
use fedra_planner::graph::Tensor;

use crate::script::Context;
use crate::script::value::{List, Numeric, Value};
use crate::script_error::ScriptResult;

/// The most entries at any depth. Lists can share their entries, and so stand for far more than they hold.
const MAX_ENTRIES: usize = 10_000;

/// The structure of a list, with its matrices taken out.
#[derive(Clone)]
pub enum Layout {
    Matrix,
    /// A number, which the graph sees as a matrix of one cell.
    Number,
    Fixed(Value),
    List(Vec<(Option<Rc<str>>, Layout)>),
}

/// Whether a list's numbers change from batch to batch, as a step counter does.
#[derive(Clone, Copy, PartialEq)]
pub enum Numbers {
    Vary,
    AreFixed,
}

struct Walk<'a, 'e> {
    cx: &'a mut Context<'e>,
    numbers: Numbers,
    matrices: Vec<Tensor>,
    entries: usize,
}

impl Walk<'_, '_> {
    /// Whether a number belongs to a body that is being traced, and so cannot be fixed.
    fn is_unknown(&self, number: &Value) -> bool {
        matches!(number, Value::PendingNumber(..)) && self.cx.graph.is_body()
    }

    fn layout(&mut self, value: &Value) -> ScriptResult<Layout> {
        self.entries += 1;
        ensure!(self.entries <= MAX_ENTRIES, "a list for training may have at most {MAX_ENTRIES} entries");
        Ok(match value {
            Value::List(list) => {
                let entries = list.entries().map(|(name, entry)| Ok((name.clone(), self.layout(entry)?)));
                Layout::List(entries.collect::<ScriptResult<_>>()?)
            }
            Value::Matrix(matrix) => {
                self.matrices.push(matrix.clone());
                Layout::Matrix
            }
            _ if value.numeric().is_some() && (self.numbers == Numbers::Vary || self.is_unknown(value)) => {
                self.matrices.push(self.cx.get(value.clone())?);
                Layout::Number
            }
            Value::Frame(_) | Value::Groups(_) => return Err(value.type_error("a matrix, number or list").into()),
            _ if self.numbers == Numbers::Vary => bail!("it may hold only matrices, numbers and lists"),
            _ => Layout::Fixed(value.clone().materialise(self.cx)?),
        })
    }
}

impl Layout {
    /// Splits a list into its layout and its matrices.
    pub fn of(cx: &mut Context, list: &Value, numbers: Numbers) -> ScriptResult<(Self, Vec<Tensor>)> {
        let mut walk = Walk { cx, numbers, matrices: Vec::new(), entries: 0 };
        Ok((walk.layout(list)?, walk.matrices))
    }

    /// Fails if a name is not where the model has it. Entries go by position, so a name in another place would silently
    /// stand for another matrix.
    pub fn ensure_names(&self, model: &Self) -> Result<()> {
        let (Self::List(own), Self::List(wanted)) = (self, model) else { return Ok(()) };
        for ((name, entry), (wanted, like)) in own.iter().zip(wanted) {
            if let Some((name, wanted)) = name.as_ref().zip(wanted.as_ref()) {
                ensure!(name == wanted, "it has {name:?} where the model has {wanted:?}");
            }
            entry.ensure_names(like)?;
        }
        Ok(())
    }

    /// Puts the list together again, with these matrices in their places.
    pub fn fill_with(&self, cx: &mut Context, matrices: &[Tensor]) -> Result<Value> {
        self.filled(cx, &mut matrices.iter())
    }

    fn filled(&self, cx: &mut Context, matrices: &mut std::slice::Iter<'_, Tensor>) -> Result<Value> {
        const MISSING: &str = "there is a matrix for each place";
        match self {
            Self::Matrix => Ok(Value::Matrix(matrices.next().expect(MISSING).clone())),
            Self::Number => Value::scalar(&mut cx.graph, matrices.next().expect(MISSING), Numeric::Double),
            Self::Fixed(value) => Ok(value.clone()),
            Self::List(entries) => {
                let entries = entries.iter().map(|(name, entry)| Ok((name.clone(), entry.filled(cx, matrices)?)));
                List::value(entries.collect::<Result<_>>()?)
            }
        }
    }
}

pub fn shapes(matrices: &[Tensor]) -> Vec<Shape> {
    matrices.iter().map(Tensor::shape).collect()
}

/// Fails unless the shapes agree. `like` says what the wanted shapes are those of.
pub fn ensure_shapes(found: &[Shape], wanted: &[Shape], like: &str) -> Result<()> {
    ensure!(found.len() == wanted.len(), "it has {} entries, and {like} has {}", found.len(), wanted.len());
    match found.iter().zip(wanted).position(|(found, wanted)| found != wanted) {
        Some(at) => bail!("its entry {} is {}, and that of {like} is {}", at + 1, found[at], wanted[at]),
        None => Ok(()),
    }
}
