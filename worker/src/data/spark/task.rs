//! What an executor runs. Spark gives it the numbers of some chunks on standard input, and takes the name of its report
//! from standard output. Spark passes on that name only if the task succeeds, so an attempt that is lost counts for
//! nothing, whatever it has written.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytesize::ByteSize;
use fedra_common::data::streamed::{Spill, SpoolFile, Storage};
use fedra_common::exec::pipeline::{Assignment, run_assignment};
use fedra_common::{Error, Result, ensure};

use super::messages::{PASS_FILE, PackedOutcome, PackedPass, PackedWatcher, Report};
use super::parcel::{self, Packer, Unpacker};
use super::work::{Folder, random_name};
use crate::data::spool::Quota;
use crate::release::flags::Persons;
use crate::release::guard::RowProvenance;

/// The hidden subcommand in which the binary must call [`run_task`].
pub const TASK_COMMAND: &str = "spark-task";

const CHECK_CANCELLED_EVERY: Duration = Duration::from_millis(100);

/// The folder of the pass, in which a task writes.
struct PassFolder(Arc<Folder>, Arc<Quota>);

impl Storage for PassFolder {
    fn create(&self) -> Result<Arc<dyn SpoolFile>> {
        self.0.create(&self.1)
    }

    fn room(&self) -> usize {
        self.1.room() as usize
    }

    fn takes_all(&self) -> bool {
        true
    }
}

/// Runs the chunks that standard input names, of the pass in this folder. Its error reaches Spark's logs, so it has no
/// private part.
pub fn run_task(folder: &Path) -> Result<()> {
    let broken = |cause: io::Error| Error::invalid(format!("the task has lost its executor: {cause}"));
    let numbers = io::read_to_string(io::stdin()).map_err(broken)?;
    let indices = numbers.split_whitespace().map(str::parse).collect::<Result<Vec<usize>, _>>();
    let indices = indices.map_err(|_| Error::invalid("a task takes the numbers of chunks"))?;
    if indices.is_empty() {
        return Ok(());
    }
    // Spark counts a task as one core.
    drop(rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global());
    let name = random_name();
    let done = report(folder, &indices).and_then(|report| parcel::write(&folder.join(&name), &report));
    done.map_err(|error| Error { private: None, ..error })?;
    writeln!(io::stdout(), "{name}").map_err(broken)
}

fn report(path: &Path, indices: &[usize]) -> Result<Report> {
    let PackedPass { values, steps, rows, chunks, kept, watchers, quota: limit, room } =
        parcel::read(&path.join(PASS_FILE))?;
    let (folder, quota) = (Folder::borrowed(path.into()), Quota::new(path, Some(ByteSize(limit))));
    // Each task may fill the share of the room that it has of the chunks.
    let taken_by_others = quota.charge();
    taken_by_others.add(limit.saturating_sub(room / chunks.max(1) as u64 * indices.len() as u64))?;
    let spill = Spill { storage: Arc::new(PassFolder(folder.clone(), quota.clone())), cancelled: watch(path) };
    let open = |path: &Path| Ok(folder.file(path.into(), quota.charge()) as _);
    let mut unpacker = Unpacker::new(&open, &spill);
    values.into_iter().try_for_each(|value| unpacker.value(value))?;

    let steps = unpacker.chain(steps)?;
    let (mut copies, mut tallying) = (Vec::new(), Vec::new());
    for PackedWatcher { step, of_result, spec, persons } in watchers {
        ensure!(
            step < steps.steps().len() && persons.is_none_or(|at| at < unpacker.values.len()),
            "a watcher is astray"
        );
        let persons = || match persons {
            Some(at) => Persons::Listed(unpacker.values[at].clone()),
            None => Persons::Traced(RowProvenance::rows(true)),
        };
        let (watcher, tally) = spec.build(&steps.steps()[step].op, persons)?;
        copies.push((step, of_result, watcher));
        tallying.push(tally);
    }
    // A report is written even if the quota is spent, since it may say just that.
    let (packer, mut outcomes) = (Packer::new(folder.create(&Quota::new(path, Some(ByteSize(u64::MAX))))?), Vec::new());
    let assignment = Assignment { steps, rows, chunks, spill: spill.clone(), kept, watchers: copies };
    run_assignment(&assignment, indices, |outcome| PackedOutcome::new(outcome, &packer).map(|it| outcomes.push(it)))?;
    let tallies = tallying.iter().map(|watcher| watcher.tally()?.iter().map(|it| packer.matrix(it)).collect());
    Ok(Report { chunks: outcomes, tallies: tallies.collect::<Result<_>>()? })
}

/// A flag that is set once the pass's parcel is gone. Spark does not stop the programs of the tasks that it cancels.
fn watch(folder: &Path) -> Arc<AtomicBool> {
    let (cancelled, parcel) = (Arc::new(AtomicBool::new(false)), folder.join(PASS_FILE));
    let flag = cancelled.clone();
    std::thread::spawn(move || {
        // Opening, unlike a look at its attributes, is never answered from the cache of a network file system.
        while std::fs::File::open(&parcel).is_ok() {
            std::thread::sleep(CHECK_CANCELLED_EVERY);
        }
        flag.store(true, Ordering::Relaxed);
    });
    cancelled
}
