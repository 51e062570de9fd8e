//! Studies and decisions as text. Every line that an analyst wrote is indented or numbered, and its control characters
//! are escaped, so none can pass for a heading or control the terminal.

use fedra_common::Result;
use fedra_common::table::{self, Table};
use fedra_dml::library;
use fedra_worker::approval::{Approvals, Decision, Ledger, Terms, Verdict, escape_unprintable};
use fedra_worker::steward::{RehearsalReport, Request, one_line};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

/// An input file of text up to this size is shown whole.
const MAX_SHOWN_INPUT_BYTES: u64 = 2000;

const LIMITS_OF_A_PREVIEW: &str = "\
This is one run on this site's data, with its own rows standing in for other sites'. A script can act otherwise on the
pooled data, and can do harm without a flag, so read it too. The coordinator sees all that leaves unmasked.
";

pub fn list(approvals: &Approvals) -> Result<String> {
    let mut rows = Vec::new();
    for id in approvals.all()? {
        let (status, cells) = match approvals.study(&id).and_then(|study| Ok((study, approvals.ledger(&id)?))) {
            Ok((study, ledger)) => {
                let (until, runs) = match ledger.verdict() {
                    Some(Verdict::Approved(terms)) => (date(terms.until), runs(&ledger, terms)),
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
    let Request { id, study, .. } = &requests[0];
    let mut text = format!("script {}\n", id.hash());
    for request @ Request { study, ledger, .. } in requests {
        text += &format!("\n{}: received {} from {}\n", ledger.status().name(), date(study.received), request.sender());
        text.extend(ledger.decisions.iter().map(decision));
    }
    if !study.arguments.is_empty() {
        text += "\nArguments\n";
        text.extend(study.arguments.iter().map(|(name, value)| format!("  ${} = {value:?}\n", one_line(name))));
    }

    // A file is left out only if its text equals that in this site's own library, whatever the file is called.
    let (known, own): (Vec<_>, Vec<_>) = study.files.iter().partition(|file| library::has(&file.name, &file.text));
    for (number, file) in (1..).zip(&own) {
        let remark =
            if library::is_library_name(&file.name) { ", which is not as this site's fedra has it" } else { "" };
        text +=
            &format!("\nFile {number} of {}: {}{remark}\n{}", own.len(), one_line(&file.name), numbered(&file.text));
    }
    if !known.is_empty() {
        text += &format!("\nIt also uses {} files of fedra's own library, unchanged.\n", known.len());
    }

    let kept = approvals.inputs(id, study);
    for (position, input) in study.inputs.iter().enumerate() {
        let (name, size) = (one_line(&input.path), table::bytes(input.bytes as f64));
        text += &format!("\nInput {} of {}: {name}, {size}\n", position + 1, study.inputs.len());
        text += &match kept.as_ref().map(|files| &files[position]) {
            None => "  not sent: the inputs are over `limits.inputs`\n".into(),
            Some(file) => {
                let small =
                    if input.bytes <= MAX_SHOWN_INPUT_BYTES { std::fs::read_to_string(file).ok() } else { None };
                small.map_or_else(|| format!("  kept in {}\n", file.display()), |text| numbered(&text))
            }
        };
    }
    text + "\n"
}

pub fn preview(RehearsalReport { preview, failure, untaken_branches }: &RehearsalReport) -> String {
    let mut text = String::from("Preview, from a rehearsal at this site\n\n");
    if let Some(failure) = failure {
        text += "The rehearsal did not finish, so what follows is only what it did before this:\n";
        text.extend(failure.lines().map(|line| format!("  {}\n", escape_unprintable(line))));
        text += "Nothing is known of the rest of the script, which has raised no flag because it has not run.\n";
        text += "An approval covers only the columns below, unless `--columns` adds more.\n\n";
    }
    if !untaken_branches.is_empty() {
        text += "These branches did not run, so the preview says nothing of them. On the pooled data they may:\n";
        text.extend(untaken_branches.lines().map(|line| format!("  {}\n", escape_unprintable(line))));
        text += "\n";
    }
    format!("{text}{preview}{LIMITS_OF_A_PREVIEW}")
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
    let runs = terms.runs.map_or("any number of runs".into(), |runs| table::counted(runs.get() as usize, "run"));
    let columns: String = terms.scope.lines().iter().map(|line| format!("    {}\n", one_line(line))).collect();
    let on = if columns.is_empty() { " no data set" } else { "" };
    format!("until {}, for {runs}, on{on}\n{columns}", date(terms.until))
}

fn runs(ledger: &Ledger, terms: &Terms) -> String {
    terms.runs.map_or_else(|| ledger.runs.to_string(), |limit| format!("{} of {limit}", ledger.runs))
}

fn numbered(text: &str) -> String {
    (1_u32..)
        .zip(text.split_terminator('\n'))
        .map(|(number, line)| format!("{number:5} | {}\n", escape_unprintable(line)))
        .collect()
}

fn date(time: OffsetDateTime) -> String {
    time.format(&Rfc3339).unwrap_or_default()
}
