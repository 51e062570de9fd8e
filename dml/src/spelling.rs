//! How operators and types are written.

use std::fmt;

use crate::ast::{Operator, Type};

impl Operator {
    pub fn symbol(self) -> &'static str {
        match self {
            Operator::Power => "^",
            Operator::MatrixProduct => "%*%",
            Operator::Remainder => "%%",
            Operator::Quotient => "%/%",
            Operator::Multiply => "*",
            Operator::Divide => "/",
            Operator::Add => "+",
            Operator::Subtract => "-",
            Operator::Less => "<",
            Operator::LessOrEqual => "<=",
            Operator::Greater => ">",
            Operator::GreaterOrEqual => ">=",
            Operator::Equal => "==",
            Operator::NotEqual => "!=",
            Operator::And => "&",
            Operator::Or => "|",
        }
    }

    /// The operator that a symbol spells. `&&` and `||` are accepted too.
    pub fn from_symbol(symbol: &str) -> Option<Operator> {
        crate::lexer::operator(symbol)
    }
}

impl Type {
    /// The type with this name, in any case.
    pub(crate) fn named(name: &str) -> Option<Type> {
        Some(match name.to_ascii_lowercase().as_str() {
            "double" => Type::Double,
            "integer" | "int" => Type::Integer,
            "boolean" => Type::Boolean,
            "string" => Type::String,
            "matrix" => Type::Matrix,
            "frame" => Type::Frame,
            "list" => Type::List,
            "unknown" => Type::Any,
            _ => return None,
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Type::Double => "Double",
            Type::Integer => "Integer",
            Type::Boolean => "Boolean",
            Type::String => "String",
            Type::Matrix => "Matrix",
            Type::Frame => "Frame",
            Type::List => "List",
            Type::Any => "Unknown",
        })
    }
}
