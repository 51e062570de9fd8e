//! Sites that open no port.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;

/// `ann:p@ss`
const AUTHORIZATION: &str = "Basic YW5uOnBAc3M=";

/// Certificates and data for these sites, and the coordinator `hub`.
fn federation(sites: &[&str]) -> Scratch {
    let scratch = Scratch::new();
    let pki = |line: &str| Ran::of(&mut tool(&scratch, &format!("pki {line}"))).printed().len();
    pki("init");
    pki("issue coordinator hub");
    for (site, first) in sites.iter().zip((30..).step_by(10)) {
        pki(&format!("issue site {site}"));
        scratch.write(&format!("{site}/visits.csv"), visits(first));
    }
    scratch
}

fn tls(folder: &str) -> String {
    ["authority", "certificate", "key"].map(|name| format!("tls.{name} = '{folder}{name}.pem'\n")).concat()
}

/// `transport` is the first line of its `site.toml`.
fn worker(scratch: &Scratch, site: &str, transport: &str, environment: &[(&str, &str)]) -> Worker {
    let allow = if transport.contains("allow") { "" } else { "allow = ['hub']" };
    let settings = format!("{transport}\n{allow}\nrequire_approval = false\n{}", tls(""));
    scratch.write(&format!("{site}/site.toml"), settings + "data_sets.visits.file = 'visits.csv'");
    Worker::spawn(tool(scratch, &format!("worker --config {site}/site.toml")).envs(environment.iter().copied()))
}

/// A job that the sites reach through `front`.
fn listening(scratch: &Scratch, front: &Cable, script: &str, flags: &str) -> (Running, String) {
    let job = Running::start(scratch, script, &format!("--listen 127.0.0.1:0 {flags}"));
    let address = job.await_notice("listening on ").split(' ').next().unwrap().to_owned();
    front.lead_to(&address);
    (job, address)
}

fn listens(process: &Child) -> bool {
    let links = fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap().flatten();
    let files: Vec<_> = links.filter_map(|link| fs::read_link(link.path()).ok()).collect();
    fs::read_to_string("/proc/net/tcp").unwrap().lines().any(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        fields[3] == "0A" && files.contains(&format!("socket:[{}]", fields[9]).into())
    })
}

#[test]
fn both_kinds_of_site_mix_and_those_that_dial_come_back_by_themselves() {
    let scratch = federation(&["direct", "listening", "proxied"]);
    let (front, proxy) = (Cable::new(), Cable::proxy(AUTHORIZATION));
    proxy.lead_to(&front.address);
    let connect = format!("connect = '{}'", front.address);
    let [right, wrong] = ["p%40ss", "guess"].map(|password| format!("http://ann:{password}@{}", proxy.address));
    let start_direct = || worker(&scratch, "direct", &connect, &[("HTTPS_PROXY", &wrong), ("NO_PROXY", "127.0.0.1")]);
    let direct = start_direct();
    let proxied = worker(&scratch, "proxied", &connect, &[("HTTPS_PROXY", &right)]);
    let third = worker(&scratch, "listening", "listen = '127.0.0.1:0'", &[]);
    assert!(listens(&third.process) && !listens(&direct.process) && !listens(&proxied.process));
    let sites = format!("[sites.direct]\n[sites.proxied]\n[sites.listening]\naddress = '{}'", third.address);
    scratch.write("federation.toml", tls("hub/") + &sites);

    let simulated = Scratch::new();
    for site in ["direct", "listening", "proxied"] {
        simulated
            .write(&format!("sites/{site}/visits.csv"), fs::read(scratch.path(&format!("{site}/visits.csv"))).unwrap());
        [&scratch.path(site), &simulated.path(&format!("sites/{site}"))]
            .into_iter()
            .for_each(|folder| fs::write(folder.join(".fedra-secret"), format!("{site:32}")).unwrap());
    }
    let expected = simulated.run(&training(30), &["--simulate", "sites"]);
    let expected: Vec<_> = expected.printed().lines().filter(|line| !line.starts_with('#')).collect();

    let (mut job, address) = listening(&scratch, &front, &training(30), "");
    job.read_to_pause();
    front.cut();
    front.lead_to(&address);
    job.read_to_pause();
    drop(direct);
    let _direct = start_direct();
    let ran = job.finish();
    assert_eq!(ran.printed().lines().collect::<Vec<_>>(), expected);
    assert!(ran.stderr.contains("site proxied: it is back") && ran.stderr.contains("direct: its values are rebuilt"));
    let request = format!("CONNECT {} HTTP/1.1\r\n", front.address);
    let requests = proxy.proxy_requests();
    assert!(requests.len() > 2 && requests.iter().all(|it| it.starts_with(&request) && it.contains(AUTHORIZATION)));

    // The next coordinator finds them too.
    front.cut();
    assert_eq!(listening(&scratch, &front, "print(nrow(federated('visits')))", "").0.finish().printed(), "36\n");

    drop(proxied);
    let barred = worker(&scratch, "proxied", &connect, &[("https_proxy", &wrong)]);
    await_log(&barred, "proxy authorization required");
    assert!(!barred.log().contains("guess"));
}

