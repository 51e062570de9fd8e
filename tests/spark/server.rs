//! The one Spark server that all these tests share.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use crate::support::{is_available, repository};

/// Runs the server `$0` in the folder `$1` until standard input closes, as it does however the tests end.
const SUPERVISOR: &str =
    r#""$0" "$1" "$2" </dev/null >"$1/log" 2>&1 & trap '' INT TERM HUP; read -r _; kill $!; wait; rm -r "$1""#;

pub struct Spark {
    pub folder: PathBuf,
    pub port: u16,
    pub supervisor: Child,
}

impl Spark {
    /// `None` if the test is to be skipped.
    #[track_caller]
    pub fn shared() -> Option<&'static Self> {
        static SHARED: OnceLock<Spark> = OnceLock::new();
        let is_installed = is_available("Java", Command::new("java").arg("-version"))
            && is_available("pyspark", Command::new("python3").args(["-c", "import pyspark"]));
        is_installed.then(|| SHARED.get_or_init(Self::start))
    }

    fn start() -> Self {
        let (folder, port) = (tempfile::tempdir().unwrap().keep(), free_port());
        let mut supervisor = Command::new("sh");
        supervisor.args(["-c", SUPERVISOR]).arg(repository().join("examples/spark/serve")).arg(&folder);
        supervisor.arg(port.to_string()).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let (server, started) = (Self { folder, port, supervisor: supervisor.spawn().unwrap() }, Instant::now());
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert!(started.elapsed().as_secs() < 300, "{:?}", std::fs::read_to_string(server.folder.join("log")));
            std::thread::sleep(Duration::from_millis(200));
        }
        server
    }

    /// A data set's `spark` table for `site.toml`, with one key to a line. Its work folder is `work`.
    pub fn table(&self, data_set: &str, query: &str, key: &str) -> String {
        let (folder, port) = (self.folder.display(), self.port);
        format!(
            "[data_sets.{data_set}.spark]\nhost = 'localhost'\nport = {port}\ntls = false\ntoken_file = '{folder}/token'\n\
             work = 'work'\nquery = '''{query}\n'''\nkey = '{key}'\n"
        )
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
