//! Who is who, by the subjects that an organisation's authority writes.

use super::Federation;
use super::openssl::MEMBER;

/// Has OpenSSL write names as this kind of string.
fn with_strings(federation: &Federation, mask: &str) -> String {
    federation.0.write(mask, format!("[req]\nstring_mask=MASK:{mask}\ndistinguished_name=name\n[name]"));
    format!("-utf8 -config {mask}")
}

#[test]
fn a_member_is_named_by_its_most_specific_common_name() {
    let Some(federation) = Federation::organisation() else { return };
    let [bmp, teletex] = ["0x800", "0x4"].map(|mask| with_strings(&federation, mask));
    for (subject, name, whole) in [
        ("/DC=example/CN=Users/CN=ada".into(), "ada", "CN=ada,CN=Users,DC=example"),
        ("/CN=ada/CN=Users/DC=example".into(), "ada", "DC=example,CN=Users,CN=ada"),
        ("/O=Uni/CN=ada+OU=Cardiology".into(), "ada", "CN=ada+OU=Cardiology,O=Uni"),
        ("/CN=ada,O=Uni".into(), "ada,O=Uni", r"CN=ada\,O\=Uni"),
        (format!("/OU=fedra-analyst/CN=Łucja {bmp}"), "Łucja", "CN=Łucja,OU=fedra-analyst"),
        (format!("/OU=fedra-analyst/CN=Jörg {teletex}"), "Jörg", "CN=Jörg,OU=fedra-analyst"),
    ] {
        federation.admit("member", &subject, "root", MEMBER);
        let shown = federation.pki("show member.crt");
        let role = if subject.contains("fedra-analyst") { "analyst" } else { "not stated" };
        let expected = format!("name    {name:?}\nrole    {role}\nhosts   []\nsubject {whole}\n");
        assert!(shown.printed().starts_with(&expected), "{shown:?}");
    }
}

#[test]
fn analysts_with_different_subjects_do_not_see_each_others_jobs() {
    let Some(federation) = Federation::organisation() else { return };
    let subjects = [
        "/DC=example/CN=Users/CN=ada",
        "/DC=example/CN=Users/CN=bob",
        "/OU=fedra-analyst/CN=ada",
        "/OU=fedra-analyst/OU=Cardiology/CN=ada",
        "/OU=fedra-analyst/OU=Oncology/CN=ada",
        "/OU=fedra-analyst/CN=ada+UID=7",
        "/OU=fedra-analyst/CN=ada+UID=8",
        "/OU=fedra-analyst/CN=CN=bob,CN=Users,DC=example",
    ];
    let roles = "[tls.roles]\nada = 'analyst'\n'CN=bob,CN=Users,DC=example' = 'analyst'\n";
    let daemon = federation.daemon(&(federation.table("hub", "root.crt", "") + roles));
    federation.0.write("one.dml", "print(1)");
    let count_jobs = || federation.as_analyst("analyst", &daemon, "jobs --json").printed().lines().count();
    for subject in subjects {
        federation.admit("analyst", subject, "root", MEMBER);
        assert_eq!(count_jobs(), 0, "{subject}");
        federation.as_analyst("analyst", &daemon, "submit one.dml").printed();
        // A new key and certificate with the same subject are the same analyst.
        federation.admit("analyst", subject, "root", MEMBER);
        assert_eq!(count_jobs(), 1, "{subject}");
    }

    federation.admit("analyst", "/DC=example/OU=Guests/CN=bob", "root", MEMBER);
    federation.as_analyst("analyst", &daemon, "jobs").assert_fails(4, &["states no role"]);
}

#[test]
fn a_job_that_was_stored_under_a_shared_name_opens_for_its_own_certificate() {
    let Some(federation) = Federation::organisation() else { return };
    let table = federation.table("hub", "root.crt", "") + "[tls.roles]\nada = 'analyst'\nbob = 'analyst'\n";
    federation.0.write("one.dml", "print(1)");
    let daemon = federation.daemon(&table);
    for name in ["ada", "bob"] {
        federation.admit(name, &format!("/DC=example/CN=Users/CN={name}"), "root", MEMBER);
        federation.as_analyst(name, &daemon, "submit one.dml").printed();
    }
    drop(daemon);
    let store = rusqlite::Connection::open(federation.0.path("daemon/state/jobs.sqlite")).unwrap();
    // It stored the id of the analyst's own certificate, which is the first of the chain, after a tag and its length.
    for number in [1, 2] {
        let chain: Vec<u8> =
            store.query_row("SELECT certificate FROM jobs WHERE number = ?", [number], |it| it.get(0)).unwrap();
        let id = &chain[5..][..u32::from_be_bytes(chain[1..5].try_into().unwrap()) as usize];
        let update = "UPDATE jobs SET analyst = 'Users', certificate = ? WHERE number = ?";
        assert_eq!((id[0], store.execute(update, (id, number))), (0x30, Ok(1)));
    }
    drop(store);

    let daemon = federation.daemon(&table);
    for name in ["ada", "bob"] {
        let jobs = federation.as_analyst(name, &daemon, "jobs --json");
        assert!(jobs.printed().lines().count() == 1 && jobs.stdout.contains(&format!("CN={name},")), "{jobs:?}");
    }
}
