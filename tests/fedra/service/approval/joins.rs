//! A study that joins two tables, from its preview to its run.

use super::*;

const TABLES: &str = "\
data_sets.visits = { file = 'visits.csv', person = 'id' }
data_sets.labs = { file = 'labs.csv', person = 'id' }";

const STUDY: &str = "\
J = merge(federated('visits', type='frame'), federated('labs', type='frame'), by='id')
S = summarise(J, by='id', age='first(age)', value='max(value)')
print(nrow(J) + ' ' + mean(S[, 'value'] - S[, 'age']))";

#[test]
fn a_join_is_rehearsed_beside_a_larger_site_and_needs_only_the_columns_that_it_uses() {
    let federation = Federation::new(&[("north", &format!("trusted = ['ada']\n{TABLES}")), ("south", TABLES)]);
    // The stand-in for north repeats south's rows, and so has each key several times in both tables.
    for (site, people) in [("north", 200), ("south", 20)] {
        let visits: String = (1..=people).map(|id| format!("{id},{id},{}\n", id % 7)).collect();
        let labs: String = (0..3 * people).map(|row| format!("{},{}\n", 1 + row / 3, 1 + row / 3 + row % 3)).collect();
        federation.hub.folder.write(&format!("{site}/visits.csv"), format!("id,age,chol\n{visits}"));
        federation.hub.folder.write(&format!("{site}/labs.csv"), format!("id,value\n{labs}"));
    }
    let shown = federation.preview(STUDY, "");
    assert_has(&shown, &["  labs: id, value\n", "  visits: age, id\n"]);
    federation.approved(STUDY, "", "");
    assert_eq!(federation.submit(STUDY, "").printed(), "660 2.0\n");
}
