//! The memory limit that Linux control groups put on this process, as a container or a systemd unit does.

use std::fs;
use std::path::{Path, PathBuf};

/// The least limit of the process's own group and of those above it, in bytes.
pub fn limit() -> Option<u64> {
    let (groups, mounts) = (fs::read("/proc/self/cgroup").ok()?, fs::read("/proc/self/mountinfo").ok()?);
    least_limit(&String::from_utf8_lossy(&groups), &String::from_utf8_lossy(&mounts))
}

/// The [`limit`], given the texts of `/proc/self/cgroup` and `/proc/self/mountinfo`.
fn least_limit(groups: &str, mounts: &str) -> Option<u64> {
    let mut limits = Vec::new();
    for mount in mounts.lines().filter_map(Mount::parse) {
        let Some(group) = own_group(groups, mount.is_version_2) else { continue };
        // A container may have only a part of the hierarchy mounted.
        let Ok(below_root) = Path::new(group).strip_prefix(&mount.root) else { continue };
        for ancestor in below_root.ancestors() {
            limits.extend(limits_in(&mount.point.join(ancestor)));
        }
    }
    limits.into_iter().min()
}

/// The path of the process's group. Each line is `ID:CONTROLLERS:PATH`, and that of version 2 names no controller.
fn own_group(groups: &str, is_version_2: bool) -> Option<&str> {
    groups.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        let is_wanted = if is_version_2 { controllers.is_empty() } else { has_memory(controllers) };
        is_wanted.then_some(path)
    })
}

fn has_memory(list: &str) -> bool {
    list.split(',').any(|word| word == "memory")
}

/// The limits that one group sets. A file that is missing, or says `max`, sets none. `memory.high` counts, since a
/// process that passes it is all but stopped.
fn limits_in(group: &Path) -> Vec<u64> {
    let read = |name| fs::read_to_string(group.join(name)).unwrap_or_default();
    let mut limits = ["memory.max", "memory.high", "memory.limit_in_bytes"].map(read).to_vec();
    // Version 1 also tells of the groups above the mount's root.
    let statistics = read("memory.stat");
    limits.extend(statistics.lines().filter_map(|it| it.strip_prefix("hierarchical_memory_limit ")).map(Into::into));
    limits.iter().filter_map(|text| text.trim().parse().ok()).collect()
}

/// A mounted hierarchy that can limit memory.
struct Mount {
    /// The group that appears at `point`.
    root: PathBuf,
    point: PathBuf,
    is_version_2: bool,
}

impl Mount {
    fn parse(line: &str) -> Option<Self> {
        let (place, filesystem) = line.split_once(" - ")?;
        let is_version_2 = match filesystem.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup2", ..] => true,
            ["cgroup", _, options] if has_memory(options) => false,
            _ => return None,
        };
        let mut paths = place.split(' ').skip(3).map(|path| path.replace(r"\040", " ").replace(r"\134", r"\").into());
        Some(Self { root: paths.next()?, point: paths.next()?, is_version_2 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `mount` is the root and the filesystem of a hierarchy that holds these files.
    fn limit_with(groups: &str, mount: (&str, &str), files: &[(&str, &str)]) -> Option<u64> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join("c group").join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        let ((root, filesystem), top) = (mount, folder.path().display());
        let mounts = format!("1 0 8:1 / / rw - ext4 /dev/a rw\n2 1 0:3 {root} {top}/c\\040group rw - {filesystem}\n");
        least_limit(groups, &mounts)
    }

    #[test]
    fn the_least_limit_of_the_own_group_and_its_ancestors_counts() {
        let (unit, v2) = ("0::/a.slice/b.service\n", ("/", "cgroup2 cgroup2 rw"));
        let (slice, service) = ("a.slice/memory.max", "a.slice/b.service/memory.max");
        assert_eq!(limit_with(unit, v2, &[(slice, "900"), (service, "500"), ("other/memory.max", "1")]), Some(500));
        assert_eq!(limit_with(unit, v2, &[(slice, "300"), (service, "max")]), Some(300));
        assert_eq!(limit_with(unit, v2, &[(slice, "300"), ("a.slice/b.service/memory.high", "200")]), Some(200));
        assert_eq!(limit_with(unit, v2, &[(slice, "max"), (service, "max")]), None);
        assert_eq!(limit_with("0::/\n", v2, &[("memory.max", "700")]), Some(700));
    }

    #[test]
    fn version_1_is_read_on_the_host_and_in_a_container() {
        let (groups, v1) = ("5:cpu:/other\n4:blkio,memory:/docker/x\n0::/\n", "cgroup cgroup rw,blkio,memory");
        let (top, own) = ("memory.limit_in_bytes", "docker/x/memory.limit_in_bytes");
        assert_eq!(limit_with(groups, ("/", v1), &[(top, "9223372036854771712"), (own, "400")]), Some(400));
        assert_eq!(limit_with(groups, ("/docker/x", v1), &[(top, "600")]), Some(600));
        let above = ("memory.stat", "rss 1\nhierarchical_memory_limit 100");
        assert_eq!(limit_with(groups, ("/docker/x", v1), &[(top, "600"), above]), Some(100));
        assert_eq!(limit_with(groups, ("/docker/y", v1), &[(top, "600")]), None);
    }
}
