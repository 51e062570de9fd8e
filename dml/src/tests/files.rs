use std::fs;

use insta::assert_snapshot;

use super::printer::print;
use super::summary;
use crate::{Sources, load};

/// Writes the files, loads the first, and adds what only `check` finds.
fn check(files: &[(&str, impl AsRef<[u8]>)]) -> String {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    let script = folder.path().join(files[0].0);
    let mut sources = Sources::default();
    let outcome = match load(&script, &mut sources) {
        Ok(program) => print(&program, false) + "\n" + &summary(&crate::check(&script, &mut sources), &sources),
        Err(errors) => summary(&errors, &sources),
    };
    outcome.replace(folder.path().to_str().unwrap(), "")
}

#[test]
fn each_file_is_loaded_once_even_in_a_cycle() {
    assert_snapshot!(check(&[
        ("main.dml", "source('lib/a.dml') as a; source('lib/../lib/a.dml') as again; a::f(); again::f()"),
        ("lib/a.dml", "source('b.dml') as b; f = function() { b::g() }; print(ignored)"),
        ("lib/b.dml", "source('a.dml') as a; source('../main.dml') as main; g = function() { a::f() }"),
    ]), @"
    a::f()
    again::f()
    f:
    b::g()
    g:
    a::f()
    ");
}

#[test]
fn only_check_minds_a_broken_function_that_nothing_calls() {
    let library = ("a.dml", "f = function() { g() }\ng = function() { missing(x) }");
    assert_snapshot!(check(&[("main.dml", "source('a.dml') as a"), library]), @"
    f:
    g()
    g:
    missing?(x)
    2 `missing`: unknown function `missing`
    2 `x`: unknown variable `x`
    ");
    assert_snapshot!(check(&[("main.dml", "source('a.dml') as lib; lib::f(); f(); lbi::f()"), library]), @"
    1 `f`: unknown function `f` [did you mean `lib::f`?]
    1 `lbi::f`: unknown namespace `lbi` [did you mean `lib`?]
    2 `missing`: unknown function `missing`
    2 `x`: unknown variable `x`
    ");
}

#[test]
fn bad_imports() {
    let script = "source('none.dml') as a\nsource('/dev/zero') as b\nsource('a.dml') as c\nsource('main.dml') as c";
    assert_snapshot!(check(&[("main.dml", script), ("a.dml", "")]), @"
    1 `source('none.dml') as a`: cannot read `none.dml`: no such file [the path is relative to the working folder, or else to this file]
    2 `source('/dev/zero') as b`: cannot read `/dev/zero`: it is not a regular file
    4 `source('main.dml') as c`: the namespace `c` already names another file
    ");
}

#[test]
fn too_many_files() {
    let names: Vec<_> = (0..1002).map(|number| format!("{number}.dml")).collect();
    let files: Vec<_> =
        names.windows(2).map(|pair| (pair[0].as_str(), format!("source('{}') as next", pair[1]))).collect();
    let files = [files, vec![("1001.dml", String::new())]].concat();
    assert_snapshot!(check(&files), @"1 `source('1001.dml') as next`: cannot read `/1001.dml`: a script can source at most 1000 files");
}

#[test]
fn too_many_bytes() {
    assert_snapshot!(check(&[("main.dml", vec![b' '; (16 << 20) + 1])]), @"cannot read `/main.dml`: a script and its sourced files can hold at most 16 MB");
}

#[test]
fn encodings_and_line_endings_make_no_difference() {
    for clean in ["x = 'é\n'\n# note\nprint(x)", "x = 1\n\ny = z"] {
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
        for content in [windows.clone().into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)] {
            assert_eq!(check(&[("main.dml", content)]), check(&[("main.dml", clean)]));
        }
    }
}
