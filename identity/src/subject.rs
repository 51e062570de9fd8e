//! Reads the distinguished names by which certificates name their holders and issuers.

use x509_parser::asn1_rs::Tag;
use x509_parser::objects::{oid_registry, oid2abbrev};
use x509_parser::oid_registry::{
    OID_DOMAIN_COMPONENT, OID_X509_COMMON_NAME, OID_X509_COUNTRY_NAME, OID_X509_ORGANIZATIONAL_UNIT,
};
use x509_parser::prelude::{AttributeTypeAndValue, X509Name};

use crate::Role;

/// The most specific common name. Active Directory has several, as in `CN=Users, CN=Ada`.
pub fn common_name(name: &X509Name) -> Option<String> {
    // A name runs from the widest part to the narrowest, but some are made the other way round, as LDAP prints them.
    let is_widest = |part: Option<&AttributeTypeAndValue>| {
        part.is_some_and(|part| [OID_DOMAIN_COMPONENT, OID_X509_COUNTRY_NAME].contains(part.attr_type()))
    };
    let is_reversed = is_widest(name.iter_attributes().last()) && !is_widest(name.iter_attributes().next());
    decode(if is_reversed { name.iter_common_name().next() } else { name.iter_common_name().last() }?)
}

/// The common name, or else the whole name, for messages.
pub fn short(name: &X509Name) -> String {
    common_name(name).unwrap_or_else(|| text(name))
}

/// The roles that its organisational units state.
pub fn roles(name: &X509Name) -> Vec<Role> {
    Role::ALL.into_iter().filter(|&role| name.iter_attributes().any(|part| states(part, role))).collect()
}

/// Whether it holds one common name and nothing else but a role, as `fedra pki` makes it.
pub fn is_only_name_and_role(name: &X509Name) -> bool {
    let mut others = name.iter_attributes().filter(|part| !Role::ALL.into_iter().any(|role| states(part, role)));
    others.next().is_some_and(|part| *part.attr_type() == OID_X509_COMMON_NAME) && others.next().is_none()
}

fn states(part: &AttributeTypeAndValue, role: Role) -> bool {
    *part.attr_type() == OID_X509_ORGANIZATIONAL_UNIT && decode(part) == Some(role.unit())
}

/// The whole name on one line, last part first, in the manner of RFC 4514. Names that differ give texts that differ.
pub fn text(name: &X509Name) -> String {
    let mut levels: Vec<String> =
        name.iter_rdn().map(|level| level.iter().map(part_text).collect::<Vec<_>>().join("+")).collect();
    levels.reverse();
    levels.join(",")
}

fn part_text(part: &AttributeTypeAndValue) -> String {
    let kind = oid2abbrev(part.attr_type(), oid_registry());
    let mut text = kind.map_or_else(|_| part.attr_type().to_id_string(), String::from) + "=";
    let Some(value) = decode(part) else {
        return text + "#" + &part.as_slice().iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    };
    for letter in value.chars() {
        match letter {
            ',' | '+' | '=' | '#' | '\\' => text.extend(['\\', letter]),
            _ if letter.is_control() => text += &format!("\\{:02x}", u32::from(letter)),
            _ => text.push(letter),
        }
    }
    text
}

/// An attribute's value as text. None if it is not text.
fn decode(part: &AttributeTypeAndValue) -> Option<String> {
    let bytes = part.as_slice();
    match part.attr_value().tag() {
        Tag::BmpString => {
            let (units, []) = bytes.as_chunks() else { return None };
            char::decode_utf16(units.iter().copied().map(u16::from_be_bytes)).map(Result::ok).collect()
        }
        Tag::UniversalString => {
            let (units, []) = bytes.as_chunks() else { return None };
            units.iter().map(|&unit| char::from_u32(u32::from_be_bytes(unit))).collect()
        }
        // In practice a TeletexString holds Latin-1.
        Tag::TeletexString | Tag::VisibleString => Some(bytes.iter().copied().map(char::from).collect()),
        _ => part.as_str().ok().map(String::from),
    }
}
