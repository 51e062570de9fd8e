//! Studies and decisions as text. Every line that an analyst wrote is indented or numbered, and its control characters
//! are escaped, so none can pass for a heading or control the terminal.

use fedra_common::Result;
use fedra_common::table::Table;
use fedra_worker::approval::{Approvals, Decision, Terms, Verdict, escape_unprintable};
use fedra_worker::steward::{InputContents, ListedFile, ListedInput, Listing, RehearsalReport, Request, one_line};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use super::LIBRARY;

pub fn list(approvals: &Approvals) -> Result<String> {
    let mut rows = Vec::new();
    for id in approvals.all()? {
        let (status, cells) = match Request::read(approvals, id.clone()) {
            Ok(Request { study, ledger, .. }) => {
                let (until, runs) = match ledger.verdict() {
                    Some(Verdict::Approved(terms)) => (date(terms.until), ledger.runs_used(terms)),
                    _ => Default::default(),
                };
                let (peer, script) =
                    (study.peer.as_deref().unwrap_or("-"), study.files.first().map_or("", |it| &it.name));
                let cells =
                    [ledger.status().name(), &date(study.received), peer, &study.analyst, &until, &runs, script];
                (Some((ledger.status(), study.received)), cells.map(one_line).to_vec())
            }
            Err(_) => (None, vec!["damaged".into()]),
        };
        rows.push((status, id, cells));
    }
    rows.sort();
    let mut table = Table::new(["hash", "state", "received", "coordinator", "analyst", "until", "runs", "script"]);
    for (_, id, cells) in rows {
        table.push([id.hash().into()].into_iter().chain(cells));
    }
    Ok(table.to_string())
}

/// One script with its inputs, and the decisions on each of the `requests` for it.
pub fn study(requests: &[Request], approvals: &Approvals) -> String {
    let mut text = format!("script {}\n", requests[0].id.hash());
    for request @ Request { study, ledger, .. } in requests {
        text += &format!("\n{}: received {} from {}\n", ledger.status().name(), date(study.received), request.sender());
        text.extend(ledger.decisions.iter().map(decision));
    }
    let Listing { arguments, files, library_files, inputs } = Listing::of(&requests[0], approvals, LIBRARY);
    if !arguments.is_empty() {
        text += "\nArguments\n";
        text.extend(arguments.iter().map(|argument| format!("  {argument}\n")));
    }
    for (number, ListedFile { name, is_altered, lines }) in (1..).zip(&files) {
        let remark = if *is_altered { ", which is not as this site's fedra has it" } else { "" };
        text += &format!("\nFile {number} of {}: {name}{remark}\n{}", files.len(), numbered(lines));
    }
    if library_files > 0 {
        text += &format!("\nIt also uses {library_files} files of fedra's own library, unchanged.\n");
    }
    for (number, ListedInput { name, size, contents }) in (1..).zip(&inputs) {
        text += &format!("\nInput {number} of {}: {name}, {size}\n", inputs.len());
        text += &match contents {
            InputContents::Lines(lines) => numbered(lines),
            InputContents::KeptIn(file) => format!("  kept in {}\n", file.display()),
            InputContents::NotSent => "  not sent: the inputs are over `limits.inputs`\n".into(),
        };
    }
    text + "\n"
}

pub fn preview(RehearsalReport { preview, failure, untaken_branches }: &RehearsalReport) -> String {
    let mut text = String::from("Preview, from a rehearsal at this site\n\n");
    if let Some(failure) = failure {
        text += "The rehearsal did not finish, so what follows is only what it did before this:\n";
        text.extend(failure.lines().map(|line| format!("  {}\n", escape_unprintable(line))));
        text += &format!("{}\n", RehearsalReport::UNFINISHED);
        text += "An approval covers only the columns below, unless `--columns` adds more.\n\n";
    }
    if !untaken_branches.is_empty() {
        text += &format!("{}\n", RehearsalReport::UNTAKEN);
        text.extend(untaken_branches.lines().map(|line| format!("  {}\n", escape_unprintable(line))));
        text += "\n";
    }
    format!("{text}{preview}{}\n", RehearsalReport::LIMITS)
}

/// Confirms a decision that has just been stored.
pub fn decided(request: &Request, verdict: &Verdict) -> String {
    let (hash, sender) = (request.id.hash(), request.sender());
    match verdict {
        Verdict::Approved(terms) => format!("Approved {hash} for {sender}, {}", limits(terms)),
        Verdict::Rejected { .. } => format!("Rejected {hash} for {sender}.\n"),
        Verdict::Withdrawn => format!("Withdrew the approval of {hash} for {sender}.\n"),
    }
}

fn decision(Decision { time, by, verdict }: &Decision) -> String {
    let who = format!("{}{}", date(*time), by.as_ref().map_or(String::new(), |name| format!(" by {}", one_line(name))));
    match verdict {
        Verdict::Approved(terms) => format!("  approved {who}, {}", limits(terms)),
        Verdict::Rejected { reason } => {
            format!("  rejected {who}: {}\n", one_line(reason.as_deref().unwrap_or("no reason")))
        }
        Verdict::Withdrawn => format!("  withdrawn {who}\n"),
    }
}

fn limits(terms: &Terms) -> String {
    let columns: String = terms.scope.lines().iter().map(|line| format!("    {}\n", one_line(line))).collect();
    let on = if columns.is_empty() { " no data set" } else { "" };
    format!("until {}, for {}, on{on}\n{columns}", date(terms.until), terms.runs_allowed())
}

fn numbered(lines: &[String]) -> String {
    (1_u32..).zip(lines).map(|(number, line)| format!("{number:5} | {line}\n")).collect()
}

fn date(time: OffsetDateTime) -> String {
    time.format(&Rfc3339).unwrap_or_default()
}
