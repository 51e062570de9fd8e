//! Runs one job's passes on Spark, each as one Spark job with no shuffle.

use std::collections::VecDeque;
use std::fs;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use arrow_array::cast::AsArray;
use fedra_common::data::streamed::{Collector, Spill};
use fedra_common::data::{BLOCK_ROWS, Stored, spans};
use fedra_common::exec::pipeline::{Assignment, ChunkOutcome, Cluster, Watcher};
use fedra_common::exec::streamed::Chain;
use fedra_common::{Error, ErrorKind, Result, Shape, check_cancelled, ensure};

use super::messages::{PASS_FILE, PackedPass, PackedWatcher, Report};
use super::parcel::{self, Packer, Unpacker};
use super::work::{Folder, is_random_name};
use super::{SparkCluster, TASK_COMMAND};
use crate::data::spool::unreadable;
use crate::release::delegated::Delegated;
use crate::release::flags::Persons;
use crate::release::guard::RowProvenance;

/// How many lists of persons a job keeps.
const MAX_PERSON_LISTS: usize = 8;

#[derive(Default)]
pub struct JobOnSpark {
    /// The latest [lists of persons](Persons::Listed), each with the rows that it is for.
    person_lists: Mutex<VecDeque<(RowProvenance, Stored)>>,
}

impl Cluster for JobOnSpark {
    fn can_run(&self, steps: &Chain, spill: &Spill) -> bool {
        SparkCluster::of(spill).is_some_and(|cluster| parcel::are_portable(steps.inputs(), &cluster.settings.work))
    }

    fn can_watch(&self, watcher: &Arc<dyn Watcher>) -> bool {
        Delegated::of(watcher).is_some()
    }

    fn run(&self, assignment: &Assignment, cancelled: &AtomicBool) -> Result<Vec<ChunkOutcome>> {
        let cluster = SparkCluster::of(&assignment.spill).expect("it can run the pass");
        let watchers = assignment.watchers.iter().map(|(.., it)| Delegated::of(it).expect("it can do their work"));
        let (watchers, folder) = (Vec::from_iter(watchers), cluster.new_folder()?);
        let mut packer = Packer::new(folder.create(&cluster.quota)?);
        let (pass, _lists) = self.pack(assignment, &watchers, &mut packer, cluster)?;
        parcel::write(&folder.path.join(PASS_FILE), &pass)?;

        let reports = cluster.run_tasks(&folder.path, assignment.chunks, cancelled)?;
        let outcomes = read_reports(&reports, &folder, cluster, assignment, &watchers);
        // Whatever is wrong with a report, it is not the script's fault.
        outcomes.map_err(|error| match error.kind {
            ErrorKind::Invalid => {
                Error::new(ErrorKind::Unavailable, "a task on its Spark cluster gave a malformed report")
                    .with_private(error.to_string())
            }
            _ => error,
        })
    }
}

impl JobOnSpark {
    /// The pass's parcel, and the lists of persons that it names, which must outlast it.
    fn pack(
        &self,
        assignment: &Assignment,
        watchers: &[Delegated],
        packer: &mut Packer,
        cluster: &SparkCluster,
    ) -> Result<(PackedPass, Vec<Stored>)> {
        let (steps, mut packed, mut lists) = (packer.chain(&assignment.steps)?, Vec::new(), Vec::new());
        for ((step, of_result, watcher), delegated) in assignment.watchers.iter().zip(watchers) {
            let list =
                delegated.persons.map(|persons| self.list_of(persons, assignment, cluster)).transpose()?.flatten();
            let persons = list.as_ref().map(|list| packer.value(list)).transpose()?;
            let spec = Delegated::of(watcher).expect("it can do their work").spec;
            packed.push(PackedWatcher { step: *step, of_result: *of_result, spec, persons });
            lists.extend(list);
        }
        let (values, quota, room) = (std::mem::take(&mut packer.values), cluster.quota.limit(), cluster.quota.room());
        let &Assignment { rows, chunks, ref kept, .. } = assignment;
        Ok((PackedPass { values, steps, rows, chunks, kept: kept.clone(), watchers: packed, quota, room }, lists))
    }

