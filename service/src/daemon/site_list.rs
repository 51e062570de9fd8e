//! Lists the sites' data dictionaries for an analyst, who cannot reach the sites.

use fedra_coordinator::Inventory;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tonic::Status;

use super::Daemon;

/// How many listings run at one time. Each takes one of every site's `limits.jobs`, so the others wait.
pub const MAX_AT_ONCE: usize = 4;

impl Daemon {
    /// The inventory as JSON. The sites log their visits under the analyst's name. Dropping the future ends them.
    pub(super) async fn list_sites(&self, analyst: String) -> Result<String, Status> {
        let _permit = self.listings.acquire().await.expect("it is never closed");
        let (federation, (mut answer, answered)) = (self.membership.current(), oneshot::channel());
        // A site's session cannot move between threads, so the survey gets a thread of its own.
        tokio::task::spawn_blocking(move || {
            let inventory = Handle::current().block_on(async {
                tokio::select! {
                    inventory = Inventory::survey(&federation, &analyst) => Some(inventory),
                    () = answer.closed() => None,
                }
            });
            if let Some(inventory) = inventory {
                drop(answer.send(inventory.to_json()));
            }
        });
        answered.await.map_err(|_| Status::internal("listing the sites hit a bug in fedra; its log has the details"))
    }
}
