//! The federation of docker-compose.yml, under a name of its own.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use crate::prerequisite::is_available;
use crate::ran::Ran;

pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

/// A Compose project. Its containers, volumes and image are removed on drop.
pub struct Stack {
    /// The name of the Compose project and of the image.
    name: String,
    /// The command that runs Compose, which is Docker's plug-in or a program of its own.
    compose: &'static [&'static str],
}

impl Stack {
    /// Starts nothing yet. `None` if the test is to be skipped, since containers cannot run here.
    pub fn new() -> Option<Self> {
        let has_plug_in =
            Command::new("docker").args(["compose", "version"]).output().is_ok_and(|it| it.status.success());
        let compose: &[&str] = if has_plug_in { &["docker", "compose"] } else { &["docker-compose"] };
        if !is_available("a running Docker engine", Command::new("docker").arg("info"))
            || !is_available("Docker Compose", Command::new(compose[0]).args(&compose[1..]).arg("version"))
        {
            return None;
        }
        Some(Self { name: format!("fedra-test-{:08x}", rand::random::<u32>()), compose })
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(REPOSITORY).stdin(Stdio::null());
        command.env("COMPOSE_PROJECT_NAME", &self.name).env("FEDRA_IMAGE", &self.name);
        command
    }

    /// The documented command, on the build that the tests use.
    pub fn demo(&self) -> Ran {
        let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
        Ran::of(self.command(&format!("{REPOSITORY}/deploy/demo")).arg(profile))
    }

    /// Lines are split at spaces, here and below.
    pub fn compose(&self, line: &str) -> Command {
        let mut command = self.command(self.compose[0]);
        command.args(&self.compose[1..]).args(line.split_whitespace());
        command
    }

    pub fn try_docker(&self, line: &str) -> Ran {
        Ran::of(self.command("docker").args(line.split_whitespace()))
    }

    #[track_caller]
    pub fn docker(&self, line: &str) -> String {
        self.try_docker(line).printed().trim().into()
    }

    pub fn container(&self, service: &str) -> String {
        let label = "--filter label=com.docker.compose";
        self.docker(&format!("ps --all --quiet {label}.project={} {label}.service={service}", self.name))
    }

    pub fn inspect(&self, service: &str) -> serde_json::Value {
        let all: serde_json::Value =
            serde_json::from_str(&self.docker(&format!("inspect {}", self.container(service)))).unwrap();
        all[0].clone()
    }

    pub fn network(&self, name: &str) -> String {
        format!("{}_{name}", self.name)
    }

    pub fn await_health(&self, service: &str) {
        let (check, begun) = (format!("exec {} fedra health health.sock", self.container(service)), Instant::now());
        while self.try_docker(&check).status != Some(0) {
            assert!(begun.elapsed() < Duration::from_secs(120), "{service} does not become healthy");
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// `fedra` as the analyst, with this folder's scripts in `/tests`.
    pub fn analyst(&self, line: &str) -> Command {
        let mut command = self.compose("run --rm -T --no-deps --volume");
        command.arg(format!("{REPOSITORY}/tests/containers:/tests:ro")).arg("analyst").args(line.split_whitespace());
        command
    }

    /// Returns once the job has printed ten steps.
    pub fn begin_training(&self) -> Training {
        let mut command = self.analyst("submit /tests/training.dml");
        let mut client = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut training =
            Training { stdout: BufReader::new(client.stdout.take().unwrap()), printed: String::new(), client };
        for _ in 0..10 {
            assert!(training.stdout.read_line(&mut training.printed).unwrap() > 0, "{:?}", training.finish());
        }
        training
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", Ran::of(&mut self.compose("logs --no-color --tail 30")).stdout);
        }
        drop(self.compose("--profile analyst down --volumes --remove-orphans --timeout 0").output());
        self.try_docker(&format!("rmi {}", self.name));
    }
}

pub struct Training {
    client: Child,
    stdout: BufReader<ChildStdout>,
    printed: String,
}

impl Training {
    pub fn finish(mut self) -> Ran {
        self.stdout.read_to_string(&mut self.printed).unwrap();
        let output = self.client.wait_with_output().unwrap();
        Ran { status: output.status.code(), stdout: self.printed, stderr: String::from_utf8(output.stderr).unwrap() }
    }
}
