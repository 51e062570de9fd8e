//! What a column's name suggests about its cells. It is only evidence: a steward reads what `--init` makes of it.
//!
//! The word lists have English, and the commonest words of some other European languages.

/// Words for the person whom a row is about.
const SUBJECTS: &str = "patient patients pat pt person subject subj participant client member respondent individual \
                        resident customer employee student user proband paciente paziente patienten";
/// Names of a person's identifier that are one word.
const SUBJECT_IDS: &str = "mrn pid ptid eid seqn usubjid pseudonym pseudo";
/// Identifiers that a state or an insurer gives to a person.
const OFFICIAL_IDS: &str = "ssn nhs bsn cpr personnummer passport nino svnr kvnr";
const IDS: &str = "id ids identifier key uuid guid iban accession barcode";
/// Words that mean an identifier after some words, and a count after others.
const NUMBERS: &str = "no nr nbr num number nummer numero";
/// Words that leave open whose identifier it is, as in `study_id`.
const NEUTRAL: &str = "study record case unique medical anon hash hashed code";
/// What happens to a person, perhaps many times.
const EVENTS: &str = "visit encounter admission episode stay sample specimen order row line index unnamed accession \
                      invoice claim event result";

const NAMES: &str = "names initials nom prenom prénom nombre apellido apellidos naam achternaam voornaam nome cognome \
                     navn fornavn etternavn efternavn namn förnamn efternamn nazwisko maiden";
/// Other people. A column that ends in one of these words holds their names.
const ROLES: &str = "doctor physician gp nurse surgeon clinician consultant provider therapist interviewer author kin \
                     contact mother father parent spouse partner guardian family given first last by arzt";
const ADDRESSES: &str = "address addr adresse adres anschrift direccion street strasse straße rue zip zipcode postcode \
                         postal postalcode plz city town village wohnort ort birthplace latitude longitude lat lon lng \
                         email mail phone telephone telefon tel mobile fax url";
const FREE_TEXTS: &str = "note notes comment comments remark remarks text freetext narrative memo letter report \
                          bemerkung bemerkungen kommentar notiz commentaire";
/// Things that many people share, so that their names and identifiers tell of no one.
const THINGS: &str = "test lab analyte assay drug med medication medicine substance vaccine diagnosis disease condition \
                      procedure ward unit department dept site centre center hospital clinic item concept parameter \
                      variable measure treatment arm group cohort category type country region product species";
const CODES: &str = "code codes icd icdo dx diag diagnosis diagnose atc ops opcs cpt drg loinc snomed ndc";

/// A column's name as words: `patientID_2` is `patient` and `id`.
pub struct ColumnName(Vec<String>);

impl ColumnName {
    pub fn new(name: &str) -> Self {
        let (mut spaced, mut previous) = (String::new(), ' ');
        for letter in name.chars() {
            if letter.is_uppercase() && previous.is_lowercase() {
                spaced.push(' ');
            }
            spaced.push(if letter.is_alphabetic() { letter } else { ' ' });
            previous = letter;
        }
        Self(spaced.to_lowercase().split_whitespace().flat_map(split_compound).map(String::from).collect())
    }

    /// Whether one of its words is in a list that is separated by spaces.
    pub fn has(&self, list: &str) -> bool {
        self.0.iter().any(|word| is_in(word, list))
    }

    /// Whether one of its words starts with one in the list.
    pub fn has_prefix(&self, list: &str) -> bool {
        self.0.iter().any(|word| list.split_whitespace().any(|prefix| word.starts_with(prefix)))
    }

    fn ends_with(&self, list: &str) -> bool {
        self.0.last().is_some_and(|word| is_in(word, list))
    }

    fn has_only(&self, lists: &[&str]) -> bool {
        self.0.iter().all(|word| lists.iter().any(|list| is_in(word, list)))
    }

