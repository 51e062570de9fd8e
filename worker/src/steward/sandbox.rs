//! Confines this process for a rehearsal. A script has no means to reach a socket or a file outside its folder, so this
//! is a second defence, against a fault in fedra itself. It needs no privilege, and cannot be undone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use fedra_common::Result;
use landlock::{ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::usage;

/// Room for what the memory budget does not count: stacks, the script's tree, and the allocator's spare pages.
const UNCOUNTED_BYTES: u64 = 2 << 30;

/// The system calls to block. Without them a process can neither make a connection, nor have another one make it.
const FORBIDDEN_CALLS: [i64; 7] = [
    libc::SYS_socket,
    libc::SYS_connect,
    libc::SYS_io_uring_setup,
    libc::SYS_execve,
    libc::SYS_execveat,
    libc::SYS_ptrace,
    libc::SYS_process_vm_writev,
];

/// The system files that stay readable: those that give the number of cores and their cache sizes, and the random
/// devices that a static binary uses.
const SYSTEM_FILES: [&str; 5] =
    ["/proc/self", "/sys/devices/system/cpu", "/sys/fs/cgroup", "/dev/random", "/dev/urandom"];

pub struct ResourceLimits {
    pub seconds: u64,
    /// The memory budget, in bytes.
    pub budget: u64,
    pub file_bytes: u64,
}

type SandboxResult = Result<(), Box<dyn std::error::Error>>;

/// From now on the process can write only within `folders`, and read only those and `readable`. It must have one thread.
pub fn enter(folders: &[&Path], readable: impl Iterator<Item = PathBuf>, limits: ResourceLimits) -> Result<()> {
    let entered = limit_resources(limits).and_then(|()| confine_files(folders, readable)).and_then(|()| forbid_calls());
    entered.map_err(|cause| usage(format!("cannot confine the rehearsal, so it does not run: {cause}")))
}

fn limit_resources(ResourceLimits { seconds, budget, file_bytes }: ResourceLimits) -> SandboxResult {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // If the machine runs short, the kernel is to end this process and not the worker.
    drop(std::fs::write("/proc/self/oom_score_adj", "1000"));
    let cores = std::thread::available_parallelism()?.get() as u64;
    let limits = [
        (Resource::Cpu, (seconds + 1) * cores),
        (Resource::Data, budget.saturating_add(UNCOUNTED_BYTES)),
        (Resource::Fsize, file_bytes),
        // A core file would hold the data.
        (Resource::Core, 0),
    ];
    for (resource, limit) in limits {
        let limit = Some(getrlimit(resource).maximum.map_or(limit, |most| most.min(limit)));
        setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
    }
    Ok(())
}

/// Restricts the files that the process can open, as far as the kernel has Landlock.
fn confine_files(folders: &[&Path], readable: impl Iterator<Item = PathBuf>) -> SandboxResult {
    let (all, read) = (AccessFs::from_all(ABI::V3), AccessFs::from_read(ABI::V3));
    Ruleset::default()
        .handle_access(all)?
        .create()?
        .add_rules(path_beneath_rules(folders, all))?
        .add_rules(path_beneath_rules(readable.chain(SYSTEM_FILES.map(PathBuf::from)), read))?
        .restrict_self()?;
    Ok(())
}

fn forbid_calls() -> SandboxResult {
    let (rules, denial) = (BTreeMap::from(FORBIDDEN_CALLS.map(|call| (call, Vec::new()))), libc::EPERM as u32);
    let machine = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, SeccompAction::Errno(denial), machine)?;
    Ok(seccompiler::apply_filter_all_threads(&BpfProgram::try_from(filter)?)?)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::ErrorKind::PermissionDenied;
    use std::process::Command;

    use landlock::{CompatLevel, Compatible};

    use super::*;

    const FOLDER: &str = "FEDRA_TEST_SANDBOX";

    /// Confinement cannot be undone, so the test runs itself again in a process of its own.
    #[test]
    fn a_confined_process_has_no_socket_no_other_file_and_bounded_memory() {
        let Some(top) = std::env::var_os(FOLDER).map(PathBuf::from) else {
            let top = tempfile::tempdir().unwrap();
            fs::create_dir(top.path().join("own")).unwrap();
            for file in ["data.csv", "key.pem"] {
                fs::write(top.path().join(file), "1").unwrap();
            }
            let mut again = Command::new(std::env::current_exe().unwrap());
            let ran = again.arg("a_confined_process").env(FOLDER, top.path()).output().unwrap();
            assert!(ran.status.success() && top.path().join("own/done").exists(), "{ran:?}");
            return;
        };
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        let has_landlock = strict.handle_access(AccessFs::from_all(ABI::V1)).is_ok();
        let limits = ResourceLimits { seconds: 60, budget: 1 << 20, file_bytes: 1 << 20 };
        enter(&[&top.join("own")], [top.join("data.csv")].into_iter(), limits).unwrap();

        assert_eq!(std::net::UdpSocket::bind("127.0.0.1:0").unwrap_err().kind(), PermissionDenied);
        assert_eq!(std::net::TcpListener::bind("127.0.0.1:0").unwrap_err().kind(), PermissionDenied);
        assert!(Command::new("/bin/true").status().is_err());
        assert!(Vec::<u8>::new().try_reserve(3 << 30).is_err());
        assert_eq!(fs::read(top.join("data.csv")).unwrap(), b"1");
        assert_eq!(fs::read(top.join("key.pem")).is_err(), has_landlock);
        assert_eq!(fs::write(top.join("data.csv"), "2").is_err(), has_landlock);
        fs::write(top.join("own/done"), "").unwrap();
    }
}