    /// A column with the person at each position of a pass, unless each is a person of its own.
    fn list_of(&self, persons: &Persons, assignment: &Assignment, cluster: &SparkCluster) -> Result<Option<Stored>> {
        let Persons::Traced(provenance) = persons else { unreachable!("only a task's persons are listed") };
        if provenance.is_plain() {
            return Ok(None);
        }
        let mut lists = self.person_lists.lock().expect("never poisoned");
        let fits = |list: &Stored| {
            list.shape().rows == assignment.rows
                && parcel::are_portable(std::slice::from_ref(list), &cluster.settings.work)
        };
        if let Some((_, list)) = lists.iter().find(|(known, list)| known == provenance && fits(list)) {
            return Ok(Some(list.clone()));
        }
        let mut list = Collector::new(Shape::new(assignment.rows, 1), Some(&assignment.spill))?;
        for rows in spans(0..assignment.rows, BLOCK_ROWS) {
            check_cancelled(&assignment.spill.cancelled)?;
            for (out, person) in list.next_rows(rows.len())?.iter_mut().zip(persons.at(rows)?) {
                *out = person.map_or(f64::NAN, |person| person as f64);
            }
        }
        lists.truncate(MAX_PERSON_LISTS - 1);
        lists.push_front((provenance.clone(), list.finish()?));
        Ok(Some(lists[0].1.clone()))
    }
}

impl SparkCluster {
    /// Has Spark run all chunks of the pass in this folder, and gives the names of the tasks' reports.
    fn run_tasks(&self, folder: &Path, chunks: usize, cancelled: &AtomicBool) -> Result<Vec<String>> {
        let program = self.settings.program.clone().map_or_else(|| self.workspace.program(), Ok)?;
        let tasks =
            self.settings.tasks.map_or_else(String::new, |most| format!(", 1, {}", chunks.min(most.get() as usize)));
        let (program, folder) = (program.display(), folder.display());
        let sql = format!(
            "SELECT TRANSFORM(id) USING '{program} {TASK_COMMAND} {folder}' AS (report) FROM range(0, {chunks}{tasks})"
        );
        let failure = Error::new(ErrorKind::Unavailable, "its Spark cluster could not run a pass")
            .with_help("its steward can see the cause in the site's log");
        let rows = self.client.run(&sql, failure.clone(), cancelled)?;
        let columns = rows.batches.iter().map(|batch| batch.columns().first()?.as_string_opt::<i32>());
        let columns = columns.collect::<Option<Vec<_>>>().ok_or(failure)?;
        Ok(columns.into_iter().flatten().flatten().map(String::from).collect())
    }
}

/// Reads the reports of a pass, and removes all files of its folder that they do not name.
fn read_reports(
    names: &[String],
    folder: &Arc<Folder>,
    cluster: &SparkCluster,
    assignment: &Assignment,
    watchers: &[Delegated],
) -> Result<Vec<ChunkOutcome>> {
    let adopt = |path: &Path| {
        let name = path.strip_prefix(&folder.path).ok().and_then(Path::to_str);
        ensure!(name.is_some_and(is_random_name), "a report names a file outside its folder");
        let charge = cluster.quota.charge();
        charge.add(fs::metadata(path).map_err(unreadable)?.len())?;
        Ok(folder.file(path.into(), charge) as _)
    };
    let (mut unpacker, mut outcomes) = (Unpacker::new(&adopt, &assignment.spill), Vec::new());
    for name in names {
        ensure!(is_random_name(name), "a task printed something other than the name of its report");
        let Report { chunks, tallies } = parcel::read(&folder.path.join(name))?;
        ensure!(tallies.len() == watchers.len(), "a report lacks a watcher's tally");
        for chunk in chunks {
            outcomes.push(chunk.unpack(&mut unpacker)?);
        }
        for (tally, delegated) in tallies.into_iter().zip(watchers) {
            let tally = tally.into_iter().map(|matrix| unpacker.matrix(matrix)).collect::<Result<Vec<_>>>()?;
            delegated.watcher.absorb(&tally)?;
        }
    }
    for entry in fs::read_dir(&folder.path).map_err(unreadable)?.flatten() {
        if !unpacker.files.contains_key(&entry.path()) {
            drop(fs::remove_file(entry.path()));
        }
    }
    Ok(outcomes)
}
