//! Studies of a cohort, which each steward previews alone.

use super::*;
use crate::support::cohort::MEMBERS;

#[test]
fn a_preview_says_what_leaves_masked_and_when_a_study_shows_single_sites() {
    let members = MEMBERS.map(|site| format!("[sites.{site}]\n")).concat();
    let mut federation = Federation { hub: Deployment::new(&members), sites: Vec::new() };
    let pki = |line: String| Ran::of(&mut command(&federation.hub.folder, &line)).printed().to_owned();
    for site in MEMBERS {
        pki(format!("pki issue --if-missing site {site}"));
        federation.hub.folder.write(&format!("{site}/visits.csv"), visits());
    }
    let cohort = pki(format!("pki cohort {}", MEMBERS.map(|site| format!("{site}/certificate.pem")).join(" ")));
    for site in MEMBERS {
        federation.start(site, &format!("{cohort}require_approval = {}", site == "south"));
    }

    // Two people at each site are this old.
    let pooled = "D = federated('visits'); old = D[D[, 'age'] > 87, ]\nprint(mean(old[, 'age']))";
    let shown = federation.preview(pooled, "");
    assert_has(&shown, &["What would leave masked, to show only in its cohort's total\n  ", " from age: "]);
    assert!(!shown.contains("What would leave this site") && !shown.contains("refuses"), "{shown}");
    assert!(!flags_in(&shown).contains(&"site_alone".into()), "{shown}");
    federation.approved(pooled, "", "");
    assert_eq!(federation.submit(pooled, "").printed(), "88.5\n");
    assert!(federation.logged("south", "released").iter().all(|value| value["masked"] == true));

    let by_site = "D = federated('visits')\nprint(toString(t(siteIndicator(D)) %*% D[, 'age']))";
    let shown = federation.preview(by_site, "");
    assert!(flags_in(&shown).contains(&"site_alone".into()), "{shown}");
}
