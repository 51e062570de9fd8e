//! Naming a cohort, and what stewards and analysts are then shown.

use serde_json::Value;

use super::{hospitals, masked};
use crate::support::cohort::{Keys, MEMBERS};
use crate::support::site::{Site, command_at, eventually, run_at};
use crate::support::{Ran, Scratch, fedra};

const TABLE: &str = "[data_sets.d]\nfile = 'd.csv'\n";
const SUM: &str = "print(sum(federated('d')))";

fn folder() -> Scratch {
    let folder = Scratch::new();
    folder.write("d.csv", "x\n".to_owned() + &"2\n".repeat(6));
    folder
}

fn list(sites: &[&Site], flags: &[&str]) -> Ran {
    let scratch = Scratch::new();
    command_at(sites, &scratch, "");
    let line = ["sites", "--federation", "federation.toml", "--insecure"];
    Ran::of(fedra().current_dir(scratch.path("")).args(line).args(flags))
}

#[test]
fn a_cohort_is_listed_and_its_log_says_what_left_masked() {
    let keys = Keys::new();
    let sites = keys.start(|_| (folder(), TABLE.into()));
    assert_eq!(run_at(&sites.each_ref(), SUM, &[]).printed(), "36.0\n");

    let log = std::fs::read_to_string(sites[0].folder.path("audit.jsonl")).unwrap();
    let entries = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let released = Vec::from_iter(entries.flat_map(|entry| entry["released"].as_array().cloned().unwrap_or_default()));
    assert!(matches!(&released[..], [sum] if sum["kind"] == "sum" && sum["masked"] == true), "{released:?}");

    let key = keys
        .pki("show south/certificate.pem")
        .printed()
        .split_once("key     ")
        .unwrap()
        .1
        .lines()
        .next()
        .unwrap()
        .to_owned();
    let listed = list(&sites.each_ref(), &[]);
    assert!(listed.printed().contains(&format!("  south  south   {key}\n")), "{}", listed.stdout);
    assert!(!listed.stdout.contains("disagreements"));
    let json: Value = serde_json::from_str(list(&sites.each_ref(), &["--json"]).printed()).unwrap();
    assert_eq!(json["sites"][0]["cohort"]["members"]["south"], key);
}

#[test]
fn members_that_disagree_sum_nothing_and_the_list_says_where() {
    let keys = Keys::new();
    let [north, south, _] = keys.start(|_| (folder(), TABLE.into()));
    let member = keys.member("west");
    for (settings, finding) in [
        (TABLE.to_owned(), "`cohort`: \"west\", which names no `cohort`, is listed at north, south"),
        (keys.cohort(&["east", "south", "west"]) + &keys.tls("west") + TABLE, "\"north\" is not listed at west"),
        (
            format!("{member}{TABLE}release = 'rows'"),
            "d: masked, with min_rows 5 at north, south; released as rows at west",
        ),
        (member.clone() + &TABLE.replace(".d]", ".e]"), "d: masked, with min_rows 5 at north, south; missing at west"),
    ] {
        let sites = [&north, &south, &Site::start(folder(), &settings, |_| ())];
        run_at(&sites, SUM, &[]).assert_fails(3, &["`cohort`"]);
        let listed = list(&sites, &[]);
        listed.assert_fails(3, &["the cohort's sites disagree"]);
        assert!(listed.stdout.contains(finding), "no {finding:?} in:\n{}", listed.stdout);
    }
    assert!(list(&[&north, &south], &[]).stdout.contains("\"west\", which is not in this federation"));
    let stricter = Site::start(folder(), &format!("{member}{TABLE}min_rows = 7"), |_| ());
    assert!(list(&[&north, &south, &stricter], &[]).printed().contains("masked, with min_rows 7 at west"));
}

#[test]
fn a_site_outside_the_cohort_adds_its_own_part() {
    let sites = Keys::new().start(|_| (folder(), TABLE.into()));
    let (east, scratch) = (Site::start(folder(), TABLE, |_| ()), Scratch::new());
    let script = "X = federated('d'); A = X[X > 0, ]; print(sum(X) + ' ' + median(A) + ' ' + max(A) + ' ' + var(A))
        print(toString(t(X) %*% siteIndicator(X), decimal=0) + countDistinct(X))";
    let mut command = command_at(&sites.each_ref(), &scratch, script);
    let members = std::fs::read_to_string(scratch.path("federation.toml")).unwrap();
    scratch.write("federation.toml", format!("{members}sites.east.address = '{}'", east.worker.address));
    assert_eq!(Ran::of(&mut command).printed(), "48.0 2.0 2.0 0.0\n12 12 12 12\n1\n");
}

#[test]
fn a_cohort_that_cannot_work_is_an_error_at_the_start() {
    let keys = Keys::new();
    let (cohort, tls) = (keys.cohort(&MEMBERS), keys.tls("north"));
    let pair = cohort.split_once(", west").unwrap().0.to_owned() + " }\n";
    for (settings, cause) in [
        (pair + &tls, "from 3 to 256 sites, not 2"),
        (cohort.replacen("SHA256:", "SHA256:x", 1) + &tls, "is no fingerprint"),
        (cohort.clone() + &keys.tls("east"), "does not have its own key"),
        (cohort.clone(), "needs a `[tls]` table"),
    ] {
        let folder = folder();
        Site::configure(&folder, &(settings + TABLE));
        Ran::of(Site::command(&folder).args(["--listen", "127.0.0.1:0"])).assert_fails(2, &[cause]);
    }
    let [north, south, hub] = ["north", "south", "hub"].map(|holder| format!("{holder}/certificate.pem"));
    keys.pki(&format!("cohort {north} {south}")).assert_fails(2, &["not 2"]);
    keys.pki(&format!("cohort {north} {south} {north}")).assert_fails(2, &["two of the certificates"]);
    keys.pki(&format!("cohort {north} {south} {hub}")).assert_fails(2, &["not a site's certificate"]);
    masked(&hospitals(&[9, 9]), SUM).assert_fails(2, &["`--secure-sums`", "not 2"]);
}

#[test]
fn a_site_that_joins_a_cohort_by_a_reload_stops_answering_alone() {
    let (keys, site) = (Keys::new(), Site::start(folder(), TABLE, |_| ()));
    assert_eq!(site.run(SUM).printed(), "12.0\n");
    site.reload(&(keys.member("north") + TABLE));
    eventually("a refusal", || Some(site.run(SUM)).filter(|ran| ran.status != Some(0))).assert_fails(3, &["`cohort`"]);
}
