//! The revocation lists of an organisation's own authority.

use std::net::TcpListener;

use time::macros::format_description;
use time::{Duration, OffsetDateTime};

use super::openssl::{AUTHORITY, MEMBER};
use super::{Federation, assert_logs};
use crate::support::Worker;

const COORDINATOR: &str = "/OU=fedra-coordinator/CN=hub";
const LONG_AGO: &str = "-crl_lastupdate 20200101000000Z -crl_nextupdate 20200203000000Z";

/// The settings of a list with this issuing distribution point.
fn with_point(point: &str) -> String {
    format!("crl_extensions=list\n[list]\nissuingDistributionPoint=critical,@point\n[point]\n{point}\n[name]\nCN=CRL1")
}

/// The settings of a delta list that adds to the list of this number, which is in hexadecimal.
fn delta_of(base: &str) -> String {
    format!("crlnumber=number\ncrl_extensions=list\n[list]\n2.5.29.27=critical,DER:02:01:{base}")
}

#[test]
fn every_form_of_list_revokes_its_members_and_no_others() {
    let Some(federation) = Federation::organisation() else { return };
    let points = "crlDistributionPoints=point\n[point]\nfullname=dirName:name\n[name]\nCN=CRL1";
    federation.admit("gone", COORDINATOR, "root", points);
    federation.0.write("number", "01\n");
    let list = |file, settings: &str| federation.list(file, "root", &["gone"], settings, "");
    list("version1.crl", "");
    federation.list("empty.crl", "root", &[], "crlnumber=number", "");
    list("delta.crl", &delta_of("01"));
    list("numbered.crl", "crlnumber=number");
    list("directory.crl", &with_point("fullname=dirName:name"));
    list("relative.crl", &with_point("relativename=name"));
    list("elsewhere.crl", &with_point("fullname=URI:ldap:///CN=other\nonlyCA=TRUE"));
    list("reasons.crl", &with_point("onlysomereasons=keyCompromise\nindirectCRL=TRUE"));
    federation.list("overdue.crl", "root", &["gone"], "", LONG_AGO);
    for name in ["empty", "version1"] {
        federation.openssl(&format!("crl -in {name}.crl -outform der -out {name}.der"));
    }
    federation.0.write("unended.crl", federation.read("empty.crl").trim_end());
    federation.0.write("marked.crl", format!("\u{feff}{}", federation.read("version1.crl")));

    for files in [
        &["version1.crl"][..],
        &["numbered.crl"],
        &["directory.crl"],
        &["relative.crl"],
        &["elsewhere.crl"],
        &["reasons.crl"],
        &["overdue.crl"],
        &["version1.der"],
        &["empty.der", "version1.der"],
        &["empty.crl", "delta.crl"],
        &["unended.crl", "directory.crl"],
        &["empty.crl", "marked.crl"],
    ] {
        federation.join(files, "revoked");
        let site = federation.worker_with("site", &federation.table("north", "root.crt", "revoked"));
        let run = |member| federation.run_at(&site, &federation.table(member, "root.crt", ""));
        assert_eq!((run("gone").status, run("hub").status), (Some(4), Some(0)), "{files:?}");
        assert_logs(&site, &["\"hub\", has been revoked"]);
    }
}

