//! Walks over the tree that several passes share.

use crate::ast::{Block, Expr, ExprKind, Index, Slot, Statement, StatementKind};

impl Index {
    pub fn bounds(&self) -> impl Iterator<Item = &Expr> {
        self.rows.iter().chain(&self.cols).flat_map(|range| [&range.from].into_iter().chain(&range.to))
    }

    pub(crate) fn bounds_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.rows.iter_mut().chain(&mut self.cols).flat_map(|range| [&mut range.from].into_iter().chain(&mut range.to))
    }
}

impl Expr {
    /// Adds the variables whose values this reads. `exists` reads none.
    pub(crate) fn collect_reads(&self, reads: &mut Vec<Slot>) {
        self.walk(&mut |expr| {
            if let ExprKind::Variable(slot) = expr.kind {
                reads.push(slot);
            }
        });
    }

    /// Visits this expression and all within it, from the left.
    pub(crate) fn walk(&self, visit: &mut impl FnMut(&Expr)) {
        visit(self);
        let mut descend = |child: &Expr| child.walk(visit);
        match &self.kind {
            ExprKind::Variable(_) | ExprKind::Literal(_) | ExprKind::Exists(_) => {}
            ExprKind::Argument { default: None, .. } => {}
            ExprKind::Unary(_, child) | ExprKind::Argument { default: Some(child), .. } => descend(child),
            ExprKind::Chain(first, links) => {
                descend(first);
                for link in links {
                    descend(&link.operand);
                }
            }
            ExprKind::Index(value, index) => {
                descend(value);
                for bound in index.bounds() {
                    descend(bound);
                }
            }
            ExprKind::Call(call) => {
                for argument in &call.arguments {
                    descend(&argument.value);
                }
            }
            ExprKind::List(items) => {
                for item in items {
                    descend(item);
                }
            }
        }
    }
}

impl Block {
    /// Visits each variable that some statement, at any depth, assigns as a whole.
    pub(crate) fn for_each_target(&self, visit: &mut impl FnMut(Slot)) {
        for statement in &self.statements {
            statement.for_each_target(visit);
        }
    }
}

impl Statement {
    fn for_each_target(&self, visit: &mut impl FnMut(Slot)) {
        match &self.kind {
            StatementKind::Assign { target, .. } => visit(*target),
            StatementKind::AssignIndex { .. } => {}
            StatementKind::Call { targets, .. } => {
                for &target in targets {
                    visit(target);
                }
            }
            StatementKind::If { branches, otherwise } => {
                for (_, block) in branches {
                    block.for_each_target(visit);
                }
                otherwise.for_each_target(visit);
            }
            StatementKind::While { body, .. } => body.for_each_target(visit),
            StatementKind::For { variable, body, .. } => {
                visit(*variable);
                body.for_each_target(visit);
            }
        }
    }
}
