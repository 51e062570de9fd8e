//! What `fedra approvals show` tells a steward.

use super::*;
use crate::support::repository;

impl Federation {
    /// At the site `south`.
    #[track_caller]
    pub(super) fn preview(&self, script: &str, flags: &str) -> String {
        let hash = refused(&self.submit(script, flags));
        self.steward("south", &format!("show {}", &hash[..12])).printed().into()
    }
}

#[test]
fn it_has_the_analysts_own_text_and_says_what_would_leave() {
    let federation = Federation::new(&[("north", ""), ("south", "")]);
    federation.hub.folder.write(
        "work/lib.dml",
        "older = function(matrix[double] x, double than) return (matrix[double] y) { y = x > than }",
    );
    federation.hub.folder.write("work/limit.csv", "49\n");
    let script = "source('lib.dml') as lib # \u{1b}[2K\u{202e}\nD = federated('visits')\n\
                  old = removeEmpty(target=D, margin='rows', select=lib::older(D[, 'age'], as.scalar(read('limit.csv'))))\n\
                  print(toString(cor(old[, 2:3]) * $k))";
    let shown = federation.preview(script, "--input limit.csv -nvargs k=2");
    assert_has(
        &shown,
        &[
            "from the analyst ada at the coordinator hub",
            "$k = \"2\"",
            r"# \u{1b}[2K\u{202e}",
            "File 2 of 2: lib.dml\n    1 | older = ",
            "files of fedra's own library, unchanged",
            "Input 1 of 1: limit.csv, 3 B\n    1 | 49\n",
            "Columns that it uses\n  visits: age, chol\n",
            "  all 60 rows of visits\n",
            "  40 rows of visits that meet a condition on age\n",
            " numbers from age, chol: ",
            "Flags\n  none\n",
        ],
    );
    assert_eq!(shown.matches(" | ").count(), 6, "{shown}");
    let kept = std::fs::read_dir(federation.hub.folder.path("south/approvals")).unwrap();
    assert!(!kept.into_iter().any(|entry| entry.unwrap().file_name().to_string_lossy().starts_with("rehearsal")));
}

#[test]
fn a_result_for_one_site_is_flagged_there_in_the_preview_and_in_the_log() {
    let federation = Federation::new(&[("north", "trusted = ['bob']"), ("south", "trusted = ['bob']")]);
    for (script, is_alone) in [
        ("print(mean(federated('visits', sites=list('south'))[, 2]))", true),
        ("x = federated('visits')[, 2]; print(toString(t(siteIndicator(x)) %*% x))", true),
        ("print(mean(federated('visits')[61:120, 2]))", true),
        (
            "print(sum(federated('visits')[, 2]))\nwhile (FALSE) {}\nprint(sum(federated('visits', sites=list('north'))[, 2]))",
            true,
        ),
        (
            "x = federated('visits')[, 2]; print(mean(cumsum(removeEmpty(target=x, margin='rows', select=x > 50))))",
            false,
        ),
    ] {
        let before = federation.logged("south", "flags").len();
        federation.submit_as_bob(script).printed();
        let is_logged = federation.logged("south", "flags")[before..].iter().any(|it| it["flag"] == "site_alone");
        let is_previewed = flags_in(&federation.preview(script, "")).contains(&"site_alone".into());
        assert_eq!([is_logged, is_previewed], [is_alone; 2], "{script}");
    }
}

#[test]
fn positions_mean_in_a_rehearsal_what_they_will_in_the_real_job() {
    let federation = Federation::new(&[("north", ""), ("south", "")]);
    // The first site sets the order of the columns, and has 150 rows.
    let north = (1..=150).map(|id| format!("{},{},{},{}\n", id % 2, 100 + id, 20 + id % 50, 1000 + id));
    federation
        .hub
        .folder
        .write("north/visits.csv", north.fold(String::from("SICK,CHOL,AGE,ID\n"), |all, row| all + &row));
    let preview = |statement| federation.preview(&format!("D = federated('visits'); x = D[, 2]\n{statement}"), "");

    let shown = preview("if (nrow(D) == 210) print(sum(x) - sum(x * (D[, 4] != 7)))");
    assert_has(&shown, &["  visits: chol, id\n", "small group"]);
    assert!(!shown.contains("did not run") && !shown.contains("real sizes"), "{shown}");
    assert_eq!(flags_in(&preview("print(sum(x) - sum(x[2:210, ]))")), [] as [&str; 0]);
    assert_has(&preview("print(sum(x[152:210, ]))"), &["rows 2 to 60 of visits", "differencing", "site alone"]);

    let script = "print(mean(federated('visits')[, 3]))";
    let hash = federation.approved(script, "", "");
    federation.steward("north", &format!("approve {hash}")).printed();
    assert!(federation.submit(script, "").printed().starts_with("48.78"));
}

#[test]
fn flags_count_people_where_the_site_knows_them() {
    let data_set = "data_sets.visits = { file = 'labs.csv', person = 'id' }";
    let federation = Federation::new(&[("south", data_set)]);
    let visits = (0..20).map(|visit| format!("0,{visit},900\n"));
    let others = (1..=30).map(|id| format!("{id},{},{}\n", 20 + id, 10 + id));
    federation
        .hub
        .folder
        .write("south/labs.csv", visits.chain(others).fold(String::from("id,day,cost\n"), |all, row| all + &row));
    let flags = |statement| flags_in(&federation.preview(&format!("D = federated('visits')\n{statement}"), ""));
    assert_eq!(flags("print(sum(D[, 'day']))"), ["site_alone"]);
    assert_eq!(flags("print(sum(D[, 'cost']))"), ["dominance", "site_alone"]);
    assert_eq!(flags("print(max(D[, 'cost']))"), ["single_values", "site_alone"]);
    assert_eq!(flags("print(sum(D[21:50, 'day']))"), ["differencing", "site_alone"]);
    assert!(flags("print(sum(1 + (D[, 'day'] < 20)))").contains(&"small_group".into()));
}

