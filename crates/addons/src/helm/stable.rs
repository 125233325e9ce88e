//! Keeps the passwords and certificates that a chart makes up at every render.
//!
//! What differs between two renders of the same inputs is made up. That alone gets its earlier value back.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::Value;
use topology::apps::Identity;

use super::revision::Revision;
use crate::object::Fields;

const PEM: &str = "-----BEGIN ";
/// Two random words do not start or end with this many of the same characters.
const NO_ACCIDENT: usize = 6;

/// One made-up text, decoded if it was in base64.
struct MadeUp<'a> {
    place: &'a mut String,
    encoded: bool,
    new: String,
    twin: String,
    old: Option<String>,
}

/// `earlier` is newest first. Returns the made-up texts that are new.
pub(crate) fn carry_over(revision: &mut Revision, twin: &Revision, earlier: &[&Revision]) -> Result<HashSet<String>> {
    let same_values = earlier.first().is_some_and(|last| revision.has_values_of(last));
    let olds: BTreeMap<_, _> = earlier.iter().rev().flat_map(|old| bodies(old)).map(|b| (Identity::of(b), b)).collect();
    let mut found = Vec::new();
    for (body, twin) in revision.bodies.iter_mut().chain(revision.hook_bodies.iter_mut().flatten()).zip(bodies(twin)) {
        let id = Identity::of(body);
        collect(body, twin, olds.get(&id).copied().unwrap_or(&Value::Null), id.is("Secret"), &mut found);
    }
    if found.is_empty() {
        return Ok(HashSet::new());
    }

    // Keys and certificates vouch for each other, so they all stay or all go.
    let certificates_stay = found.iter().filter(|text| text.new.contains(PEM)).all(MadeUp::has_same_names);
    let mut words = BTreeMap::new();
    let kept = found.iter().map(|text| match &text.old {
        old if text.new.contains(PEM) => old.clone().filter(|_| certificates_stay),
        // A salted hash hides whether the password in it is another.
        old if text.new.contains("$2a$") => old.clone().filter(|_| same_values),
        old => with_old_words(&text.new, &text.twin, old.as_ref()?, &mut words),
    });
    let kept: Vec<_> = kept.collect();

    let mut fresh = HashSet::new();
    for (text, kept) in found.into_iter().zip(kept) {
        let is_fresh = kept.is_none();
        // A new field may repeat a password that has just got its old value back.
        let value = kept.unwrap_or_else(|| words.iter().fold(text.new, |text, (new, old)| text.replace(new, old)));
        *text.place = if text.encoded { BASE64_STANDARD.encode(value) } else { value };
        fresh.extend(is_fresh.then(|| text.place.clone()));
    }
    revision.rewrite_manifests()?;
    Ok(fresh)
}

fn bodies(revision: &Revision) -> impl Iterator<Item = &Value> {
    revision.bodies.iter().chain(revision.hook_bodies.iter().flatten())
}

fn collect<'a>(new: &'a mut Value, twin: &Value, old: &Value, in_secret: bool, found: &mut Vec<MadeUp<'a>>) {
    match (new, twin) {
        (Value::Object(entries), _) => {
            for (key, value) in entries {
                collect(value, &twin[key], &old[key], in_secret && key != "stringData" && key != "metadata", found);
            }
        }
        (Value::Array(items), Value::Array(twins)) => {
            for (index, (item, twin)) in items.iter_mut().zip(twins).enumerate() {
                let old = match item.get("name") {
                    Some(name) => old.items("").iter().find(|old| old.get("name") == Some(name)),
                    None => old.get(index).filter(|_| old.items("").len() == twins.len()),
                };
                collect(item, twin, old.unwrap_or(&Value::Null), in_secret, found);
            }
        }
        (Value::String(place), Value::String(twin)) if place != twin => {
            let decode = |text: &str| String::from_utf8(BASE64_STANDARD.decode(text).ok()?).ok();
            let decoded = decode(place).zip(decode(twin)).filter(|(new, _)| in_secret || new.starts_with(PEM));
            found.push(match decoded {
                Some((new, twin)) => MadeUp { encoded: true, new, twin, old: old.as_str().and_then(decode), place },
                None => {
                    let (new, old) = (place.clone(), old.as_str().map(str::to_owned));
                    MadeUp { encoded: false, new, twin: twin.clone(), old, place }
                }
            });
        }
        _ => {}
    }
}

impl MadeUp<'_> {
    /// Whether the old certificate has every name of the new one. Names stand in its bytes as plain text.
    fn has_same_names(&self) -> bool {
        let bytes = |pem: &str| {
            let lines = pem.lines().map(str::trim).skip_while(|line| !line.contains(PEM)).skip(1);
            let body: String = lines.take_while(|line| !line.starts_with("-----")).collect();
            BASE64_STANDARD.decode(body).unwrap_or_default()
        };
        let Some(old) = self.old.as_deref().filter(|old| old.contains(PEM)) else { return false };
        let [new, twin, old] = [&self.new, &self.twin, old].map(bytes);
        let holds = |bytes: &[u8], name: &[u8]| bytes.windows(name.len()).any(|window| window == name);
        let runs = new.split(|byte| !matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-' | b'*'));
        let mut names = runs.filter(|run| run.len() >= 4 && run.iter().any(u8::is_ascii_lowercase));
        names.all(|name| !holds(&twin, name) || holds(&old, name))
    }
}

