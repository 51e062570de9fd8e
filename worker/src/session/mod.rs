//! One job's values, and the running of its requests.
//!
//! A request is first [prepared](Session::prepare): checked against the limits and the approval, with its files opened
//! and its steps admitted. Then it [runs](Session::reply), and what it fetches goes through the release check.

mod admit;
mod approval;
mod describe;
mod open;
mod prepare;
mod run;
mod sums;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fedra_common::data::Stored;
use fedra_common::exec::pipeline::Home;
use fedra_common::memory::Reservation;
use fedra_common::protocol::sums::Introduction;
use fedra_common::protocol::udf::ValueId;
use fedra_masking::Party;

use crate::access::Access;
use crate::approval::CachedApproval;
use crate::cohort::{Membership, Recipe};
use crate::data::output::Output;
use crate::data::spark::JobOnSpark;
use crate::data::table::LoadedTable;
use crate::release::flags::Monitor;
use crate::release::guard::PrivacyLabel;
use crate::release::provenance::{Provenance, Usage};
use crate::release::strings::StringDecoder;
use crate::state::{JobPermit, WorkerState};

/// A matrix that stays in a session until it is freed. A partial result never does.
#[derive(Clone)]
pub struct SessionValue {
    pub matrix: Stored,
    pub label: PrivacyLabel,
    pub provenance: Provenance,
    home: Home,
    /// How it was made, if the site is in a cohort.
    recipe: Option<Arc<Recipe>>,
    /// The file that it was opened from, which stays in the cache for as long as this does.
    file: Option<Arc<LoadedTable>>,
}

/// What a site holds for one job.
pub struct Session {
    state: Arc<WorkerState>,
    access: Access,
    values: HashMap<ValueId, SessionValue>,
    /// The memory that the values take besides their cells, reserved from the budget.
    reservation: Reservation,
    /// The columns that the job has opened and used.
    usage: Usage,
    /// Raises the job's flags. A site with no audit log to put them in has none.
    monitor: Option<Monitor>,
    /// The job's approval, as it was last read.
    approval: Option<CachedApproval>,
    /// Whether the job has taken one of its approval's runs.
    has_counted_run: bool,
    /// The data sets whose sizes its approval has on record.
    size_checked: HashSet<String>,
    decoder: StringDecoder,
    output: Output,
    /// None unless the site is in a cohort.
    membership: Option<Membership>,
    /// Runs the passes over rows that lie on a cluster.
    cluster: Arc<JobOnSpark>,
    /// Counts the job against the site's limit.
    _job_permit: JobPermit,
}

impl Session {
    pub fn new(state: Arc<WorkerState>, access: Access, party: Option<Party>, job_permit: JobPermit) -> Self {
        Self {
            monitor: state.monitor(&access.caller),
            state,
            access,
            values: HashMap::new(),
            reservation: Reservation::default(),
            usage: Usage::default(),
            approval: None,
            has_counted_run: false,
            size_checked: HashSet::new(),
            decoder: StringDecoder::default(),
            output: Output::default(),
            membership: party.map(Membership::new),
            cluster: Arc::default(),
            _job_permit: job_permit,
        }
    }

    /// What the site says of itself to the other members, if it is in a cohort.
    pub fn introduction(&self) -> Option<&Introduction> {
        self.membership.as_ref().map(|membership| membership.party.introduction())
    }

    /// The flag that stops the job's work when it is set.
    pub fn cancelled(&self) -> &Arc<AtomicBool> {
        &self.access.pins.cancelled
    }

    /// The size of the job's values, without the files, which jobs share.
    pub fn kept_bytes(&self) -> usize {
        self.values.values().filter(|value| value.file.is_none()).map(|value| value.matrix.bytes()).sum()
    }

    /// Drops all of the job's values, to make room for other jobs.
    pub fn forget_values(&mut self) {
        self.values.clear();
        if let Some(membership) = &mut self.membership {
            membership.partials.clear();
        }
    }
}
