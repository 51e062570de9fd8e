//! Strings, which may wait for values from the sites.

use std::ops::Deref;
use std::rc::Rc;

use fedra_common::memory::Reservation;
use fedra_common::{Matrix, Result, Shape, ensure};
use fedra_planner::graph::Node;

use super::{Numeric, Value};
use crate::engine::Engine;
use crate::stop::Outcome;

const MAX_STRING_BYTES: usize = 1 << 28;

/// A string with more pending pieces is forced, since joining copies them.
const MAX_PIECES: usize = 1024;

/// A string that is charged to the memory budget.
#[derive(Clone)]
pub struct Text(Rc<(String, Reservation)>);

impl Text {
    pub fn new(text: String) -> Result<Self> {
        Self::check_length(text.len())?;
        let room = Reservation::of::<u8>(text.capacity())?;
        Ok(Self(Rc::new((text, room))))
    }

    /// In place if nothing shares the string, so that a loop which builds one takes linear time.
    fn followed_by(self, more: &str) -> Result<Self> {
        Self::check_length(self.len() + more.len())?;
        let text = Rc::try_unwrap(self.0).map_or_else(|shared| shared.0.clone(), |only| only.0);
        Self::new(text + more)
    }

    pub fn check_length(bytes: usize) -> Result<()> {
        ensure!(bytes <= MAX_STRING_BYTES, "a string may have at most {MAX_STRING_BYTES} bytes");
        Ok(())
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0.0
    }
}

type Render = dyn Fn(&[Matrix]) -> Result<String>;

#[derive(Clone)]
enum Piece {
    Ready(Text),
    /// Made from the cells of these nodes.
    Waiting(Rc<[Rc<Node>]>, Rc<Render>),
}

#[derive(Clone, Default)]
pub struct PendingText(Vec<Piece>);

impl PendingText {
    pub fn ready(text: impl Into<String>) -> Result<Self> {
        Ok(Self(vec![Piece::Ready(Text::new(text.into())?)]))
    }

    pub fn waiting(needs: Vec<Rc<Node>>, render: impl Fn(&[Matrix]) -> Result<String> + 'static) -> Self {
        Self(vec![Piece::Waiting(needs.into(), Rc::new(render))])
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn needs(&self) -> Vec<Rc<Node>> {
        self.0
            .iter()
            .flat_map(|piece| if let Piece::Waiting(needs, _) = piece { &needs[..] } else { &[] })
            .cloned()
            .collect()
    }

    /// The string, given the cells of what it [needs](Self::needs).
    pub fn render(&self, mut cells: &[Matrix]) -> Result<String> {
        let mut text = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Ready(ready) => text += ready,
                Piece::Waiting(needs, render) => {
                    text += &render(cells.split_off(..needs.len()).expect("cells for each need"))?
                }
            }
            Text::check_length(text.len())?;
        }
        Ok(text)
    }

    /// A plain string if all that it needs is at hand.
    pub fn into_value(self) -> Result<Value> {
        match self.needs().iter().map(|node| node.part(0)).collect::<Option<Vec<_>>>() {
            Some(cells) => Value::string(self.render(&cells)?),
            None => Ok(Value::PendingString(self)),
        }
    }
}

impl Engine<'_> {
    /// How a scalar prints, now or later.
    pub fn text_of(&mut self, value: Value) -> Outcome<PendingText> {
        self.text_as(value, |scalar| Ok(scalar.printed().expect("the scalar is at hand")))
    }

    /// What `show` makes of a scalar once that is at hand.
    pub fn text_as(&mut self, value: Value, show: impl Fn(Value) -> Result<String> + 'static) -> Outcome<PendingText> {
        Ok(match value {
            Value::PendingNumber(cell, numeric) => {
                PendingText::waiting(vec![self.graph.local(&cell)?.0], move |cells| {
                    show(numeric.value(cells[0].get(0, 0))?)
                })
            }
            Value::Matrix(cell) if cell.shape() == Shape::SCALAR => {
                let number = self.scalar(&cell, Numeric::Double)?;
                self.text_as(number, show)?
            }
            Value::PendingString(text) => {
                PendingText::waiting(text.needs(), move |cells| show(Value::string(text.render(cells)?)?))
            }
            Value::Matrix(_) | Value::Frame(_) | Value::List(_) => {
                return Err(value.is_not("a scalar").with_help("`toString` gives its text").into());
            }
            _ => PendingText::ready(show(value)?)?,
        })
    }

    /// `a + b`, where one is a string.
    pub fn concatenate(&mut self, a: Value, b: Value) -> Outcome<Value> {
        let a = match (a, b.printed()) {
            (Value::String(text), Some(more)) => return Ok(Value::String(text.followed_by(&more)?)),
            (a, _) => a,
        };
        let mut joined = PendingText::default();
        for value in [a, b] {
            joined.append(match value {
                Value::String(text) => PendingText(vec![Piece::Ready(text)]),
                Value::PendingString(text) => text,
                other => self.text_of(other)?,
            });
        }
        if joined.0.len() > MAX_PIECES { self.at_hand(Value::PendingString(joined)) } else { Ok(joined.into_value()?) }
    }
}