/// `new` with each made-up word as it was in `old`, so that an edit beside a password still gets through.
fn with_old_words(new: &str, twin: &str, old: &str, learned: &mut BTreeMap<String, String>) -> Option<String> {
    let [news, twins, olds] = [new, twin, old].map(words);
    let has_fixed_part = news.iter().any(|word| word.len() >= 4 && twins.contains(word));
    let mut learn = |new: &str, old: &str| {
        learned.extend((new.len() >= NO_ACCIDENT).then(|| (new.to_owned(), old.to_owned())));
    };
    if news.len() != twins.len() || news.len() != olds.len() {
        return (!has_fixed_part).then(|| {
            learn(new, old);
            old.to_owned()
        });
    }
    let mut merged = String::new();
    for ((new, twin), old) in news.into_iter().zip(twins).zip(olds) {
        let fits = shares_fixed_end([new, twin, old].map(str::bytes))
            && shares_fixed_end([new, twin, old].map(|word| word.bytes().rev()));
        if new == twin {
            merged.push_str(new);
        } else if fits {
            learn(new, old);
            merged.push_str(old);
        } else {
            return None;
        }
    }
    Some(merged)
}

fn shares_fixed_end([new, twin, old]: [impl Iterator<Item = u8>; 3]) -> bool {
    let fixed: Vec<_> = new.zip(twin).take_while(|(new, twin)| new == twin).map(|(byte, _)| byte).collect();
    fixed.len() < NO_ACCIDENT || old.take(fixed.len()).eq(fixed)
}

/// The text in turns of words, which base64 is one of, and what lies between them.
fn words(text: &str) -> Vec<&str> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '+' || c == '/';
    let (mut parts, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let (part, after) = rest.split_at(rest.find(|c| in_word(c) != in_word(first)).unwrap_or(rest.len()));
        parts.push(part);
        rest = after;
    }
    parts
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn revision(values: Value, data: Value) -> Revision {
        let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "s" }, "stringData": data });
        Revision::parse(json!({ "config": values, "manifest": secret.to_string() })).unwrap()
    }

    /// The data that is stored, given two renders and the revision before, whose values were others.
    fn carried(new: Value, twin: Value, old: Value) -> Value {
        let mut new = revision(json!({ "edit": 1 }), new);
        carry_over(&mut new, &revision(json!({}), twin), &[&revision(json!({}), old)]).unwrap();
        let stored = Revision::parse(new.json).unwrap().bodies;
        assert_eq!(stored, new.bodies);
        stored[0]["stringData"].clone()
    }

    fn one(new: &str, twin: &str, old: &str) -> Value {
        carried(json!({ "k": new }), json!({ "k": twin }), json!({ "k": old }))["k"].clone()
    }

    #[test]
    fn only_what_is_made_up_keeps_its_value() {
        assert_eq!(one("AAAAAAAA", "BBBBBBBB", "OOOOOOOO"), "OOOOOOOO");
        assert_eq!(one("declared", "declared", "before"), "declared");
        assert_eq!(one("A!a A;", "B~b", "o o o o"), "o o o o");
        assert_eq!(one("port=2\nkey=AAAAAAAA", "port=2\nkey=BBBBBBBB", "port=1\nkey=OOOOOOOO"), "port=2\nkey=OOOOOOOO");
    }

    #[test]
    fn an_edit_is_never_swallowed_with_a_made_up_part() {
        assert_eq!(one("//newhost/AAAA", "//newhost/BBBB", "//oldhost/OOOO"), "//newhost/AAAA");
        assert_eq!(one("debug\nkey=AAAA", "debug\nkey=BBBB", "key=OOOO"), "debug\nkey=AAAA");
        assert_eq!(one("me:$2a$10$AAAA", "me:$2a$10$BBBB", "me:$2a$10$OOOO"), "me:$2a$10$AAAA");
    }

    #[test]
    fn a_new_field_agrees_with_the_password_that_stays() {
        let render = |password: &str| json!({ "password": password, "url": format!("db://{password}@db") });
        assert_eq!(
            carried(render("AAAAAAAA"), render("BBBBBBBB"), json!({ "password": "OOOOOOOO" })),
            render("OOOOOOOO")
        );
    }

    #[test]
    fn certificates_are_made_anew_together_when_a_name_changes() {
        let pem = |bytes: String| format!("{PEM}X-----\n{}\n-----END X-----\n", BASE64_STANDARD.encode(bytes));
        let pair =
            |name: &str, key: &str| json!({ "crt": pem(format!("\x01{name}\x01{key}")), "key": pem(key.into()) });
        let old = pair("shop.example", "OOOO");
        assert_eq!(carried(pair("shop.example", "AAAA"), pair("shop.example", "BBBB"), old.clone()), old);
        assert_eq!(
            carried(pair("blog.example", "AAAA"), pair("blog.example", "BBBB"), old),
            pair("blog.example", "AAAA")
        );
    }
}
