//! Certificates and files in forms that cannot be used are refused with the cause.

use super::openssl::{AUTHORITY, MEMBER};
use super::{Federation, assert_logs};

const COORDINATOR: &str = "/OU=fedra-coordinator/CN=hub";

#[test]
fn a_member_is_told_what_is_wrong_with_its_own_certificate() {
    let Some(federation) = Federation::organisation() else { return };
    let usual = "ec -pkeyopt ec_paramgen_curve:P-256";
    for (key, issuer, extensions, cause) in [
        (usual, "root -sha1", MEMBER, "is signed with SHA-1"),
        (usual, "root", "certificatePolicies=critical,1.2.3", "critical extension that is not supported (2.5.29.32)"),
        ("rsa -pkeyopt rsa_keygen_bits:1024", "root", MEMBER, "an RSA key of 1024 bits"),
        ("ec -pkeyopt ec_paramgen_curve:secp256k1", "root", MEMBER, "not on the named curve"),
        ("ed448", "root", MEMBER, "an Ed448 key"),
    ] {
        federation.openssl(&format!("genpkey -out odd.key -algorithm {key}"));
        federation.certify("odd", "/OU=fedra-site/CN=north", issuer, extensions);
        federation.check(&federation.table("odd", "root.crt", "")).assert_fails(2, &["\"north\"", cause]);
    }

    // Not every OpenSSL still makes version 1, so a later version's number is lowered.
    federation.openssl("x509 -in north.crt -outform der -out north.der");
    let mut der = std::fs::read(federation.0.path("north.der")).unwrap();
    let version = der.windows(5).position(|bytes| bytes == [0xa0, 3, 2, 1, 2]).unwrap();
    der[version + 4] = 0;
    federation.0.write("north.crt", der);
    federation.check(&federation.table("north", "root.crt", "")).assert_fails(2, &["X.509 version 1"]);
}

#[test]
fn a_site_logs_what_is_wrong_with_a_chain() {
    let Some(federation) = Federation::organisation() else { return };
    let site = federation.worker_with("site", &federation.table("north", "root.crt", ""));
    let constrained = format!("{AUTHORITY}\nnameConstraints=permitted;DNS:uni.example");
    for (issuer, of_issuer, of_member, cause) in [
        ("root -sha1", AUTHORITY, MEMBER, "\"Middle\", whose certificate is signed with SHA-1"),
        ("root", MEMBER, MEMBER, "lacks CA:true"),
        ("root", &constrained, "subjectAltName=DNS:hub.example", "name constraints rule out"),
        ("root", AUTHORITY, "extendedKeyUsage=serverAuth", "lacks clientAuth"),
        ("root", AUTHORITY, AUTHORITY, "is an authority's, not a member's"),
    ] {
        federation.admit("middle", "/CN=Middle", issuer, of_issuer);
        federation.admit("odd", COORDINATOR, "middle", of_member);
        federation.join(&["odd.crt", "middle.crt"], "odd.crt");
        let ran = federation.run_at(&site, &federation.table("odd", "root.crt", ""));
        ran.assert_fails(4, &["it refused this end's certificate"]);
        assert_logs(&site, &[cause]);
    }
}

#[test]
fn a_file_of_another_format_is_named_with_the_command_that_converts_it() {
    let Some(federation) = Federation::organisation() else { return };
    let bundle = "crl2pkcs7 -nocrl -certfile north.crt";
    federation.copy("north.key", "odd.key");
    for (command, phrases) in [
        ("pkcs12 -export -in north.crt -inkey north.key -passout pass:x", ["PKCS#12", "openssl pkcs12"]),
        (bundle, ["PKCS#7", "openssl pkcs7"]),
        (&format!("{bundle} -outform der"), ["PKCS#7", "-inform der"]),
        ("x509 -in north.crt -trustout", ["trust settings", "openssl x509"]),
        ("req -in north.csr", ["a signing request", "the authority makes"]),
    ] {
        federation.openssl(&format!("{command} -out odd.crt"));
        federation.check(&federation.table("odd", "root.crt", "")).assert_fails(2, &phrases);
    }

    federation.openssl("x509 -in north.crt -outform der -out odd.crt");
    federation.check(&federation.table("odd", "root.crt", "")).printed();
    federation.openssl("ec -in north.key -aes128 -passout pass:secret -out odd.key");
    federation.check(&federation.table("odd", "root.crt", "")).assert_fails(2, &["it has a passphrase"]);
}
