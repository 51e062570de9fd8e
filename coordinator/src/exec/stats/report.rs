//! The statistics as `--stats` prints them.

use std::fmt;

use fedra_common::table::{Table, bytes, seconds};

use super::Stats;

impl fmt::Display for Stats {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rounds, opening_rounds, plans, .. } = self;
        writeln!(out, "time: {}", seconds(self.seconds))?;
        writeln!(out, "round trips: {rounds}, and {opening_rounds} to open data")?;
        if plans.made > 0 {
            let [planning, measured, estimated] =
                [plans.planning_seconds, plans.seconds, plans.estimated_seconds].map(seconds);
            writeln!(out, "plans: {} made and {} reused, in {planning}", plans.made, plans.reused)?;
            writeln!(out, "running them: {measured}, estimated at {estimated}")?;
        }
        match &self.rows_fetched_at[..] {
            [] if self.sites.is_empty() => {}
            [] => writeln!(out, "rows fetched: none")?,
            lines => writeln!(out, "rows fetched: those of {}, as their sites allow", lines.join(", "))?,
        }
        for (matrix, ratios) in &self.compression {
            let ratios: Vec<_> = ratios.iter().map(|(site, ratio)| format!("about {ratio} to 1 at {site}")).collect();
            writeln!(out, "compression of {}: {}", matrix.escape_debug(), ratios.join(", "))?;
        }
        let tables = [
            (self.sites.len(), self.site_table()),
            (self.ops.len(), self.op_table()),
            (self.rewrites.len(), self.rewrite_table()),
        ];
        for (rows, table) in tables {
            if rows > 0 {
                write!(out, "\n{table}")?;
            }
        }
        Ok(())
    }
}

impl Stats {
    fn site_table(&self) -> Table {
        let mut table = Table::new([
            "site",
            "requests",
            "sent to it",
            "from it",
            "rows fetched",
            "computing",
            "in transit",
            "latency",
            "bandwidth",
        ]);
        for site in &self.sites {
            table.push([
                site.name.clone(),
                site.requests.to_string(),
                bytes(site.bytes_to as f64),
                bytes(site.bytes_from as f64),
                if site.row_cells_fetched == 0 { "none".into() } else { format!("{} cells", site.row_cells_fetched) },
                seconds(site.busy_seconds),
                seconds(site.transit_seconds),
                seconds(site.latency_seconds),
                format!("{}/s", bytes(site.bytes_per_second)),
            ]);
        }
        table
    }

    /// The ops, from the one that took longest.
    fn op_table(&self) -> Table {
        let mut ops: Vec<_> = self.ops.iter().collect();
        ops.sort_by(|a, b| b.1.seconds.total_cmp(&a.1.seconds));
        let mut table = Table::new(["planned op", "times", "measured", "estimated"]);
        for (name, op) in ops {
            table.push([name.clone(), op.count.to_string(), seconds(op.seconds), seconds(op.estimated_seconds)]);
        }
        table
    }

    fn rewrite_table(&self) -> Table {
        let mut table = Table::new(["rewrite", "times"]);
        for (rewrite, count) in &self.rewrites {
            table.push([rewrite.clone(), count.to_string()]);
        }
        table
    }
}
