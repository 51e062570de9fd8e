//! The child's side: limits its own process, and decodes one file.

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use fedra_common::{Error, ErrorKind, Result, memory};
use rustix::process::{Resource, Rlimit, Signal, getrlimit, set_parent_process_death_signal, setrlimit};

use super::wire::Sender;
use super::{Assignment, Decoder, Limits, status_bytes};

/// Does what the parent assigns. An error in the file goes to the parent, and is not returned.
pub fn serve() -> Result<()> {
    run_assignment().map_err(|cause| {
        Error::new(ErrorKind::Usage, format!("cannot decode a file, which only fedra itself may ask for: {cause}"))
    })
}

fn run_assignment() -> io::Result<()> {
    let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let socket = UnixStream::from(io::stdout().as_fd().try_clone_to_owned()?);
    // This fails for anything but a socket.
    socket.local_addr()?;
    let Assignment { decoder, request, parent, limits } = serde_json::from_reader(BufReader::new(&socket))?;
    let decoder = Decoder::named(&decoder).ok_or_else(|| io::Error::other("there is no such decoder"))?;

    set_parent_process_death_signal(Some(Signal::KILL))?;
    if std::os::unix::process::parent_id() != parent {
        return Err(io::Error::other("the parent has ended"));
    }
    // If the machine runs short, the kernel is to end this process and not its parent.
    drop(fs::write("/proc/self/oom_score_adj", "1000"));
    drop(fs::write("/proc/self/comm", "fedra-decode"));
    limit(limits)?;

    let mut sender = Sender::new(&socket);
    let outcome = (decoder.decode)(&file, &request, &mut sender);
    sender.finish(outcome)
}

fn limit(Limits { memory_bytes, processor_seconds }: Limits) -> io::Result<()> {
    memory::set_budget(memory_bytes as usize);
    // The allocator has mapped much that it has not touched, and that counts towards the limit.
    let data = status_bytes(std::process::id(), "VmData:").unwrap_or(0).saturating_add(memory_bytes);
    let limits = [
        (Resource::Data, data, data),
        // The soft limit has a signal of its own, which tells the parent why the process ended.
        (Resource::Cpu, processor_seconds, processor_seconds + 1),
        // A core file would hold the data.
        (Resource::Core, 0, 0),
    ];
    for (resource, soft, hard) in limits {
        let most = getrlimit(resource).maximum.unwrap_or(u64::MAX);
        setrlimit(resource, Rlimit { current: Some(soft.min(most)), maximum: Some(hard.min(most)) })?;
    }
    Ok(())
}
