//! Manifests and values files, read as kubectl and helm read them: YAML 1.1, where `on` is true and `0644` is 420.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use serde_saphyr::{Location, Spanned};

use super::object::{items, text};
use crate::Passthrough;
use crate::read::{At, Place, Report, Source};

const MAX_MIB: u64 = 16;
pub const MAX_OBJECTS: usize = 20_000;
const MAX_VALUES: usize = 2_000_000;
const MAX_DEPTH: usize = 64;
/// Text that is copied from a web page has these, and YAML takes them for letters.
const NO_BREAK_SPACE: char = '\u{a0}';

/// Reads a file that is named at `place`.
pub fn read_text(path: &Path, place: &Place, report: &mut Report) -> Option<String> {
    let read = || {
        // Opening a pipe would wait for ever.
        if !path.metadata()?.is_file() {
            return Err(std::io::Error::other("it is not a file"));
        }
        let mut bytes = Vec::new();
        std::fs::File::open(path)?.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)?;
        if bytes.len() as u64 > MAX_MIB << 20 {
            return Err(std::io::Error::other(format!("it is larger than the limit of {MAX_MIB} MiB")));
        }
        String::from_utf8(bytes).map_err(|_| std::io::Error::other("it is not UTF-8 text; save it as UTF-8"))
    };
    let text = report.check(place, read().map_err(|cause| format!("cannot be read: {}: {cause}", path.display())))?;
    Some(text.trim_start_matches('\u{feff}').to_owned())
}

/// The documents of a text, but for the empty ones. No place quotes it, since it may hold secrets.
pub fn documents(path: &Path, text: String, report: &mut Report) -> Option<Vec<At<Value>>> {
    let source = Arc::new(Source { path: path.to_owned(), text, ..Source::default() });
    let place = |location: Option<Location>| {
        let start = location.map(|location| location.span()).and_then(|span| match span.byte_offset() {
            Some(bytes) => usize::try_from(bytes).ok(),
            // A syntax error counts only characters, and may lie at the very end.
            None => source.text.char_indices().map(|(at, _)| at).take(usize::try_from(span.offset()).ok()? + 1).last(),
        });
        Place::in_file(&source, start.map_or(0..0, |start| start..start + 1), 0..0)
    };
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_documents: MAX_OBJECTS,
            max_depth: MAX_DEPTH,
            max_nodes: MAX_VALUES,
            max_events: 2 * MAX_VALUES,
            // One anchor used in a thousand places is ordinary. The other limits stop a bomb.
            enforce_alias_anchor_ratio: false,
        },
    };
    match serde_saphyr::from_str_multiple_with_options::<Spanned<Value>, Vec<_>>(&source.text, options) {
        Ok(documents) => {
            let is_misread = |value: &Value| {
                value.as_object().is_some_and(|it| it.keys().any(|key| key.starts_with(NO_BREAK_SPACE)))
            };
            if let Some(document) = documents.iter().find(|document| is_misread(&document.value)) {
                return report
                    .refuse(&place(Some(document.referenced)), "is indented with no-break spaces; use plain ones");
            }
            let documents = documents.into_iter().filter(|document| !document.value.is_null());
            Some(documents.map(|it| At { place: place(Some(it.referenced)), value: whole_numbers(it.value) }).collect())
        }
        Err(error) if error.budget_breach().is_some() => report.refuse(
            &place(error.location()),
            format!("is beyond the limits of {MAX_OBJECTS} documents, {MAX_VALUES} values and {MAX_DEPTH} levels"),
        ),
        Err(error) => {
            let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
            let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
            let line = error
                .location()
                .and_then(|it| source.text.lines().nth(usize::try_from(it.line()).ok()?.checked_sub(1)?));
            let hint = if line.is_some_and(|line| line.contains(NO_BREAK_SPACE)) {
                "; the line has a no-break space"
            } else {
                ""
            };
            report.refuse(&place(error.location()), format!("not valid YAML: {cause}{hint}"))
        }
    }
}

/// Go writes the float `1e3` as `1000`, which a field for whole numbers then accepts.
fn whole_numbers(value: Value) -> Value {
    match value {
        Value::Number(number) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(float) if float.fract() == 0.0 && float.abs() < 1e15 => (float as i64).into(),
            _ => number.into(),
        },
        Value::Array(items) => items.into_iter().map(whole_numbers).collect(),
        Value::Object(entries) => entries.into_iter().map(|(key, value)| (key, whole_numbers(value))).collect(),
        other => other,
    }
}

fn read_documents(path: &Path, place: &Place, report: &mut Report) -> Option<Vec<At<Value>>> {
    documents(path, read_text(path, place, report)?, report)
}

/// One layer of values for each document.
pub fn read_values(path: &At<std::path::PathBuf>, report: &mut Report) -> Vec<Passthrough> {
    let documents = read_documents(path, &path.place, report).unwrap_or_default();
    let layer = |document: At<Value>| match document.value {
        Value::Object(values) => Some(values),
        _ => report.refuse(&document.place, "chart values are a map of `key: value`"),
    };
    documents.into_iter().filter_map(layer).collect()
}

/// The objects in a file, or in the YAML and JSON files of a folder. `None` if some could not be read.
pub fn read_objects(path: &At<std::path::PathBuf>, report: &mut Report) -> Option<Vec<At<Value>>> {
    let mut files = vec![path.value.clone()];
    if path.is_dir() {
        let entries = path.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        files = report.check(&path.place, entries.map_err(|cause| format!("cannot be read: {cause}")))?;
        files.retain(|file| is_manifest(file));
        files.sort();
    }
    let (mut objects, mut is_whole) = (Vec::new(), true);
    for file in &files {
        let documents = read_documents(file, &path.place, report);
        is_whole &= documents.is_some();
        documents.into_iter().flatten().for_each(|document| unlist(document, &mut objects));
        if objects.len() > MAX_OBJECTS {
            return report.refuse(&path.place, format!("holds more than the limit of {MAX_OBJECTS} objects"));
        }
    }
    if is_whole && objects.is_empty() {
        // Applied, that would prune all that the file held before it was emptied by mistake.
        return report.refuse(&path.place, "holds no objects");
    }
    is_whole.then_some(objects)
}

fn is_manifest(file: &Path) -> bool {
    let is_hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    let has_suffix = |suffix: &&str| file.extension().is_some_and(|found| found.eq_ignore_ascii_case(suffix));
    !is_hidden && ["yaml", "yml", "json"].iter().any(has_suffix)
}

fn unlist(document: At<Value>, objects: &mut Vec<At<Value>>) {
    if text(&document, "/kind").ends_with("List") && document.get("items").is_some() {
        for item in items(&document, "/items") {
            unlist(At { value: item.clone(), place: document.place.clone() }, objects);
        }
    } else {
        objects.push(document);
    }
}
