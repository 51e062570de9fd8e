//! The process of a rehearsal, in which a coordinator runs a study against the site's own worker. Neither of their
//! crates knows the other, so they meet here.

use std::io::{self, Write};

use fedra_common::{Error, Result};
use fedra_coordinator::folder::Folder;
use fedra_coordinator::{Job, Rehearsal, exit_status};
use fedra_dml::library;
use fedra_worker::steward::{RehearsalSite, Steward};

/// Prints the branches that did not run on standard output, and a failure on standard error.
pub fn run(steward: Steward, study_id: &str) -> Result<()> {
    // A confined process cannot start another. It has limits of its own, and only the rehearsal is lost if it aborts.
    fedra_source::child::set_enabled(false);
    // The process is confined from here on, before it parses the script.
    let RehearsalSite { study, folder, inputs, max_result_bytes, pipes, runtime: _worker } =
        steward.enter_rehearsal(study_id)?;

    let files = study.files.iter().filter(|file| !library::is_library_name(&file.name));
    let files: Vec<_> = files.map(|file| (file.name.as_str(), file.text.as_str())).collect();
    let stand_ins = study.other_sites.iter().map(|site| &site.name);
    let inputs = study.inputs.iter().map(|input| input.path.as_str()).zip(inputs);
    let job = Job {
        analyst: study.analyst.clone(),
        arguments: study.arguments.clone().into_iter().collect(),
        federation: Rehearsal::federation(study.site_name(), study.address.clone(), stand_ins, pipes),
        folder: Folder::for_rehearsal(&folder, inputs, max_result_bytes)?,
        ..Job::default()
    };
    match job.run_files(&files, &mut io::sink(), &mut io::sink()) {
        Ok(stats) => super::print(&stats.untaken_branches.join("\n")),
        Err(error) => {
            drop(writeln!(io::stderr(), "{error}"));
            std::process::exit(exit_status(error.kind).into());
        }
    }
    if study.files.iter().any(|file| library::is_library_name(&file.name) && !library::has(&file.name, &file.text)) {
        return Err(Error::invalid("it ran with this site's library, and the coordinator has another"));
    }
    Ok(())
}
