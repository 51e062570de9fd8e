//! What a steward writes, and what becomes of it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;

use crate::server::Spark;
use crate::support::site::Site;
use crate::support::{Guide, Ran, Scratch};
use crate::{in_memory, patients_on, tables};

const SUM: &str = "print(sum(federated('patients', columns=list('age', 'dose'))))";

fn check(folder: &Scratch, settings: &str) -> String {
    Site::configure(folder, settings);
    let ran = Ran::of(Site::command(folder).arg("--check"));
    format!("{:?} {}{}", ran.status, ran.stdout, ran.stderr)
}

#[test]
fn the_guide_prints_what_it_shows() {
    let Some(spark) = Spark::shared() else { return };
    let guide = Guide::open("docs/guides/spark.md");
    let compared = guide.follow(|commands| {
        // The tests share a server, which the guide's own script has started.
        if commands.contains("examples/spark/serve") {
            guide.folder.write("spark/token", fs::read(spark.folder.join("token")).unwrap());
            return String::new();
        }
        let commands = commands.replace("15002", &spark.port.to_string());
        Ran::of(&mut guide.shell(&format!("exec 2>&1\n{commands}"))).printed().into()
    });
    assert_eq!(compared, 2);
}

#[test]
fn the_check_names_each_fault() {
    let Some(spark) = Spark::shared() else { return };
    let folder = tables(1, 100);
    let good = patients_on(spark, &folder, "", "");
    assert!(check(&folder, &good).starts_with("Some(0) patients: on Spark"));
    folder.write("wrong", "hunter2");
    for (old, new, cause) in [
        ("token_file = ", "token_file = 'wrong' #", "refuses its token"),
        ("token_file = ", "token = 'hunter2' #", "a token may not be written in this file"),
        ("token_file = ", "#", "needs `token_file` or `token_env`"),
        ("'localhost'", "'spark.example'", "`tls = false` is only for `localhost`"),
        ("'work'", "'absent'", "cannot use the work folder"),
        ("'work'", "\"it's\"", "may have only ASCII letters"),
        ("key = 'id'", "key = 'number'", "`key` does not fit its query"),
        ("key = 'id'", "key = 'id'\ntable = 'a.b'", "either `table` or `query`"),
        (" AS dose", " AS AGE", "gives two columns one name"),
        ("FROM csv", "FORM csv", "its query failed on Spark"),
    ] {
        let report = check(&folder, &good.replace(old, new));
        assert!(report.starts_with("Some(2)") && report.contains(cause) && !report.contains("hunter2"), "{report}");
    }
    fs::set_permissions(folder.path("work"), fs::Permissions::from_mode(0o755)).unwrap();
    assert!(check(&folder, &good).contains("any user may enter it"));
}

#[test]
fn a_key_that_repeats_is_an_error() {
    let Some(spark) = Spark::shared() else { return };
    let folder = tables(1, 100);
    let settings = patients_on(spark, &folder, "", "").replace("key = 'id'", "key = ['ward', 'sex']");
    Site::start(folder, &settings, |_| ())
        .run(SUM)
        .assert_fails(1, &["`key` does not tell all rows of its query apart"]);
}

#[test]
fn a_table_may_have_nested_columns_that_no_script_opens() {
    let Some(spark) = Spark::shared() else { return };
    let query = "SELECT id, map('a', id) AS tags, array(id) AS list, struct(map(1, 2)) AS inner FROM range(100)";
    let site = Site::start(tables(1, 10), &spark.table("t", query, "id"), |_| ());
    assert_eq!(site.run("print(sum(federated('t', columns=list('id'))))").printed().trim(), "4950.0");
}

#[test]
fn an_interval_is_days_or_an_error() {
    let Some(spark) = Spark::shared() else { return };
    let query = "SELECT id, make_dt_interval(2, 12) AS stay, INTERVAL '6' HOUR AS wait, make_ym_interval(1) AS term FROM range(10)";
    let site = Site::start(tables(1, 10), &spark.table("t", query, "id"), |_| ());
    assert_eq!(site.run("print(sum(federated('t', columns=list('stay', 'wait'))))").printed().trim(), "27.5");
    site.run("print(sum(federated('t', columns=list('term'))))").assert_fails(1, &["intervals of months"]);
}

#[test]
fn a_study_is_rehearsed_on_the_staged_rows() {
    let Some(spark) = Spark::shared() else { return };
    let folder = tables(1, 2_000);
    folder.write("site.toml", patients_on(spark, &folder, "", ""));
    let worker = crate::support::Worker::spawn(Site::command(&folder).args(["--listen", "127.0.0.1:0"]));
    let site = Site { worker, folder };
    let refused = site.run(SUM);
    refused.assert_fails(3, &["fedra approvals approve "]);
    let hash = &refused.stderr.split_once("approvals approve ").unwrap().1[..64];
    let steward =
        |verb| Ran::of(crate::support::fedra().args(["approvals", verb, hash]).current_dir(site.folder.path("")));
    let shown = steward("show");
    assert!(shown.printed().contains("all 2000 rows of patients") && !shown.stdout.contains("error"), "{shown:?}");
    steward("approve").printed();
    assert_eq!(site.run(SUM).printed(), in_memory(1, 2_000, "").run(SUM).printed());
}

/// Starts a proxy that adds TLS in front of a port, as Spark's own guide advises. Gives its port and its certificate.
fn tls_proxy(runtime: &Runtime, target: u16) -> (u16, String) {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = config.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap();
    config.alpn_protocols = vec![b"h2".to_vec()];
    let (acceptor, listener) =
        (TlsAcceptor::from(Arc::new(config)), runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap());
    let port = listener.local_addr().unwrap().port();
    runtime.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let handshake = acceptor.accept(client);
            tokio::spawn(async move {
                let (mut client, mut server) = (handshake.await?, TcpStream::connect(("127.0.0.1", target)).await?);
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    (port, identity.cert.pem())
}

#[test]
fn tls_is_verified_and_a_cluster_that_goes_down_is_exit_4() {
    let Some(spark) = Spark::shared() else { return };
    let (folder, runtime) = (tables(1, 600), Runtime::new().unwrap());
    let (port, certificate) = tls_proxy(&runtime, spark.port);
    folder.write("right.pem", certificate);
    folder.write("wrong.pem", rcgen::generate_simple_self_signed(["localhost".into()]).unwrap().cert.pem());
    let settings =
        patients_on(spark, &folder, "", "").replace(&format!("port = {}", spark.port), &format!("port = {port}"));
    let report = check(&folder, &settings.replace("tls = false", "authority = 'wrong.pem'"));
    assert!(report.starts_with("Some(2)") && report.contains("certificate"), "{report}");

    let site = Site::start(folder, &settings.replace("tls = false", "authority = 'right.pem'"), |_| ());
    assert_eq!(site.run(SUM).printed(), in_memory(1, 600, "").run(SUM).printed());
    drop(runtime);
    site.run(SUM).assert_fails(4, &["site north", "its Spark cluster cannot be reached"]);
}
