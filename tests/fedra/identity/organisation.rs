//! An organisation's own files, as OpenSSL makes them.

use super::openssl::has_openssl;
use super::{Federation, assert_logs};

#[test]
fn chains_and_keys_of_every_common_kind_work() {
    if !has_openssl() {
        return;
    }
    let federation = Federation::empty();
    federation.openssl("genrsa -traditional -out site.key 2048");
    federation.openssl("ecparam -name secp384r1 -genkey -out hub.key");
    federation.openssl("genpkey -algorithm ed25519 -out middle.key");
    federation.openssl("req -x509 -newkey rsa:2048 -noenc -keyout root.key -subj /CN=Root -out root.crt");
    federation.certify("middle", "/CN=Middle", "root", "basicConstraints=critical,CA:true");
    federation.certify("site", "/OU=IT/OU=fedra-site/CN=north", "middle", "extendedKeyUsage=serverAuth");
    federation.certify("hub", "/O=Uni", "middle", "extendedKeyUsage=clientAuth\nsubjectAltName=DNS:hub.example");
    let joined = |files: &[&str]| files.iter().map(|file| federation.read(file)).collect::<String>();
    federation.0.write(
        "site.pem",
        format!("\u{feff}{}", joined(&["middle.crt", "site.crt", "site.key"]).replace('\n', "\r\n")),
    );
    federation.0.write(
        "hub.pem",
        joined(&["hub.crt", "middle.crt"]).encode_utf16().fold(vec![0xff, 0xfe], |mut bytes, unit| {
            bytes.extend(unit.to_le_bytes());
            bytes
        }),
    );

    let site = "[tls]\nauthority = '../root.crt'\ncertificate = '../site.pem'\nkey = '../site.pem'\n";
    let run = |key: &str, address: &str| {
        let tls = format!("[tls]\nauthority = 'root.crt'\ncertificate = 'hub.pem'\nkey = '{key}'\n");
        federation.run_with(&format!("{tls}[sites.north]\naddress = '{address}'"), &[])
    };
    let strict = federation.worker_with("strict", site);
    run("hub.key", &strict.address).assert_fails(4, &["states no role", "[tls.roles]"]);
    assert_logs(&strict, &["\"hub.example\", states no role", "[tls.roles]"]);
    let listing = federation.worker_with("listing", &format!("{site}roles = {{ 'hub.example' = 'coordinator' }}"));
    assert_eq!(run("hub.key", &listing.address).printed(), "15.0\n");

    federation.openssl("pkey -in hub.key -aes128 -passout pass:secret -out locked.key");
    run("locked.key", &listing.address).assert_fails(2, &["it has a passphrase", "openssl pkey"]);
    federation.openssl("pkey -in hub.key -outform der -out binary.key");
    run("binary.key", &listing.address).assert_fails(2, &["must be PEM", "-inform der"]);
}

#[test]
fn the_authority_and_not_the_request_decides_what_a_certificate_says() {
    if !has_openssl() {
        return;
    }
    let federation = Federation::new();
    let greedy = "-subj /OU=fedra-coordinator/CN=hub -addext basicConstraints=CA:true -addext subjectAltName=DNS:hub";
    for (name, key) in [("east", "rsa:2048"), ("west", "ec -pkeyopt ec_paramgen_curve:P-384")] {
        federation.openssl(&format!("req -newkey {key} -noenc -keyout {name}.key {greedy} -out {name}.csr"));
        federation.pki(&format!("sign site {name} {name}.csr")).printed();
        let shown = federation.pki(&format!("show {name}/certificate.pem"));
        assert!(shown.printed().starts_with(&format!("name    {name:?}\nrole    site\nhosts   []\n")), "{shown:?}");
        federation.copy(&format!("{name}.key"), &format!("{name}/key.pem"));
        let worker = federation.worker(name);
        let file = format!("{}[sites.{name}]\naddress = '{}'", super::tls("hub/"), worker.address);
        assert_eq!(federation.run_with(&file, &[]).printed(), "15.0\n");
    }
    let checks = "-x509_strict -crl_check -CRLfile east/revoked.pem -CAfile east/authority.pem";
    federation.openssl(&format!("verify {checks} east/certificate.pem"));
}
