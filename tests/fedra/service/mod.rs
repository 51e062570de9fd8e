//! A coordinator daemon with its analysts and sites.

mod approval;
mod client;
mod confinement;
mod dictionary;
mod isolation;
mod lifecycle;
mod limits;
mod load;
mod membership;
mod monitoring;
mod starting;
mod stock_client;
mod submit;
mod turns;

use std::fs::{self, File};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::{Ran, Scratch, fedra};

const TIMEOUT: Duration = Duration::from_secs(120);

const SUM: &str = "print(sum(federated('visits')))";

/// Runs until it is stopped.
const ENDLESS: &str = "print('begun'); i = 0; while (TRUE) { i = i + 1 }";

/// The coordinator `hub`, and the analysts `ada` and `bob`, who work in the folder `work`.
struct Deployment {
    folder: Scratch,
    hub: Process,
    /// The coordinator's `HOST:PORT`.
    address: String,
}

/// Its output goes to files. It is ended on drop.
struct Process {
    child: Child,
    files: Scratch,
}

impl Deployment {
    /// `settings` goes at the top of the coordinator's file, after its address.
    fn new(settings: &str) -> Self {
        Self::in_folder(certified(), settings, &[])
    }

    fn in_folder(folder: Scratch, settings: &str, flags: &[&str]) -> Self {
        let configure = |address: &str| {
            folder.write("hub/coordinator.toml", format!("listen = '{address}'\n{settings}\n{TLS}"));
        };
        configure("127.0.0.1:0");
        let hub = Process::start(command(&folder, "coordinator --config hub/coordinator.toml").args(flags));
        let address = hub.address_after("listening on ");
        configure(&address);
        for analyst in ["ada", "bob"] {
            folder.write(&format!("{analyst}/fedra.toml"), format!("coordinator = '{address}'\n{TLS}"));
        }
        Self { folder, hub, address }
    }

    /// On the same address, after killing the last one if it still runs.
    fn restart(&mut self) {
        self.hub.end();
        self.hub = Process::start(&mut command(&self.folder, "coordinator --config hub/coordinator.toml"));
        self.hub.address_after("listening on ");
    }

    /// A site that has dialled in.
    fn join(&self, name: &str, settings: &str, flags: &[&str]) -> Process {
        let site = site(&self.folder, name, &format!("connect = '{}'\n{settings}", self.address), flags);
        site.await_log("joined 127.");
        site
    }

    fn command(&self, analyst: &str, line: &str) -> Command {
        let mut command = command(&self.folder, line);
        command.current_dir(self.folder.path("work"));
        command.env("FEDRA_CONFIG", self.folder.path(&format!("{analyst}/fedra.toml")));
        command
    }

    fn ada(&self, line: &str) -> Ran {
        Ran::of(&mut self.command("ada", line))
    }

    fn submission(&self, script: &str, flags: &str) -> Command {
        self.folder.write("work/script.dml", script);
        self.command("ada", &format!("submit script.dml {flags}"))
    }

    fn submit(&self, script: &str, flags: &str) -> Ran {
        Ran::of(&mut self.submission(script, flags))
    }

    /// Gives the job's id.
    fn detach(&self, script: &str) -> String {
        self.submit(script, "--detach").printed().trim().into()
    }

    /// A client whose script has printed `begun`, and the job's id.
    fn begin(&self, script: &str, flags: &str) -> (Process, String) {
        let client = Process::start(&mut self.submission(script, flags));
        eventually(|| client.read("out").contains("begun").then_some(()), || client.read("log"));
        let id = client.read("log").split_once("job ").unwrap().1[..16].into();
        (client, id)
    }

    /// A job that has begun, and goes on to `script` when the function is called. That changes its input.
    fn hold(&self, script: &str, flags: &str) -> (Process, impl FnOnce() + use<>) {
        self.folder.write("work/gate.csv", "0\n");
        let script = format!("print('begun'); while (sum(read('gate.csv')) == 0) {{ i = 0 }}\n{script}");
        let (client, id) = self.begin(&script, &format!("--input gate.csv {flags}"));
        let gate = self.folder.path(&format!("hub/state/jobs/{id}/inputs/gate.csv"));
        let open = self.folder.write(&format!("{id}.csv"), "1\n");
        (client, || fs::rename(open, gate).unwrap())
    }

