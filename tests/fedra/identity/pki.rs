//! `fedra pki`.

use std::os::unix::fs::PermissionsExt;

use super::Federation;
use crate::support::repository;

#[test]
fn keys_are_private_and_nothing_is_overwritten() {
    let federation = Federation::new();
    federation.pki("request south").printed();
    let keys = ["authority/authority-key.pem", "north/key.pem", "south/key.pem"];
    for key in keys {
        assert_eq!(federation.0.path(key).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    let state = || {
        (keys.map(|key| federation.read(key)), federation.read("hub/certificate.pem"), federation.pki("list").stdout)
    };
    let before = state();
    for (line, phrase) in [
        ("init", "exists already"),
        ("request north", "exists already"),
        ("issue site south", "south/key.pem exists already"),
        ("issue site east --out hub", "exists already"),
        ("renew north --out hub", "hub/certificate.pem exists already"),
        ("issue analyst NORTH", "\"north\" has a certificate already"),
        ("issue site ../up", "cannot be a name"),
        ("request a\nb", "\"a\\nb\" cannot be a name"),
        ("issue site east --host a:80", "is not a host name"),
        ("issue admin east", "the roles are"),
        ("issue site east --days 0", "--days"),
        ("sign site east north/key.pem", "the file holds none"),
        ("renew east", "has no certificate"),
        ("revoke east", "has no certificate"),
        ("revoke north --serial 01", "has no certificate \"01\""),
        ("list --authority nowhere", "fedra pki init"),
        ("show visits.csv", "must be PEM"),
    ] {
        federation.pki(line).assert_fails(2, &[phrase]);
    }
    assert_eq!(state(), before);
}

#[test]
fn if_missing_keeps_only_what_was_asked_for() {
    let federation = Federation::new();
    let twice = |line: &str, file: &str| {
        let [first, second] = [(); 2].map(|()| (federation.pki(line).printed().to_owned(), federation.read(file)));
        assert_eq!(first, second);
    };
    twice("init --if-missing --authority other", "other/authority-key.pem");
    twice("issue site east --if-missing --host east.example.org", "east/key.pem");
    federation.pki("init study --if-missing --authority other").assert_fails(2, &["exists already"]);
    for different in ["site east", "analyst north", "site north --out elsewhere"] {
        federation.pki(&format!("issue {different} --if-missing")).assert_fails(2, &["has a certificate already"]);
    }
    federation.pki("issue site north --if-missing --authority other").assert_fails(2, &["exists already"]);
    federation.pki("revoke north").printed();
    federation.pki("issue site north --if-missing").assert_fails(2, &["exists already"]);
}

#[test]
fn a_revoked_key_is_never_certified_again() {
    let federation = Federation::new();
    federation.pki("request south").printed();
    federation.pki("sign site south south/request.pem").printed();
    federation.pki("sign site east south/request.pem").assert_fails(2, &["its key is that of \"south\""]);
    federation.pki("renew south").printed();
    assert_eq!(federation.pki("revoke south").printed().matches("Revoked").count(), 2);
    federation.pki("renew south").assert_fails(2, &["has no certificate"]);
    federation.pki("sign site south south/request.pem --out again").assert_fails(2, &["its key has been revoked"]);
    federation.pki("issue site south --out again").printed();

    let shown = federation.pki("show north/certificate.pem");
    let serial = shown.printed().split_whitespace().last().unwrap();
    federation.pki("renew north").printed();
    federation.pki(&format!("revoke north --serial {serial}")).printed();
    let list = federation.pki("list");
    let count = |name, status| list.printed().lines().filter(|it| it.contains(name) && it.contains(status)).count();
    assert_eq!([count("south", "revoked"), count("south", "valid")], [2, 1]);
    assert_eq!([count("north", "revoked"), count("north", "valid"), count(serial, "revoked")], [1, 1, 1]);
}

#[test]
fn an_authority_of_the_first_version_still_works() {
    let federation = Federation::empty();
    let fixture = repository().join("identity/fixtures/authority.v1");
    let issued = fixture
        .join("issued")
        .read_dir()
        .unwrap()
        .map(|file| format!("issued/{}", file.unwrap().file_name().display()));
    for file in issued.chain(["authority.pem", "authority-key.pem", "revoked.pem"].map(String::from)) {
        federation.0.write(&format!("authority/{file}"), std::fs::read(fixture.join(file)).unwrap());
    }
    federation.pki("renew north").printed();
    federation.pki("renew gone").assert_fails(2, &["has no certificate"]);
}

#[test]
fn the_commands_of_the_manual_run_in_order() {
    let federation = Federation::empty();
    let manual = std::fs::read_to_string(repository().join("docs/guides/certificates.md")).unwrap();
    let lines: Vec<_> = manual.lines().filter_map(|line| line.strip_prefix("fedra pki ")).collect();
    assert!(lines.len() > 8);
    for line in lines {
        federation.pki(line.split('#').next().unwrap().trim()).printed();
    }
}
