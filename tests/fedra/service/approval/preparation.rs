//! A study that prepares its table, from its preview to its run.

use super::*;

const STUDY: &str = "\
V = federated('visits', type='frame')
V[, 'band'] = cut(V[, 'age'], breaks=list(0, 60, Inf), labels=list('young', 'old'), right=FALSE)
V[V[, 'age'] >= 45, 'band'] = 'old'
V[, 'state'] = ifelse(V[, 'sick'] == 1, 'sick', 'well')
W = V[V[, 'band'] != 'young', ]
print(nrow(dropIncomplete(W[, list('age', 'state')])) + ' ' + sum(table(W[, 'band'], W[, 'state'])['old', ]))";

#[test]
fn preparation_needs_only_the_columns_that_it_computes_on() {
    let federation = Federation::new(&[("south", "data_sets.visits = { file = 'visits.csv', person = 'id' }")]);
    assert_has(&federation.preview(STUDY, ""), &["  visits: age, sick\n"]);
    federation.approved(STUDY, "", "");
    assert_eq!(federation.submit(STUDY, "").printed(), "45 45.0\n");
}
