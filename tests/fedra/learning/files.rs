use std::process::Command;

use super::*;
use crate::support::is_available;

#[test]
fn onnxruntime_gives_fedras_predictions_for_each_kind_of_model() {
    if !is_available(
        "the Python packages onnx and onnxruntime",
        Command::new("python3").args(["-c", "import onnx, onnxruntime"]),
    ) {
        return;
    }
    let scratch = three_sites();
    run(&scratch, &(text_of("models.dml") + &text_of("export.dml")), APART).printed();
    let ran =
        Ran::of(Command::new("python3").arg(repository().join("tests/learning/run_onnx.py")).arg(scratch.path("")));
    let lines = Vec::from_iter(ran.printed().lines().map(|line| Vec::from_iter(line.split(' '))));
    assert_eq!(lines.len(), 13, "{}", ran.stdout);
    for line in &lines {
        // A convolution and the normal distribution run in floats there.
        let bound = if matches!(line[0], "images" | "probit") { 1e-5 } else { 1e-12 };
        assert!(line[2].parse::<f64>().unwrap() < bound, "{}", ran.stdout);
    }
    assert!(
        lines.iter().any(|line| line[..2] == ["mixed", "age,site"]),
        "only the used columns are inputs: {}",
        ran.stdout
    );
}

/// Prints a sum of each fit's predictions at the sites.
const APPLY: &str = "pixels = sin(as.matrix(P[, 'dose']) %*% t(seq(1, 72)))
    for (i in 1:length(fits)) {
      if (i == length(fits)) predicted = predict(as.list(fits[i]), pixels) else predicted = predict(as.list(fits[i]), P)
      print(sum(predicted ^ 2, na.rm=TRUE))
    }\n";

/// The function that a custom layer names, which a later script must have too.
fn custom_layer() -> String {
    text_of("models.dml").split("quick = ").next().unwrap().to_owned()
}

#[test]
fn a_later_script_applies_any_model_at_the_sites_with_the_same_bits() {
    let scratch = three_sites();
    let first = run(&scratch, &format!("{}write(fits, 'all.model')\n{APPLY}", text_of("models.dml")), APART);
    let later = format!("{}fits = read('all.model')\n{APPLY}", custom_layer());
    assert_eq!(numbers(&first).len(), 13);
    assert_eq!(run(&scratch, &later, APART).printed(), first.printed());
}

#[test]
fn a_model_file_of_version_1_opens_whole() {
    let scratch = three_sites();
    scratch.write("old.model", text_of("version1.model"));
    let script = format!("{}fits = read('old.model'); write(fits, 'again.model')\n{APPLY}", custom_layer());
    crate::support::assert_close(&text_of("version1.out"), run(&scratch, &script, APART).printed(), 1e-10);
    assert!(fs::read_to_string(scratch.path("again.model")).unwrap() == text_of("version1.model"));
}

#[test]
fn a_list_keeps_its_names_types_and_encodings() {
    let spec = "spec='{\"ids\": false, \"dummycode\": [\"arm\"], \"recode\": [\"outcome\"]}'";
    let script = format!(
        "T = P[!is.na(P[, 'arm']), list('arm', 'outcome', 'dose')]
         [X, meta] = transformencode(target=T, {spec})
         odd = as.table(setNames(matrix('NaN Infinity -Infinity 5e-324', 2, 2), list('a\"', 'b')), list('x', 'y'), 'row')
         days = cbind(as.frame(as.Date('2020-02-29')), as.frame(TRUE), as.frame(7), as.frame('é'))
         write(list(meta=meta, list(odd=odd, 0.1 + 0.2, 7, as.Date('1969-07-20'), '', list()), days=days), 'own.model')
         back = read('own.model'); write(back, 'again.model')
         print(sum(abs(X - transformapply(target=T, {spec}, meta=as.frame(back['meta'])))))
         inner = as.list(back[2]); print(toString(as.scalar(inner[2]) == 0.1 + 0.2)); print(inner[3:4])"
    );
    let scratch = three_sites();
    let printed = run(&scratch, &script, APART).printed().to_owned();
    assert!(printed.starts_with("0.0\nTRUE") && printed.contains("1969-07-20"), "{printed}");
    let [first, again] = ["own.model", "again.model"].map(|name| fs::read_to_string(scratch.path(name)).unwrap());
    assert!(first == again && first.contains("5e-324"), "{first}\n{again}");
}

#[test]
fn a_damaged_or_newer_model_file_is_an_error() {
    let scratch = three_sites();
    let fit = "fit = boostedTrees('died ~ age + arm', data=P, trees=1, depth=2, verbose=FALSE); write(fit, 'm.model')";
    run(&scratch, fit, APART).printed();
    let sound = fs::read_to_string(scratch.path("m.model")).unwrap();
    let apply = |text: &str| {
        scratch.write("m.model", text);
        run(&scratch, "print(sum(predict(read('m.model'), P)))", APART)
    };
    let pretty = serde_json::to_string_pretty(&serde_json::from_str::<serde_json::Value>(&sound).unwrap()).unwrap();
    assert_eq!(apply(&format!("\u{feff}{}", pretty.replace('\n', "\r\n"))).printed(), apply(&sound).printed());
    let wanted = apply(&sound);
    scratch.write("m.model", sound.replacen('{', "{\"note\":0,", 1));
    let stated = "write(read('m.model', format='model'), 'n', format='model'); print(sum(predict(read('n'), P)))";
    assert_eq!(run(&scratch, stated, APART).printed(), wanted.printed());
    for (text, phrase) in [
        (sound[..sound.len() / 2].to_owned(), "damaged or cut short"),
        (sound.replacen(":1,", ":2,", 1), "has version 2"),
        (sound.replace("\"shape\":[1,1]", "\"shape\":[1,9999999999]"), "damaged"),
        (sound.replace("\"NaN\"", "\"many\""), "no number"),
        (sound.replace("\"kind\"", "\"sort\""), "`fit` is the result of"),
    ] {
        apply(&text).assert_fails(1, &[phrase]);
    }
    run(&scratch, "write(list(1), 'm.onnx')", APART).assert_fails(1, &["exportOnnx"]);
    run(&scratch, "write(list(P), 'rows.model')", APART).assert_fails(3, &["releases only aggregates"]);
}