    fn job(&self, id: &str) -> Value {
        json_lines(self.ada(&format!("logs {id} --json")).printed()).pop().unwrap()
    }

    fn await_state(&self, id: &str, state: &str) -> Value {
        eventually(|| Some(self.job(id)).filter(|job| job["state"] == state), || self.job(id).to_string())
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.folder.path(file)).unwrap()
    }
}

const TLS: &str = "[tls]\nauthority = 'authority.pem'\ncertificate = 'certificate.pem'\nkey = 'key.pem'\n";

/// A folder with everyone's certificates, and data for the sites `north` and `south`.
fn certified() -> Scratch {
    let folder = Scratch::new();
    Ran::of(&mut command(&folder, "pki init")).printed();
    for member in ["coordinator hub --host 127.0.0.1", "analyst ada", "analyst bob", "site north", "site south"] {
        Ran::of(&mut command(&folder, &format!("pki issue {member}"))).printed();
    }
    folder.write("north/visits.csv", "age\n1\n2\n3\n4\n5\n");
    folder.write("south/visits.csv", "age\n10\n20\n30\n40\n50\n");
    fs::create_dir(folder.path("work")).unwrap();
    folder
}

/// Its words are split at spaces.
fn command(folder: &Scratch, line: &str) -> Command {
    let mut command = fedra();
    command.current_dir(folder.path("")).args(line.split_whitespace());
    for variable in ["RUST_LOG", "FEDRA_CONFIG", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"] {
        command.env_remove(variable);
    }
    command
}

/// A site that runs any script.
fn site(folder: &Scratch, name: &str, settings: &str, flags: &[&str]) -> Process {
    let allow = if flags.contains(&"--insecure") { "" } else { "allow = ['hub']" };
    let settings = format!("require_approval = false\n{allow}\n{settings}");
    folder.write(&format!("{name}/site.toml"), format!("{settings}\n{TLS}[data_sets.visits]\nfile = 'visits.csv'\n"));
    Process::start(command(folder, &format!("worker --config {name}/site.toml")).args(flags))
}

impl Process {
    fn start(command: &mut Command) -> Self {
        let files = Scratch::new();
        let [out, log] = ["out", "log"].map(|name| File::create(files.path(name)).unwrap());
        Self { child: command.stdout(out).stderr(log).spawn().unwrap(), files }
    }

    /// `out` or `log`.
    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.files.path(file)).unwrap()
    }

    /// The rest of the first whole line that has this phrase.
    #[track_caller]
    fn await_log(&self, phrase: &str) -> String {
        eventually(|| Some(self.read("log").split_once(phrase)?.1.split_once('\n')?.0.into()), || self.read("log"))
    }

    fn address_after(&self, phrase: &str) -> String {
        self.await_log(phrase).split(['"', '/', ' ']).next().unwrap().into()
    }

    fn signal(&self, name: &str) {
        signal(self.child.id(), name);
    }

    #[track_caller]
    fn wait(&mut self) -> Ran {
        let (child, log) = (&mut self.child, self.files.path("log"));
        let status = eventually(|| child.try_wait().unwrap(), || fs::read_to_string(&log).unwrap()).code();
        Ran { status, stdout: self.read("out"), stderr: self.read("log") }
    }

    fn end(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}

fn signal(process: u32, name: &str) {
    assert!(Command::new("sh").arg("-c").arg(format!("kill -{name} {process}")).status().unwrap().success());
}

#[track_caller]
fn eventually<T>(mut look: impl FnMut() -> Option<T>, explain: impl Fn() -> String) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "it never happened:\n{}", explain());
        std::thread::sleep(Duration::from_millis(25));
    }
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"))).collect()
}