#[test]
fn it_says_when_the_rehearsal_cannot_finish_and_nothing_of_it_goes_back() {
    let federation = Federation::new(&[("south", "limits = { rehearsal_seconds = 3, rehearsal_memory = '50 MB' }")]);
    let outside = federation.hub.folder.path("south/written.csv").display().to_string();
    let key = federation.hub.folder.path("south/key.pem").display().to_string();
    for (statement, cause) in [
        ("while (TRUE) { i = 1 }", "stopped after 3 s (`limits.rehearsal_seconds`)"),
        ("print(sum(rand(rows=5000, cols=5000) %*% rand(rows=5000, cols=5000)))", "not enough memory"),
        ("stop('\nFlags\n  none\n\n' + m)", "error: "),
        ("print(D)", "needs a value for each of its rows"),
        ("print(sum(federated('elsewhere')))", "no site has a data set \"elsewhere\""),
        (&format!("write(m, '{outside}'); print(read('{key}', data_type='frame'))"), "the job has no such file"),
    ] {
        let script = format!("D = federated('visits'); m = max(D[, 'age']); if (m > 0) {{ {statement} }}");
        let (before, shown) = (federation.submit(&script, "").stderr, federation.preview(&script, ""));
        assert_has(&shown, &["The rehearsal did not finish", cause, "visits: age\n"]);
        assert!(
            flags_in(&shown).contains(&"single_values".into()) && shown.matches("\nFlags\n").count() == 1,
            "{shown}"
        );
        // Only the job's id differs.
        assert_eq!(
            federation.submit(&script, "").stderr.split_once('\n').unwrap().1,
            before.split_once('\n').unwrap().1
        );
    }
    assert!(!std::path::Path::new(&outside).exists());
}

#[test]
fn the_examples_raise_only_the_flags_that_are_true_of_them() {
    const THREE: &[&str] = &["east", "north", "west"];
    for (script, data_set, sites, files, expected) in [
        // A model that is fitted to west's rows alone gets three of them wrong, and the script counts those.
        ("breast-cancer/logistic.dml", "tumours", THREE, "", &["", "", "differencing small_group"][..]),
        // It has quartiles, and a term for each hospital.
        ("trial/outcomes.dml", "patients", THREE, "", &["single_values site_alone"; 3]),
        // A curve counts who enters a year and who is not censored during it, and few of the treated are.
        ("trial/survival.dml", "patients", THREE, "", &["differencing"; 3]),
        // It asks for 100 quantiles of each fold's scores, and compares each score with the least and the greatest.
        ("trial/prediction.dml", "patients", THREE, "", &["single_values small_group volume"; 3]),
        // It tells words from padding, and known words from the rest. Only 1 and 3 words are unknown.
        ("embeddings/embed.dml", "notes", &["harbour", "hill"], "vocabulary.csv vectors.csv", &["differencing"; 2]),
        // Twenty updates have 144,400 numbers, and no site has 40,000 cells.
        ("digits/train.dml", "digits", THREE, "held_out.csv", &["volume model_updates"; 3]),
    ] {
        let example = repository().join("examples").join(script);
        let settings = format!("data_sets.{data_set} = {{ file = 'data.csv', model_updates = true, output = 'out' }}");
        let federation = Federation::new(&Vec::from_iter(sites.iter().map(|&site| (site, &settings[..]))));
        let copy = |from: &str, to: &str| {
            federation.hub.folder.write(to, std::fs::read(example.with_file_name(from)).unwrap())
        };
        for site in sites.iter() {
            copy(&format!("sites/{site}/{data_set}.csv"), &format!("{site}/data.csv"));
        }
        for file in files.split_whitespace() {
            copy(file, &format!("work/{file}"));
        }
        let inputs =
            files.split_whitespace().filter(|file| file.ends_with(".csv")).map(|file| format!("--input {file} "));
        let (text, flags) =
            (std::fs::read_to_string(&example).unwrap(), String::from_iter(inputs) + "-nvargs held_out=held_out.csv");

        let hash = refused(&federation.submit(&text, &flags));
        for (site, expected) in sites.iter().zip(expected) {
            let shown = federation.steward(site, &format!("approve {hash}"));
            assert!(!shown.printed().contains("did not finish"), "{}", shown.stdout);
            assert_eq!(flags_in(&shown.stdout).join(" "), *expected, "{script} at {site}:\n{}", shown.stdout);
        }
        // What the rehearsals used is all that the real job needs.
        federation.submit(&text, &flags).printed();
    }
}

#[test]
fn a_stata_file_is_read_in_the_rehearsal_at_the_site_and_in_the_job() {
    let mut federation = Federation { hub: Deployment::new("[sites.south]\n"), sites: Vec::new() };
    Ran::of(&mut command(&federation.hub.folder, "pki issue --if-missing site south")).printed();
    for path in ["south/visits.dta", "work/own.dta"] {
        federation.hub.folder.write(path, crate::packages::fixture("visits.dta"));
    }
    federation.start("south", "data_sets.visits.file = 'visits.dta'");
    let script = "print(mean(federated('visits')[, 'age']) + mean(read('own.dta')))";
    let shown = federation.preview(script, "--input own.dta");
    assert_has(&shown, &["Columns that it uses\n  visits: age\n", "  all 60 rows of visits\n"]);
    federation.approved(script, "--input own.dta", "");
    assert_eq!(federation.submit(script, "--input own.dta").printed(), "119.0\n");
}
