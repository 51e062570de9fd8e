//! Folders of part files under an approval: as a site's data set, and as a script's input.

use super::{Federation, refused, visits};

#[test]
fn a_rehearsal_reads_folders_of_parts_and_an_approval_covers_every_part_of_an_input() {
    let federation = Federation::new(&[("south", "data_sets.visits.file = 'parts'")]);
    let folder = &federation.hub.folder;
    folder.write("south/parts/year=2020/part-0.csv", visits());
    folder.write("work/weights/dose=2/part-0.csv", "1\n");
    let script = "w = read('weights', format='csv'); print(sum(w) * mean(federated('visits')[, 'year']))";
    let shown = federation.preview(script, "--input weights");
    assert!(shown.contains("visits: year\n") && shown.contains("weights/dose=2/part-0.csv"), "{shown}");
    assert!(!shown.contains("did not finish"), "{shown}");

    federation.approved(script, "--input weights", "");
    assert_eq!(federation.submit(script, "--input weights").printed(), "6060.0\n");
    folder.write("work/weights/dose=3/part-0.csv", "1\n");
    refused(&federation.submit(script, "--input weights"));
}
