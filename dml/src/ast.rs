//! The syntax tree, with names resolved: variables are slots and calls know their callee.

use std::collections::HashMap;

use crate::builtins::Builtin;
use crate::source::Span;

/// A script and every file that it sources.
#[derive(Debug)]
pub struct Program {
    pub main: Body,
    pub functions: Vec<Function>,
    /// For each source file, the functions that it can name, as `f` or `namespace::f`. `eval` looks here.
    pub visible: Vec<HashMap<String, FunctionId>>,
    /// The source files that belong to the [library](crate::library).
    pub library_files: Vec<u32>,
}

impl Program {
    pub fn is_in_library(&self, span: Span) -> bool {
        self.library_files.contains(&span.file)
    }
}

/// An index into [`Program::functions`].
pub type FunctionId = usize;

/// An index into [`Body::variables`].
pub type Slot = usize;

/// The code and variables of the main script or of one function.
#[derive(Debug, Default)]
pub struct Body {
    pub variables: Vec<String>,
    pub block: Block,
}

#[derive(Debug)]
pub struct Function {
    pub name: String,
    pub span: Span,
    pub parameters: Vec<Parameter>,
    pub results: Vec<Parameter>,
    pub body: Body,
}

/// A typed parameter or result. A default uses no variable.
#[derive(Debug)]
pub struct Parameter {
    pub name: String,
    pub slot: Slot,
    pub kind: Type,
    pub default: Option<Expr>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Double,
    Integer,
    Boolean,
    String,
    Matrix,
    Frame,
    List,
    /// `Unknown`: any value.
    Any,
}

#[derive(Debug, Default)]
pub struct Block {
    /// Variables that may hold a value on entry, which nothing will read from here on.
    pub dead_on_entry: Vec<Slot>,
    pub statements: Vec<Statement>,
}

#[derive(Debug)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
    /// Variables that may hold a value after this statement, which nothing will read.
    pub dead_after: Vec<Slot>,
    /// Variables whose present values nothing reads after this statement, each as often as the statement reads it.
    pub last_read: Vec<Slot>,
}

/// `x += e` is `x = x + (e)`, and `parfor` is `for`.
#[derive(Debug)]
pub enum StatementKind {
    Assign {
        target: Slot,
        value: Expr,
    },
    AssignIndex {
        target: Slot,
        index: Index,
        value: Expr,
    },
    /// `[a, b] = f(...)`, or a bare call with no targets.
    Call {
        targets: Vec<Slot>,
        call: Call,
        span: Span,
    },
    /// `if`, each `else if`, then `else`, which is empty where the script has none.
    If {
        branches: Vec<(Expr, Block)>,
        otherwise: Block,
    },
    While {
        condition: Expr,
        body: Block,
    },
    /// With no `step`, as in `a:b` and `seq(a, b)`, the loop counts by 1 towards `to`.
    For {
        variable: Slot,
        from: Expr,
        to: Expr,
        step: Option<Expr>,
        body: Block,
    },
}

#[derive(Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

#[derive(Debug)]
pub enum ExprKind {
    Literal(Literal),
    Variable(Slot),
    /// `$name` or `$1`, with the default that `ifdef` gives it.
    Argument {
        name: String,
        default: Option<Box<Expr>>,
    },
    /// `exists(x)` or `exists("x")`; no slot where the body never assigns that name.
    Exists(Option<Slot>),
    Unary(UnaryOperator, Box<Expr>),
    /// Operators of one precedence level, applied from the left. A long sum is wide and not deep.
    /// Parentheses start a chain of their own, and `^` has one link, since it groups to the right.
    Chain(Box<Expr>, Vec<Link>),
    Index(Box<Expr>, Box<Index>),
    Call(Call),
    /// `[a, b, ...]`
    List(Vec<Expr>),
}

/// One operator of a [chain](ExprKind::Chain), with its right operand.
#[derive(Debug)]
pub struct Link {
    pub operator: Operator,
    /// The span from the start of the chain to the end of `operand`.
    pub span: Span,
    pub operand: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Literal {
    Integer(i64),
    Double(f64),
    Boolean(bool),
    String(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOperator {
    Plus,
    Minus,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Power,
    MatrixProduct,
    Remainder,
    Quotient,
    Multiply,
    Divide,
    Add,
    Subtract,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Equal,
    NotEqual,
    And,
    Or,
}

/// `[rows, cols]`, where a missing range is the whole axis.
#[derive(Debug)]
pub struct Index {
    pub rows: Option<Range>,
    pub cols: Option<Range>,
}

/// `from` or `from:to`.
#[derive(Debug)]
pub struct Range {
    pub from: Expr,
    pub to: Option<Expr>,
}

#[derive(Debug)]
pub struct Call {
    /// The function's name as written, with its namespace.
    pub name: String,
    pub callee: Callee,
    /// The arguments in the order written.
    pub arguments: Vec<Argument>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    Builtin(Builtin),
    Function(FunctionId),
    /// A call that did not resolve. It remains only in a function that no call leads to, which `eval` might still
    /// reach.
    Unknown,
}

#[derive(Debug)]
pub struct Argument {
    pub name: Option<String>,
    /// The index of the parameter that takes it; none for the further arguments of a variadic built-in.
    pub parameter: Option<usize>,
    pub value: Expr,
}
