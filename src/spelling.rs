//! Translates SystemDS's single-dash flags, which no argument parser reads, into ordinary ones.

use std::ffi::{OsStr, OsString};

const FLAGS: [&str; 7] = ["-f", "-nvargs", "-args", "-stats", "-explain", "-exec", "-h"];

/// Whether a word is a flag. One dash is not enough, since a script's own arguments may be negative numbers.
fn is_flag(word: &OsStr) -> bool {
    word.as_encoded_bytes().starts_with(b"--") || FLAGS.iter().any(|&flag| word == flag)
}

pub fn translate(words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut words = words.into_iter().peekable();
    let mut translated: Vec<OsString> = words.next().into_iter().collect();
    let has_command = words.peek().is_some_and(|word| !is_flag(word));
    while let Some(word) = words.next() {
        match word.to_str() {
            Some("-f") if !has_command => translated.insert(1, "run".into()),
            Some(flag @ ("-nvargs" | "-args")) => {
                while let Some(value) = words.next_if(|word| !is_flag(word)) {
                    translated.push([OsStr::new(&format!("-{flag}=")), &value].into_iter().collect());
                }
            }
            // Their values are dropped: fedra has one execution mode, and one level of detail for the other two.
            Some(flag @ ("-exec" | "-stats" | "-explain")) => {
                words.next_if(|word| !is_flag(word) && (flag == "-exec" || !has_command));
                if flag != "-exec" {
                    translated.push(format!("-{flag}").into());
                }
            }
            _ => translated.push(word),
        }
    }
    translated
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(line: &str, expected: &str) {
        assert_eq!(translate(line.split(' ').map(OsString::from)).join(OsStr::new(" ")), expected);
    }

    #[test]
    fn both_spellings_come_to_the_same() {
        check("fedra run a.dml -args -4 x --seed 1", "fedra run a.dml --args=-4 --args=x --seed 1");
        check("fedra run -stats a.dml -nvargs k=-1", "fedra run --stats a.dml --nvargs=k=-1");
        check("fedra -exec singlenode -f a.dml -stats 10 -explain", "fedra run a.dml --stats --explain");
        check("fedra --version", "fedra --version");
    }
}
