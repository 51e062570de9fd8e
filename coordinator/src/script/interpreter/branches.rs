//! Finds the branches and loops that a run reaches and never enters. A rehearsal can say nothing of those.

use std::collections::{BTreeSet, HashSet};

use fedra_dml::ast::{Block, Statement, StatementKind};
use fedra_dml::{Program, Sources, Span};

#[derive(Default)]
pub struct BranchCoverage {
    /// The first statement of each block that could have been entered.
    enterable: BTreeSet<Span>,
    reached: HashSet<Span>,
}

impl BranchCoverage {
    /// Records a statement that is about to run.
    pub(super) fn reach(&mut self, statement: &Statement) {
        if !self.reached.insert(statement.span) {
            return;
        }
        let blocks: Vec<&Block> = match &statement.kind {
            StatementKind::If { branches, otherwise } => branches.iter().map(|(_, it)| it).chain([otherwise]).collect(),
            StatementKind::While { body, .. } | StatementKind::For { body, .. } => vec![body],
            StatementKind::Assign { .. } | StatementKind::AssignIndex { .. } | StatementKind::Call { .. } => Vec::new(),
        };
        self.enterable.extend(blocks.iter().filter_map(|block| Some(block.statements.first()?.span)));
    }

    /// Where each block starts that was never entered, apart from those of the library.
    pub fn untaken(&self, program: &Program, sources: &Sources) -> Vec<String> {
        let untaken =
            self.enterable.iter().filter(|&&span| !self.reached.contains(&span) && !program.is_in_library(span));
        untaken.map(|&span| sources.location(span).to_string()).collect()
    }
}