#[test]
fn a_site_joins_only_under_the_name_in_its_certificate() {
    let (scratch, front) = (federation(&["north", "south"]), Cable::new());
    scratch.write("federation.toml", tls("hub/") + "[sites.'St Mary']\ncertified_name = 'north'");
    let connect = format!("connect = '{}'", front.address);
    let script = "print(sum(federated('visits')[, 1]))";
    Running::start(&scratch, script, "").finish().assert_fails(2, &["site St Mary", "--listen", "fedra submit"]);

    let (mut job, _) = listening(&scratch, &front, &format!("{PAUSE}print(pause)\n{script}"), "");
    let south = worker(&scratch, "south", &connect, &[]);
    await_log(&south, "no site \"south\" that dials out");
    let north = worker(&scratch, "north", &connect, &[]);
    await_log(&north, "INFO joined");
    assert_eq!(job.finish().printed(), "426.0\n");

    // A refusal reads the same whoever dialled.
    drop(north);
    front.cut();
    let _north = worker(&scratch, "north", &format!("{connect}\nallow = ['other']"), &[]);
    listening(&scratch, &front, script, "").0.finish().assert_fails(3, &["site St Mary refuses", "`allow`"]);
}

#[test]
fn a_trial_dials_in_plain_text_and_its_loss_ends_the_job() {
    let (scratch, front) = (Scratch::new(), Cable::new());
    scratch.write("data/visits.csv", visits(30));
    scratch.write("federation.toml", "links.grace_seconds = 3\n[sites.north]");
    let line = format!("worker --insecure --data data --connect {}", front.address);
    Ran::of(&mut tool(&scratch, &line)).assert_fails(2, &["--name"]);
    let named = || tool(&scratch, &format!("{line} --name north"));
    Ran::of(named().env("HTTPS_PROXY", format!("socks5://{}", front.address))).assert_fails(2, &["only an http://"]);

    let north = Worker::spawn(&mut named());
    let (mut job, _) = listening(&scratch, &front, &training(10), "--insecure");
    job.read_to_pause();
    drop(north);
    job.finish().assert_fails(4, &["site north", "not regained in 3 s", "it has not dialled in"]);
}

/// A worker in plain text that dials this cable.
fn dialler(scratch: &Scratch, front: &Cable) -> Command {
    scratch.write("data/visits.csv", visits(30));
    tool(scratch, &format!("worker --insecure --data data --name north --connect {}", front.address))
}

#[test]
fn a_proxy_that_cannot_be_parsed_is_an_error_that_quotes_none_of_it() {
    let (scratch, front) = (Scratch::new(), Cable::new());
    let proxy = &front.address;
    let passwords =
        ["@", "/", "#", "?", " ", "\\", "ü", "://"].map(|sign| format!("http://ann:4711{sign}sesame@{proxy}"));
    let others = [
        format!("htp://ann:sesame@{proxy}"),
        format!("https://ann:sesame@{proxy}"),
        format!("http:/ann:sesame@{proxy}"),
        "http://ann:sesame".into(),
        "http://ann:sesame@".into(),
        "http://ann:sesame@127.0.0.1:99999".into(),
        "http://127.0.0.1:4711/sesame".into(),
        " ".into(),
    ];
    let not_utf8 = [b"http://ann:sesame\xff@", proxy.as_bytes()].concat();
    let urls = passwords.into_iter().chain(others).map(String::into_bytes).chain([not_utf8]);
    for (url, variable) in urls.zip(["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"].into_iter().cycle()) {
        let ran = Ran::of(dialler(&scratch, &front).env(variable, OsStr::from_bytes(&url)));
        ran.assert_fails(2, &[variable]);
        assert!(!ran.stderr.contains("sesame") && !ran.stderr.contains("4711"), "{}", ran.stderr);
    }
}

#[test]
fn the_environment_decides_the_route() {
    let (scratch, front, proxy) = (Scratch::new(), Cable::new(), Cable::proxy(AUTHORIZATION));
    scratch.write("federation.toml", "[sites.north]");
    proxy.lead_to(&front.address);
    let url = format!("ann:p%40ss@{}/", proxy.address);
    for (environment, is_proxied) in [
        ([("HTTPS_PROXY", url.as_str()), ("NO_PROXY", "*")], false),
        ([("HTTPS_PROXY", &url), ("no_proxy", "localhost, *")], false),
        ([("ALL_PROXY", "socks5://127.0.0.1"), ("NO_PROXY", "127.0.0.0/8")], false),
        ([("HTTPS_PROXY", &url), ("NO_PROXY", "localhost")], true),
        ([("HTTPS_PROXY", ""), ("https_proxy", &url)], true),
    ] {
        let before = proxy.proxy_requests().len();
        let _north = Worker::spawn(dialler(&scratch, &front).envs(environment));
        let (mut job, _) = listening(&scratch, &front, "print(nrow(federated('visits')))", "--insecure");
        assert_eq!(job.finish().printed(), "12\n");
        assert_eq!(proxy.proxy_requests().len() > before, is_proxied, "{environment:?}");
    }
}
