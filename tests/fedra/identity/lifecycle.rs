//! Members come, renew and go while a worker runs.

use std::process::Stdio;

use super::{Federation, assert_logs, greet, tls};
use crate::support::Ran;

#[test]
fn a_running_worker_follows_its_files() {
    let federation = Federation::new();
    let worker = federation.worker("north");
    let expiry = || {
        federation.0.write("sites.toml", format!("{}[sites.north]\naddress = '{}'", tls("hub/"), worker.address));
        let ran = Ran::of(&mut federation.command("sites --json --federation sites.toml"));
        let report: serde_json::Value = serde_json::from_str(ran.printed()).unwrap();
        report["sites"][0]["certificate"]["expires"].as_str().unwrap().to_owned()
    };
    let (first, key) = (expiry(), federation.read("north/key.pem"));
    federation.pki("renew north --days 800").printed();
    let second = expiry();
    assert!(second > first && federation.read("north/key.pem") == key);

    // Between the new key and its certificate, the old pair serves.
    federation.pki("request north --out next").printed();
    federation.pki("renew north --days 1200 --request next/request.pem --out next").printed();
    federation.copy("next/key.pem", "north/key.pem");
    assert_eq!(expiry(), second);
    assert_logs(&worker, &["stay in force", "does not belong"]);
    federation.copy("next/certificate.pem", "north/certificate.pem");
    assert!(expiry() > second);

    federation.pki("issue coordinator late --days 3").printed();
    let ran = federation.run("late", &worker.address);
    assert!(ran.printed() == "15.0\n" && ran.stderr.contains("warning: the certificate of \"late\" expires on"));
    federation.pki("revoke late").printed();
    federation.copy("authority/revoked.pem", "north/revoked.pem");
    federation.run("late", &worker.address).assert_fails(4, &["has been revoked"]);
    federation.copy("hub/revoked.pem", "north/revoked.pem");
    federation.run("late", &worker.address).assert_fails(4, &["has been revoked"]);
    assert_logs(&worker, &["older than the list in force"]);
    federation.0.write("north/revoked.pem", "");
    federation.run("late", &worker.address).assert_fails(4, &["has been revoked"]);
    assert_eq!(federation.run("hub", &worker.address).printed(), "15.0\n");
}

#[test]
fn revocation_ends_a_running_job_from_either_end() {
    for (revoked, learns, phrase) in [("hub", "north", "the connection was lost"), ("north", "hub", "has been revoked")]
    {
        let federation = Federation::new();
        let worker = federation.worker("north");
        let sites = format!("[links]\ngrace_seconds = 5\n[sites.north]\naddress = '{}'", worker.address);
        federation.0.write("sites.toml", tls("hub/") + &sites);
        let script = "X = federated('visits'); i = 1; end = time() + 100e9
                      while (sum(X * i) > 0 & time() < end) i = i + 1";
        let mut job = federation.0.command(script);
        let job = job.args(["--federation", "sites.toml"]).stderr(Stdio::piped()).spawn().unwrap();
        assert_logs(&worker, &["job connected"]);
        federation.pki(&format!("revoke {revoked}")).printed();
        federation.copy("authority/revoked.pem", &format!("{learns}/revoked.pem"));

        let output = job.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        Ran { status: output.status.code(), stdout: String::new(), stderr }.assert_fails(4, &["site north", phrase]);
        if learns == "north" {
            assert_logs(&worker, &["cut off coordinator \"hub\"", "has been revoked"]);
        }
    }
}

#[test]
fn only_its_own_coordinator_resumes_a_session() {
    let federation = Federation::new();
    federation.pki("issue coordinator rival").printed();
    federation.pki("renew hub --out renewed").printed();
    federation.copy("hub/key.pem", "renewed/key.pem");
    let worker = federation.worker("north");
    let (welcome, _stream) = greet(&federation, Some("hub"), &worker, "").unwrap();
    let session = welcome.session;
    let refusal = greet(&federation, Some("rival"), &worker, &session).err().unwrap();
    assert_eq!(refusal.downcast_ref::<tonic::Status>().unwrap().code(), tonic::Code::NotFound);
    assert_eq!(greet(&federation, Some("renewed"), &worker, &session).unwrap().0.session, session);
}
