//! A `fedra worker` process.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

/// A running daemon, which is killed on drop.
pub struct Worker {
    /// Where it listens, as `HOST:PORT`.
    pub address: String,
    pub process: Child,
    log: Arc<Mutex<String>>,
}

impl Worker {
    pub fn start(data: &Path, flags: &[&str]) -> Self {
        Self::spawn(Self::command(data).args(flags))
    }

    /// Listens on a free port.
    pub fn command(data: &Path) -> Command {
        std::fs::create_dir_all(data).unwrap();
        let mut command = super::fedra();
        command.env_remove("RUST_LOG").args(["worker", "--insecure", "--listen", "127.0.0.1:0", "--data"]).arg(data);
        command
    }

    /// Returns once the worker listens, or dials.
    pub fn spawn(command: &mut Command) -> Self {
        let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let address = lines.find_map(|line| {
            let (_, rest) = line.split_once("listening on ").or(line.split_once("dialling "))?;
            rest.split(' ').next().map(str::to_owned)
        });
        let log = Arc::new(Mutex::new(String::new()));
        let written = log.clone();
        std::thread::spawn(move || lines.for_each(|line| *written.lock().unwrap() += &(line + "\n")));
        Self { process, address: address.expect("the worker ended before it listened"), log }
    }

    /// What it has logged since it began to listen.
    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        drop(self.process.kill());
        drop(self.process.wait());
    }
}
