//! A job at a site that is a member of a cohort, and so releases what it protects only as shares of secure sums.
//!
//! Every member must compute the same thing, each on all its rows. So the site accepts only steps that mean the same
//! whatever its number of rows (`localise`), and hashes them into the [`Recipe`] that its masks are bound to.

mod categories;
mod localise;
mod recipe;
mod share;

use std::collections::HashMap;

use fedra_common::protocol::udf::ValueId;
use fedra_masking::Party;

pub use self::categories::DeclaredCategories;
pub use self::localise::{Input, localise};
pub use self::recipe::Recipe;
pub use self::share::KeptPartial;

/// What a session holds for its secure sums.
pub struct Membership {
    pub party: Party,
    /// The partial results that wait for a sum, until they are freed.
    pub partials: HashMap<ValueId, KeptPartial>,
    pub categories: DeclaredCategories,
    /// How far the people behind a cell are counted, if that is beyond the site's own threshold.
    pub count_to: u32,
}

impl Membership {
    pub fn new(party: Party) -> Self {
        Self { party, partials: HashMap::new(), categories: DeclaredCategories::default(), count_to: 0 }
    }
}