#[test]
fn a_list_that_cannot_be_applied_is_an_error() {
    let Some(federation) = Federation::organisation() else { return };
    federation.root("namesake", "/CN=Root");
    federation.root("stranger", "/CN=Stranger");
    federation.0.write("number", "01\n");
    federation.list("first.crl", "root", &[], "crlnumber=number", "");
    federation.list("delta.crl", "root", &["hub"], &delta_of("05"), "");
    let part = with_point("fullname=dirName:name");
    federation.0.write("number", "05\n");
    federation.list("part.crl", "root", &[], &format!("crlnumber=number\n{part}"), "");
    // OpenSSL cannot name another issuer in an entry, so the extension stands on the list.
    federation.list("indirect.crl", "root", &[], "crl_extensions=list\n[list]\n2.5.29.29=critical,DER:30:00", "");
    federation.list("namesake.crl", "namesake", &[], "", "");
    federation.list("stranger.crl", "stranger", &[], "", "");
    federation.list("weak.crl", "root", &[], "", "-md sha1");
    federation.list("odd.crl", "root", &[], "crl_extensions=list\n[list]\n1.2.3.4=critical,DER:05:00", "");
    federation.0.write("headless.crl", federation.read("first.crl").split_once('\n').unwrap().1);
    for (files, cause) in [
        (&["namesake.crl"][..], "does not bear that authority's signature"),
        (&["first.crl", "stranger.crl"], "from \"Stranger\" that would have no effect"),
        (&["weak.crl"], "is signed with SHA-1"),
        (&["odd.crl"], "critical extension that is not supported (1.2.3.4)"),
        (&["delta.crl"], "not the list that it adds to"),
        (&["first.crl", "delta.crl"], "not the list that it adds to"),
        (&["part.crl", "delta.crl"], "not the list that it adds to"),
        (&["indirect.crl"], "revokes certificates of other authorities"),
        (&["first.crl", "headless.crl"], "damaged or cut short"),
    ] {
        federation.join(files, "revoked");
        federation.check(&federation.table("north", "root.crt", "revoked")).assert_fails(2, &[cause]);
    }
}

/// `root` certifies `upper`, which certifies `lower`, which certifies the coordinator `deep` and the analyst `ada`.
fn with_intermediates() -> Option<Federation> {
    let federation = Federation::organisation()?;
    federation.admit("upper", "/CN=Upper", "root", AUTHORITY);
    federation.admit("lower", "/CN=Lower", "upper", AUTHORITY);
    federation.admit("deep", COORDINATOR, "lower", MEMBER);
    federation.admit("ada", "/OU=fedra-analyst/CN=ada", "lower", MEMBER);
    federation.list("none.crl", "root", &[], "", LONG_AGO);
    federation.list("upper-revoked.crl", "root", &["upper"], "", "");
    federation.list("lower-revoked.crl", "upper", &["lower"], "", "");
    federation.copy("deep.key", "chained.key");
    federation.join(&["deep.crt", "lower.crt", "upper.crt"], "chained.crt");
    Some(federation)
}

#[test]
fn an_intermediate_can_be_revoked_wherever_its_certificate_is() {
    let Some(federation) = with_intermediates() else { return };
    federation.copy("north.key", "bundled.key");
    federation.join(&["north.crt", "root.crt", "upper.crt"], "bundled.crt");
    let all = ["root.crt", "upper.crt", "lower.crt"];
    for (site, authority, coordinator, list, revoked) in [
        ("north", &all[..1], "chained", "upper-revoked.crl", "Upper"),
        ("north", &all[..2], "chained", "upper-revoked.crl", "Upper"),
        ("north", &all[..], "deep", "upper-revoked.crl", "Upper"),
        ("north", &all[..], "deep", "lower-revoked.crl", "Lower"),
        ("bundled", &all[2..], "deep", "upper-revoked.crl", "Upper"),
        ("bundled", &all[2..], "deep", "lower-revoked.crl", "Lower"),
    ] {
        federation.join(authority, "trusted");
        federation.join(&["none.crl"], "revoked");
        let site = federation.worker_with("site", &federation.table(site, "trusted", "revoked"));
        let run = || federation.run_at(&site, &federation.table(coordinator, "root.crt", ""));
        assert_eq!(run().printed(), "15.0\n");
        federation.join(&[list], "revoked");
        run().assert_fails(4, &["has been revoked"]);
        assert_logs(&site, &[&format!("the authority {revoked:?}, which has been revoked")]);
    }

    federation.join(&["root.crt", "lower.crt"], "trusted");
    let gap = federation.check(&federation.table("north", "trusted", "upper-revoked.crl"));
    gap.assert_fails(2, &["its issuer \"Upper\" is missing"]);
}

#[test]
fn a_coordinator_refuses_a_revoked_site() {
    let Some(federation) = Federation::organisation() else { return };
    federation.list("revoked", "root", &["north"], &with_point("fullname=dirName:name"), "");
    let site = federation.worker_with("site", &federation.table("north", "root.crt", ""));
    let ran = federation.run_at(&site, &federation.table("hub", "root.crt", "revoked"));
    ran.assert_fails(4, &["\"north\", has been revoked"]);
}

