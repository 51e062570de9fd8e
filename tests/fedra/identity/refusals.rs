//! Each way that a connection can be wrong gives its cause and remedy on both ends.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::ops::Range;

use fedra_identity::{Authority, CertificateSpec, Role, new_key};
use time::macros::datetime;
use time::{Duration, OffsetDateTime};

use super::{Federation, assert_logs, greet, tls};
use crate::support::Worker;

impl Federation {
    /// Gives a member a certificate with dates that `fedra pki` would not.
    fn redate(&self, role: Role, name: &str, valid: Range<OffsetDateTime>) {
        let [certificate, key] = ["authority.pem", "authority-key.pem"].map(|it| self.0.path("authority").join(it));
        let (authority, key) = (Authority::read(&certificate, &key).unwrap(), new_key().unwrap());
        let certificate =
            authority.certify(&CertificateSpec { valid, ..CertificateSpec::new(role, name, 1) }, &key).unwrap();
        self.0.write(&format!("{name}/certificate.pem"), certificate.pem());
        self.0.write(&format!("{name}/key.pem"), key.serialize_pem());
    }

    /// The cause is told from each end's point of view, and the remedy is the same.
    #[track_caller]
    fn assert_refused(&self, coordinator: &str, worker: &Worker, [here, there]: [&str; 2], remedy: &str) {
        self.run(coordinator, &worker.address).assert_fails(4, &["site north", here, remedy]);
        assert_logs(worker, &[there, remedy]);
    }
}

const PAST: Range<OffsetDateTime> = datetime!(2020-01-01 0:00 UTC)..datetime!(2021-02-03 0:00 UTC);

#[test]
fn a_site_refuses_all_but_a_valid_coordinator() {
    let federation = Federation::new();
    for line in [
        "issue site south",
        "issue analyst ada",
        "issue coordinator old",
        "issue coordinator early",
        "issue coordinator gone",
        "revoke gone",
        "init other --authority other",
        "issue coordinator stranger --authority other",
    ] {
        federation.pki(line).printed();
    }
    federation.copy("authority/revoked.pem", "north/revoked.pem");
    federation.copy("authority/revoked.pem", "stranger/revoked.pem");
    federation.copy("authority/authority.pem", "stranger/authority.pem");
    federation.redate(Role::Coordinator, "old", PAST);
    let tomorrow = OffsetDateTime::now_utc() + Duration::days(1);
    federation.redate(Role::Coordinator, "early", tomorrow..tomorrow + Duration::days(90));
    let worker = federation.worker("north");

    let check = |member, causes, remedy| federation.assert_refused(member, &worker, causes, remedy);
    check("south", ["has the role site, and it expects", "has the role site, not coordinator"], "pki issue ROLE");
    check("ada", ["has the role analyst, and it expects", "has the role analyst, not coordinator"], "pki issue ROLE");
    check("old", ["which expired on 2021-02-03", "\"old\", expired on 2021-02-03"], "pki renew");
    check("early", ["which is not valid before", "\"early\", is not valid before"], "clocks");
    check("gone", ["which has been revoked", "\"gone\", has been revoked"], "a new key");
    check("stranger", ["not trusted there", "\"stranger\", is from the authority \"other "], "`authority` under");

    assert!(greet(&federation, None, &worker, "").is_err());
    assert_logs(&worker, &["it showed no certificate", "pki issue"]);
    assert!(!worker.log().contains("job connected"));

    let ran = federation.run("hub", &worker.address);
    assert_eq!((ran.printed(), ran.stderr.contains("warning")), ("15.0\n", false));
    assert_logs(&worker, &["job connected", "\"hub\""]);
}

#[test]
fn a_coordinator_refuses_all_but_the_site_that_it_meant() {
    let federation = Federation::new();
    for line in [
        "issue site south",
        "issue coordinator rival",
        "init other --authority other",
        "issue site north --authority other --out stranger",
    ] {
        federation.pki(line).printed();
    }
    let check = |site, causes, remedy| federation.assert_refused("hub", &federation.worker(site), causes, remedy);
    check("south", ["is for \"south\", not \"north\"", "is not for the name that it expects"], "certified_name");
    check("rival", ["has the role coordinator, not site", "has the role coordinator, and it"], "pki issue ROLE");
    check("stranger", ["is from the authority \"other ", "not trusted there"], "`authority` under");

    federation.pki("revoke north").printed();
    federation.copy("authority/revoked.pem", "hub/revoked.pem");
    check("north", ["\"north\", has been revoked", "which has been revoked"], "a new key");
    federation.redate(Role::Site, "north", PAST);
    check("north", ["\"north\", expired on 2021-02-03", "which expired on 2021-02-03"], "pki renew");
}

