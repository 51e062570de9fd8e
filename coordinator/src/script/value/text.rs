//! Strings, which may wait for values from the sites.

use std::ops::Deref;
use std::rc::Rc;

use fedra_common::memory::Reservation;
use fedra_common::{Matrix, Result, Shape, ensure};
use fedra_planner::graph::{Graph, Handle};

use super::{Numeric, Value};
use crate::script::Context;
use crate::script_error::ScriptResult;

const MAX_STRING_BYTES: usize = 1 << 28;

/// The most pieces in a pending string. One with more is forced, since joining copies them.
const MAX_PIECES: usize = 1024;

/// The bytes of overhead for a small string or closure: its allocation and its reference count.
const ALLOCATION_BYTES: usize = 80;

/// The length from which the memory budget is checked while a string grows. A shorter string is charged only once it is
/// complete.
const LONG_STRING_BYTES: usize = 1 << 20;

/// A string that is charged to the memory budget.
#[derive(Clone)]
pub struct Text(Rc<(String, Reservation)>);

impl Text {
    pub fn new(text: String) -> Result<Self> {
        Self::check_length(text.len())?;
        let reservation = Reservation::of::<u8>(ALLOCATION_BYTES + text.capacity())?;
        Ok(Self(Rc::new((text, reservation))))
    }

    /// Appends to the string: in place if nothing shares it, so that a loop which builds one takes linear time.
    fn followed_by(self, more: &str) -> Result<Self> {
        let length = self.len() + more.len();
        let text = Rc::try_unwrap(self.0).map(|(text, _)| text);
        Self::check_length(length)?;
        Self::new(text.map_or_else(|shared| [&shared.0, more].concat(), |only| only + more))
    }

    /// Fails unless a string may grow this long, and the budget has room for it.
    pub fn check_length(bytes: usize) -> Result<()> {
        ensure!(bytes <= MAX_STRING_BYTES, "a string may have at most {MAX_STRING_BYTES} bytes");
        if bytes >= LONG_STRING_BYTES {
            Reservation::of::<u8>(bytes)?;
        }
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

/// A piece of a string that is made from the cells of these nodes.
struct Deferred {
    needs: Vec<Handle>,
    render: Box<Render>,
    _reservation: Reservation,
}

#[derive(Clone)]
enum Piece {
    Ready(Text),
    Deferred(Rc<Deferred>),
}

#[derive(Clone, Default)]
pub struct PendingText(Vec<Piece>);

/// A [`PendingText`] as a value, which is cheap to clone and is charged to the memory budget.
#[derive(Clone)]
pub struct SharedText(Rc<(PendingText, Reservation)>);

impl Deref for SharedText {
    type Target = PendingText;

    fn deref(&self) -> &PendingText {
        &self.0.0
    }
}

impl PendingText {
    pub fn ready(text: impl Into<String>) -> Result<Self> {
        Ok(Self(vec![Piece::Ready(Text::new(text.into())?)]))
    }

    pub fn deferred(needs: Vec<Handle>, render: impl Fn(&[Matrix]) -> Result<String> + 'static) -> Self {
        // A failed reservation is ignored: with the budget that full, the value or effect that takes the piece reports
        // the error.
        let bytes = 2 * ALLOCATION_BYTES + size_of_val(&render) + size_of_val(&needs[..]);
        let _reservation = Reservation::of::<u8>(bytes).unwrap_or_default();
        Self(vec![Piece::Deferred(Rc::new(Deferred { needs, render: Box::new(render), _reservation }))])
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn shared(self) -> Result<SharedText> {
        let reservation = Reservation::of::<u8>(ALLOCATION_BYTES + self.0.capacity() * size_of::<Piece>())?;
        Ok(SharedText(Rc::new((self, reservation))))
    }

    pub fn needs(&self) -> Vec<Handle> {
        let needs = self.0.iter().flat_map(|piece| if let Piece::Deferred(it) = piece { &it.needs[..] } else { &[] });
        needs.cloned().collect()
    }

    /// The string, given the cells of what it [needs](Self::needs).
    pub fn render(&self, mut cells: &[Matrix]) -> Result<String> {
        let mut text = String::new();
        for piece in &self.0 {
            let rendered;
            let more: &str = match piece {
                Piece::Ready(ready) => ready,
                Piece::Deferred(deferred) => {
                    rendered =
                        (deferred.render)(cells.split_off(..deferred.needs.len()).expect("cells for each need"))?;
                    &rendered
                }
            };
            Text::check_length(text.len() + more.len())?;
            text += more;
        }
        Ok(text)
    }

    /// The string as a value, which is a plain one if all that it needs is materialised.
    pub fn into_value(self, graph: &Graph) -> Result<Value> {
        match self.needs().iter().map(|node| graph.cells(node, 0)).collect::<Option<Vec<_>>>() {
            Some(cells) => Value::string(self.render(&cells)?),
            None => Ok(Value::PendingString(self.shared()?)),
        }
    }
}

impl Value {
    /// How a scalar prints, now or later.
    pub fn into_text(self, cx: &mut Context) -> ScriptResult<PendingText> {
        match self {
            Value::String(text) => Ok(PendingText(vec![Piece::Ready(text)])),
            Value::PendingString(text) => Ok(PendingText::clone(&text)),
            other => other.into_text_with(cx, |scalar| Ok(scalar.printed().expect("the scalar is materialised"))),
        }
    }

    /// What `show` makes of a scalar once that is materialised.
    pub fn into_text_with(
        self,
        cx: &mut Context,
        show: impl Fn(Value) -> Result<String> + 'static,
    ) -> ScriptResult<PendingText> {
        Ok(match self {
            Value::PendingNumber(cell, numeric) => {
                PendingText::deferred(vec![cx.graph.local(&cell)?.0], move |cells| {
                    show(numeric.value(cells[0].get(0, 0))?)
                })
            }
            Value::Matrix(cell) if cell.shape() == Shape::SCALAR => {
                let number = Value::scalar(&mut cx.graph, &cell, Numeric::Double)?;
                number.into_text_with(cx, show)?
            }
            Value::Frame(ref cell) if cell.shape() == Shape::SCALAR => {
                PendingText::ready(show(self.materialise(cx)?)?)?
            }
            Value::PendingString(text) => {
                PendingText::deferred(text.needs(), move |cells| show(Value::string(text.render(cells)?)?))
            }
            Value::Matrix(_) | Value::Frame(_) | Value::List(_) | Value::Groups(_) => {
                return Err(self.type_error("a scalar").with_help("`toString` gives its text").into());
            }
            _ => PendingText::ready(show(self)?)?,
        })
    }

    /// `self + b`, where one is a string.
    pub fn concatenate(self, cx: &mut Context, b: Value) -> ScriptResult<Value> {
        let a = match (self, &b) {
            (Value::String(text), Value::String(more)) => return Ok(Value::String(text.followed_by(more)?)),
            (Value::String(text), _) if let Some(more) = b.printed() => {
                return Ok(Value::String(text.followed_by(&more)?));
            }
            (a, _) => a,
        };
        let mut joined = a.into_text(cx)?;
        joined.append(b.into_text(cx)?);
        let is_long = joined.0.len() > MAX_PIECES;
        let joined = joined.into_value(&cx.graph)?;
        if is_long { joined.materialise(cx) } else { Ok(joined) }
    }
}