    /// Whether it is like `patient_id`, `subject` or `mrn`.
    pub fn is_subject(&self) -> bool {
        (self.has(SUBJECTS) || self.has(SUBJECT_IDS)) && self.has_only(&[SUBJECTS, SUBJECT_IDS, IDS, NUMBERS, NEUTRAL])
    }

    /// Whether it is like `id`, `study_id` or `ssn`, which are most often a person's too.
    pub fn is_plain_identifier(&self) -> bool {
        self.has(OFFICIAL_IDS) || (self.is_key() && self.has_only(&[IDS, NUMBERS, NEUTRAL]))
    }

    /// Whether it is like `visit_id` or `order_no`.
    pub fn is_key(&self) -> bool {
        self.ends_with(IDS) || self.ends_with(NUMBERS) || self.0.first().is_some_and(|word| word == "id")
    }

    /// Whether it is a key whose word cannot also mean a count.
    pub fn is_identifier(&self) -> bool {
        self.has(OFFICIAL_IDS) || self.has(SUBJECT_IDS) || (self.is_key() && self.has(IDS))
    }

    pub fn is_event(&self) -> bool {
        self.has(EVENTS)
    }

    /// Whether it is like `surname`, `patient_name` or `doctor`, and not like `test_name`.
    pub fn is_personal_name(&self) -> bool {
        let is_of_thing = self.is_thing() && !self.has(SUBJECTS) && !self.has(ROLES);
        let has_name = self.has(NAMES) || self.0.iter().any(|word| word.ends_with("name"));
        let is_plain_name = self.has("name names nom nombre nome") && is_of_thing;
        (has_name && !is_plain_name) || self.ends_with(ROLES)
    }

    /// Whether it speaks of someone other than the person whom the row is about.
    pub fn is_other_person(&self) -> bool {
        self.0.iter().any(|word| is_in(word, ROLES) && !is_in(word, "family given first last"))
    }

    pub fn is_address(&self) -> bool {
        self.has(ADDRESSES) || self.0.windows(2).any(|pair| pair == ["post", "code"])
    }

    pub fn is_free_text(&self) -> bool {
        self.ends_with(FREE_TEXTS)
    }

    pub fn is_thing(&self) -> bool {
        self.has(THINGS) || self.has(CODES)
    }

    pub fn is_code(&self) -> bool {
        self.has(CODES)
    }
}

pub fn is_in(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// Splits words such as `patientid` and `drugname`, which have no mark between their parts.
fn split_compound(word: &str) -> Vec<&str> {
    let is_head = |head: &str| [SUBJECTS, NEUTRAL, EVENTS, THINGS].iter().any(|list| is_in(head, list));
    let head = ["id", "no", "nr", "num", "number", "nummer", "key", "name", "code"]
        .iter()
        .find_map(|tail| word.strip_suffix(tail).filter(|head| is_head(head)));
    head.map_or(vec![word], |head| vec![head, &word[head.len()..]])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_tells(test: fn(&ColumnName) -> bool, accepted: &[&str], rejected: &[&str]) {
        for name in accepted.iter().chain(rejected) {
            assert_eq!(test(&ColumnName::new(name)), accepted.contains(name), "{name}");
        }
    }

    #[test]
    fn names_are_told_by_their_words() {
        let subjects = ["patient_id", "PatientID", "PATID", "Pat.-Nr.", "subject", "USUBJID", "Patientennummer"];
        assert_tells(ColumnName::is_subject, &subjects, &["patient_age", "id", "visit_id", "path", ""]);
        assert_tells(ColumnName::is_identifier, &["id", "visitId", "ID_visit", "NHS no"], &["lipid", "thyroid", "num"]);
        let people = ["Surname", "last_name", "NACHNAME", "name2", "treating doctor", "ward_nurse_name", "lab_surname"];
        assert_tells(ColumnName::is_personal_name, &people, &["test_name", "drugname", "family_history"]);
        assert_tells(ColumnName::is_address, &["E-Mail", "ZIP5", "Post code"], &["ethnicity", "mortality"]);
    }
}
