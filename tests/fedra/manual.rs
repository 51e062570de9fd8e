//! Keeps the manual true: the analyst's guide runs as it is printed, and every reference to a page leads somewhere.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Guide, Ran, repository};

#[test]
fn the_analyst_guide_prints_what_it_shows() {
    let guide = Guide::open("docs/guides/analyst-guide.md");
    Ran::of(guide.shell(r#"cp -R "$SITES" ."#).env("SITES", repository().join("examples/trial/sites"))).printed();
    let mut statuses = Vec::new();
    let compared = guide.follow(|commands| {
        // The guide shows both streams, as a terminal does.
        let ran = Ran::of(&mut guide.shell(&format!("exec 2>&1\n{commands}")));
        statuses.push(ran.status.unwrap());
        ran.stdout
    });
    assert_eq!((compared, statuses), (6, vec![0, 0, 0, 0, 3, 0]));
    assert!(guide.folder.path("relapse.csv").exists());
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let (mut checked, mut broken) = (0, Vec::new());
    for (page, text) in text_files(repository()).iter().filter(|(path, _)| is_markdown(path)) {
        for link in prose(text).flat_map(links).filter(|link| !link.contains("://")) {
            checked += 1;
            if !leads_somewhere(page, link) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(checked > 0 && broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_that_the_code_names_exists() {
    let is_path_character = |c: char| c.is_ascii_alphanumeric() || "/-_.".contains(c);
    let (mut checked, mut missing) = (0, Vec::new());
    for (file, text) in text_files(repository()).iter().filter(|(path, _)| !is_markdown(path)) {
        let words = text.split(|c| !is_path_character(c)).map(|word| word.trim_matches(['.', '/']));
        for page in words.filter(|word| word.starts_with("docs/") && word.ends_with(".md")) {
            checked += 1;
            if !repository().join(page).exists() {
                missing.push(format!("{}: {page}", file.display()));
            }
        }
    }
    assert!(checked > 0 && missing.is_empty(), "{missing:#?}");
}

#[test]
fn every_source_path_that_the_manual_names_exists() {
    let is_in_repository = |path: &&str| {
        let is_crate = |top: &str| !["", "."].contains(&top) && repository().join(top).join("Cargo.toml").exists();
        path.split_once('/').is_some_and(|(top, _)| is_crate(top) || ["src", "tests"].contains(&top))
    };
    let (mut checked, mut missing) = (0, Vec::new());
    for (page, text) in text_files(&repository().join("docs")) {
        for path in prose(&text).flat_map(|line| line.split('`').skip(1).step_by(2)).filter(is_in_repository) {
            checked += 1;
            if !repository().join(path).exists() {
                missing.push(format!("{}: {path}", page.display()));
            }
        }
    }
    assert!(checked > 0 && missing.is_empty(), "{missing:#?}");
}

/// Every UTF-8 file under a folder with its text, apart from hidden files and build output.
fn text_files(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (name, kind) = (entry.file_name(), entry.file_type().unwrap());
        if name == "target" || name.to_string_lossy().starts_with('.') {
            continue;
        }
        if kind.is_dir() {
            files.extend(text_files(&entry.path()));
        } else if kind.is_file()
            && let Ok(text) = fs::read_to_string(entry.path())
        {
            files.push((entry.path(), text));
        }
    }
    files
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

/// The lines of a page that are outside its fenced code blocks.
fn prose(page: &str) -> impl Iterator<Item = &str> {
    page.split("```").step_by(2).flat_map(str::lines)
}

/// The targets of a line's inline links.
fn links(line: &str) -> impl Iterator<Item = &str> {
    line.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0))
}

fn leads_somewhere(page: &Path, link: &str) -> bool {
    let (path, fragment) = link.split_once('#').unwrap_or((link, ""));
    let target = if path.is_empty() { page.to_owned() } else { page.parent().unwrap().join(path) };
    if fragment.is_empty() {
        return target.exists();
    }
    fs::read_to_string(target).is_ok_and(|text| prose(&text).filter_map(anchor).any(|anchor| anchor == fragment))
}

/// The anchor that GitHub gives a line, if it is a heading.
fn anchor(line: &str) -> Option<String> {
    let title = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
    Some(title.replace(' ', "-").chars().filter(|&c| c.is_alphanumeric() || "-_".contains(c)).collect())
}