#[test]
fn revoking_an_intermediate_ends_the_jobs_of_its_analysts() {
    let Some(federation) = with_intermediates() else { return };
    federation.join(&["ada.crt", "lower.crt", "upper.crt"], "ada.crt");
    federation.join(&["none.crl"], "revoked");
    let daemon = federation.daemon(&federation.table("hub", "root.crt", "revoked"));
    federation.0.write("endless.dml", "i = 0; while (TRUE) { i = i + 1 }");
    federation.as_analyst("ada", &daemon, "submit endless.dml --detach").printed();
    federation.join(&["upper-revoked.crl"], "revoked");
    assert_logs(&daemon, &["job ended", "cancelled"]);
}

#[test]
fn a_running_site_takes_a_revocation_at_once_and_only_a_later_list_lifts_it() {
    let Some(federation) = with_intermediates() else { return };
    federation.join(&["root.crt", "upper.crt", "lower.crt"], "trusted");
    federation.list("held.crl", "lower", &["deep"], "", LONG_AGO);
    federation.list("lifted.crl", "lower", &[], "", "");
    federation.join(&["none.crl"], "revoked");
    let site = federation.worker_with("site", &federation.table("north", "trusted", "revoked"));
    let run = || federation.run_at(&site, &federation.table("deep", "root.crt", ""));

    // Its own key is in the middle of a change.
    federation.join(&["north.key"], "kept.key");
    federation.join(&["hub.key"], "north.key");
    federation.join(&["none.crl", "held.crl"], "revoked");
    run().assert_fails(4, &["has been revoked"]);
    federation.join(&["kept.key"], "north.key");

    federation.join(&["none.crl"], "revoked");
    run().assert_fails(4, &["has been revoked"]);
    assert_logs(&site, &["stay in force", "\"Lower\", or lacks that list"]);
    federation.join(&["none.crl", "lifted.crl"], "revoked");
    assert_eq!(run().printed(), "15.0\n");
}

#[test]
fn a_list_past_its_next_update_is_warned_of_at_the_start() {
    let Some(federation) = Federation::organisation() else { return };
    federation.list("old.crl", "root", &[], "", LONG_AGO);
    federation.list("new.crl", "root", &[], "", "");
    let warning = "the revocation list from \"Root\" was due to be replaced on 2020-02-03";
    let table = federation.table("north", "root.crt", "old.crl");
    assert!(federation.check(&table).printed().contains(warning));

    let site = federation.worker_with("site", &table);
    let ran = federation.run_at(&site, &federation.table("hub", "root.crt", "old.crl"));
    assert!(ran.printed() == "15.0\n" && ran.stderr.contains(warning), "{ran:?}");

    federation.join(&["old.crl", "new.crl"], "both.crl");
    assert!(!federation.check(&federation.table("north", "root.crt", "both.crl")).printed().contains("was due"));
}

#[test]
fn an_idle_daemon_warns_when_the_next_update_passes() {
    let Some(federation) = Federation::organisation() else { return };
    federation.list("revoked", "root", &[], "", "-crl_lastupdate 20200101000000Z");
    let table = |member| federation.table(member, "root.crt", "revoked");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let dialling = format!("connect = '{}'\n{}", silent.local_addr().unwrap(), table("north"));
    let daemons = [
        federation.worker_with("listening", &table("north")),
        Worker::spawn(federation.worker_command("dialling", &dialling).env("NO_PROXY", "*")),
        federation.daemon(&table("hub")),
    ];
    let soon = OffsetDateTime::now_utc() + Duration::seconds(4);
    let soon = soon.format(format_description!("[year][month][day][hour][minute][second]Z")).unwrap();
    federation.list("brief.crl", "root", &[], "", &format!("-crl_nextupdate {soon}"));
    federation.join(&["brief.crl"], "revoked");
    for daemon in &daemons {
        assert_logs(daemon, &["WARN", "\"Root\" was due to be replaced"]);
    }
}
