//! A real PostgreSQL server on loopback.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::{Ran, is_available};

/// The server does not run as root.
const NOBODY: u32 = 65534;

/// Runs the server `$0` in the folder `$1` until standard input closes, as it does however the tests end.
const SUPERVISOR: &str =
    r#"trap '' INT TERM HUP; "$0" -D "$1/data" 2>"$1/log" & read -r _; kill -QUIT $!; wait; rm -r "$1""#;

/// The role `reader` logs in over TCP with [`Self::PASSWORD`], and over the socket with none. It may also write.
pub struct Postgres {
    pub folder: PathBuf,
    pub port: u16,
    supervisor: Child,
}

impl Postgres {
    pub const PASSWORD: &str = "quiet Heron-41";

    /// The server that the tests share. Its certificate is for `localhost`. `None` if the test is to be skipped.
    #[track_caller]
    pub fn shared() -> Option<&'static Self> {
        static SHARED: OnceLock<Postgres> = OnceLock::new();
        is_installed().then(|| SHARED.get_or_init(|| Self::start(true)))
    }

    /// A server for one test, which stops when it is dropped.
    #[track_caller]
    pub fn without_tls() -> Option<Self> {
        is_installed().then(|| Self::start(false))
    }

    fn start(has_tls: bool) -> Self {
        let folder = tempfile::tempdir().unwrap().keep();
        let owner = Some(folder.metadata().unwrap().uid()).filter(|&user| user == 0).map(|_| NOBODY);
        let write = |name: &str, text: &str| {
            fs::write(folder.join(name), text).unwrap();
            fs::set_permissions(folder.join(name), fs::Permissions::from_mode(0o600)).unwrap();
            chown(folder.join(name), owner, owner).unwrap();
        };
        let as_owner = |program: &Path| {
            let mut command = Command::new(program);
            owner.map(|owner| command.uid(owner).gid(owner));
            command.current_dir(&folder);
            command
        };
        chown(&folder, owner, owner).unwrap();
        let flags = ["--no-sync", "--no-locale", "--encoding=UTF8", "--username=postgres", "data"];
        Ran::of(as_owner(&program("initdb")).args(flags)).printed();

        let (authority, key) = (new_authority(), KeyPair::generate().unwrap());
        let certificate =
            CertificateParams::new(["localhost".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
        write("authority.pem", &authority.pem());
        write("other-authority.pem", &new_authority().pem());
        write("data/server.crt", &certificate.pem());
        write("data/server.key", &key.serialize_pem());
        write("password", &format!("{}\n", Self::PASSWORD));
        write("data/pg_hba.conf", "local all all trust\nhost all reader 127.0.0.1/32 scram-sha-256\n");
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let settings = format!(
            "listen_addresses = '127.0.0.1'\nport = {port}\nunix_socket_directories = '{}'\nssl = {has_tls}\n\
             fsync = off\nshared_buffers = 16MB\ntimezone = 'Asia/Tokyo'\ndatestyle = 'SQL, DMY'\n",
            folder.display()
        );
        write("data/postgresql.conf", &settings);

        let mut supervisor = as_owner(Path::new("sh"));
        supervisor.args(["-c", SUPERVISOR]).arg(program("postgres")).arg(&folder);
        let supervisor = supervisor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let (server, started) = (Self { folder, port, supervisor }, Instant::now());
        let create_role = format!("CREATE ROLE reader LOGIN SUPERUSER PASSWORD '{}'", Self::PASSWORD);
        while server.psql(&create_role).status != Some(0) {
            assert!(started.elapsed().as_secs() < 120, "{:?}", fs::read_to_string(server.folder.join("log")));
            std::thread::sleep(Duration::from_millis(50));
        }
        server
    }

    /// Runs statements, and gives what they print.
    #[track_caller]
    pub fn run(&self, sql: &str) -> String {
        self.psql(sql).printed().trim().into()
    }

    fn psql(&self, sql: &str) -> Ran {
        let mut psql = Command::new(program("psql"));
        psql.env_clear().args(["-XqAt", "-U", "postgres", "-p", &self.port.to_string(), "-c", sql, "-h"]);
        Ran::of(psql.arg(&self.folder))
    }

    /// A data set's `postgres` table for `site.toml`, with one key to a line. It logs in over verified TLS.
    pub fn table(&self, data_set: &str, query: &str, key: &str) -> String {
        let (folder, port) = (self.folder.display(), self.port);
        format!(
            "[data_sets.{data_set}.postgres]\nhost = 'localhost'\nport = {port}\ndatabase = 'postgres'\nuser = 'reader'\n\
             password_file = '{folder}/password'\nauthority = '{folder}/authority.pem'\nquery = '''{query}\n'''\nkey = {key}\n"
        )
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Waiting closes the supervisor's standard input first.
        drop(self.supervisor.wait());
    }
}

fn new_authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut parameters = CertificateParams::default();
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.distinguished_name.push(DnType::CommonName, "test authority");
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

#[track_caller]
fn is_installed() -> bool {
    is_available("a PostgreSQL server's programs", Command::new(program("initdb")).arg("--version"))
}

/// One of the server's programs. Debian keeps them off the `PATH`, in a folder for each version.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten().map(|it| it.path().join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folder = versions.chain(std::env::split_paths(&path)).find(|folder| folder.join("initdb").exists());
    folder.unwrap_or_default().join(name)
}
