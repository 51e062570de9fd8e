//! Where the sites hold a value that is not in their memory.

use std::collections::BTreeMap;
use std::rc::Rc;

use fedra_common::protocol::udf::Medium;

use crate::SiteId;

/// The medium of a value at each site. Cloning is cheap.
#[derive(Clone, Debug, Default)]
pub struct Media(Option<Rc<BTreeMap<SiteId, Medium>>>);

impl Media {
    pub fn are_all_memory(&self) -> bool {
        self.0.is_none()
    }

    pub fn at(&self, site: SiteId) -> Medium {
        self.0.as_ref().and_then(|media| media.get(&site)).copied().unwrap_or_default()
    }

    /// The media of a result that has the rows of these inputs. Whether a site spools such a result, computes it again
    /// or finds room for it in memory, the planner takes it to lie with the slowest of them.
    pub(crate) fn of_result<'a>(inputs: impl Iterator<Item = &'a Self>) -> Self {
        inputs.filter_map(|media| media.0.as_deref()).flatten().map(|(&site, &medium)| (site, medium)).collect()
    }
}

impl FromIterator<(SiteId, Medium)> for Media {
    fn from_iter<I: IntoIterator<Item = (SiteId, Medium)>>(all: I) -> Self {
        let mut media = BTreeMap::new();
        for (site, medium) in all.into_iter().filter(|(_, medium)| *medium != Medium::Memory) {
            let slowest = media.entry(site).or_insert(medium);
            *slowest = medium.max(*slowest);
        }
        Self((!media.is_empty()).then(|| Rc::new(media)))
    }
}