#[test]
fn a_site_is_known_by_its_certified_name_or_else_by_its_host() {
    let federation = Federation::new();
    federation.pki("issue site south").printed();
    let [north, south] = ["north", "south"].map(|site| federation.worker(site));
    let file = format!("{}[sites.'St Mary']\naddress = '{}'\ncertified_name = 'south'\n", tls("hub/"), south.address);
    assert_eq!(federation.run_with(&file, &[]).printed(), "15.0\n");

    federation.0.write("bare.toml", tls("hub/"));
    let by_address = |worker: &Worker| {
        let data = format!("addresses=list('{}/visits'), ranges=list(list(0, 0), list(5, 1))", worker.address);
        federation.0.run(&format!("print(sum(federated({data})))"), &["--federation", "bare.toml"])
    };
    assert_eq!(by_address(&north).printed(), "15.0\n");
    by_address(&south).assert_fails(4, &["does not cover the host \"127.0.0.1\"", "[sites.\"south\"]"]);
}

#[test]
fn plain_text_and_tls_recognise_each_other() {
    let federation = Federation::new();
    let (secure, plain) = (federation.worker("north"), Worker::start(&federation.0.path("plain"), &[]));
    federation.assert_refused("hub", &plain, ["it speaks plain text", "it speaks TLS"], "in place of `--insecure`");

    let file = format!("[sites.north]\naddress = '{}'\n", secure.address);
    let ran = federation.run_with(&file, &["--insecure"]);
    ran.assert_fails(4, &["warning: plain text", "it speaks TLS", "in place of `--insecure`"]);
    assert_logs(&secure, &["it speaks plain text", "in place of `--insecure`"]);
    federation.run_with(&file, &[]).assert_fails(2, &["no certificates", "[tls]"]);
}

#[test]
fn another_protocol_version_names_the_end_to_upgrade() {
    let federation = Federation::empty();
    let worker = Worker::start(&federation.0.path(""), &[]);
    // Stands in for a later fedra, by raising the first field of the Hello that passes through.
    let (relay, target) = (TcpListener::bind("127.0.0.1:0").unwrap(), worker.address.clone());
    let file = format!("[sites.north]\naddress = '{}'\n", relay.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut near, mut far) = (relay.accept().unwrap().0, TcpStream::connect(target).unwrap());
        let (mut to_near, mut from_far) = (near.try_clone().unwrap(), far.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from_far, &mut to_near));
        let mut buffer = [0; 1 << 16];
        while let Ok(count @ 1..) = near.read(&mut buffer) {
            if let Some(at) = buffer[..count].windows(3).position(|bytes| bytes == [0x08, 2, 0x12]) {
                buffer[at + 1] = 3;
            }
            drop(far.write_all(&buffer[..count]));
        }
    });
    let phrases = ["protocol version 2 and the coordinator version 3", "upgrade fedra at the site"];
    federation.run_with(&file, &["--insecure"]).assert_fails(4, &phrases);
    assert_logs(&worker, &phrases);
}

#[test]
fn silent_callers_keep_nobody_out_and_are_dropped() {
    let federation = Federation::new();
    let worker = federation.worker("north");
    let mut silent: Vec<_> = (0..20).map(|_| TcpStream::connect(&worker.address).unwrap()).collect();
    assert_eq!(federation.run("hub", &worker.address).printed(), "15.0\n");
    assert_logs(&worker, &["did not finish the handshake"]);
    assert_eq!(silent[0].read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_wrong_federation_file_names_its_fault() {
    let federation = Federation::new();
    federation.pki("init --authority other").printed();
    federation.0.write("hub/cut.pem", &federation.read("hub/certificate.pem")[..200]);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (tls, site) = (tls("hub/"), format!("[sites.north]\naddress = '{}'\n", listener.local_addr().unwrap()));
    for (file, phrase) in [
        (tls.replace("hub/key", "north/key"), "`key` does not belong to the certificate of \"hub\""),
        (tls.replace("hub/key", "hub/absent"), "cannot read the private key in hub/absent.pem"),
        (tls.replace("hub/key", "hub/certificate"), "the file holds none"),
        (tls.replace("hub/certificate", "hub/cut"), "damaged or cut short"),
        (tls.replace("hub/revoked", "other/revoked"), "would have no effect"),
        (tls.replace("revoked =", "revokd ="), "unknown field `revokd`"),
        (site.replace("127.0.0.1:", ""), "is not HOST:PORT"),
        (format!("{site}{}", site.replace("north", "south")), "its rows would count twice"),
    ] {
        federation.run_with(&file, &[]).assert_fails(2, &["federation.toml", phrase]);
    }
}
