//! Makes docs/lab-file.md from the schema.

use std::{env, fs};

use serde_json::Value;
use topology::read::MAX_DEPTH;
use topology::{MAX_BLOCKS, MAX_BYTES, MAX_FILES, MAX_LAB_NAME, MAX_NODES};

use crate::support::repository;

const FIRST: [&str; 4] = ["cluster", "control_plane", "workers", "node"];

#[test]
fn the_reference_page_is_current() {
    let path = repository().join("docs/lab-file.md");
    if env::var_os("HOMELAB_UPDATE_DOCS").is_some() {
        fs::write(&path, page()).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page(), "docs/lab-file.md is stale; run with HOMELAB_UPDATE_DOCS=1");
}

fn page() -> String {
    let mut page = include_str!("reference.md")
        .replace("{kib}", &(MAX_BYTES / 1024).to_string())
        .replace("{blocks}", &MAX_BLOCKS.to_string())
        .replace("{files}", &MAX_FILES.to_string())
        .replace("{depth}", &MAX_DEPTH.to_string())
        .replace("{nodes}", &MAX_NODES.to_string())
        .replace("{name}", &MAX_LAB_NAME.to_string());
    let schema = topology::schema();
    let mut blocks: Vec<_> = schema["properties"].as_object().unwrap().iter().collect();
    blocks.sort_by_key(|(key, _)| (FIRST.iter().position(|first| first == key).unwrap_or(FIRST.len()), *key));
    for (key, block) in blocks {
        let (suffix, table) = inside(block);
        page += &format!("\n### `[{key}{suffix}]`\n\n{}\n", block["description"].as_str().unwrap());
        let rows = rows("", table);
        if !rows.is_empty() {
            page += &format!("\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n{rows}");
        }
    }
    page
}

/// The entries of a map or list, and how their keys go on.
fn inside(schema: &Value) -> (&str, &Value) {
    match (&schema["additionalProperties"], &schema["items"]) {
        (entry @ Value::Object(_), _) => (".NAME", entry),
        (_, entry @ Value::Object(_)) => ("[]", entry),
        _ => ("", schema),
    }
}

fn rows(prefix: &str, table: &Value) -> String {
    let is_required = |key: &str| table["required"].as_array().is_some_and(|keys| keys.iter().any(|k| k == key));
    let mut fields: Vec<_> = table["properties"].as_object().into_iter().flatten().collect();
    fields.sort_by_key(|(key, _)| (!is_required(key), *key));
    let row = |(key, field): (&String, &Value)| {
        let default = match &field["default"] {
            Value::Null if is_required(key) => "required".to_owned(),
            Value::Null => String::new(),
            default => format!("`{default}`"),
        };
        let meaning = field["description"].as_str().unwrap().replace('|', "\\|");
        let (suffix, inner) = inside(field);
        let nested = rows(&format!("{prefix}{key}{suffix}."), inner);
        format!("| `{prefix}{key}` | {} | {default} | {meaning} |\n{nested}", kind(field))
    };
    fields.into_iter().map(row).collect()
}

fn kind(field: &Value) -> String {
    if let Some(title) = field["title"].as_str() {
        return title.to_owned();
    }
    if let Some(words) = field["enum"].as_array() {
        return words.iter().map(|word| format!("`{}`", word.as_str().unwrap())).collect::<Vec<_>>().join(", ");
    }
    match (field["type"].as_str(), inside(field)) {
        (Some("integer"), _) => format!("{} to {}", field["minimum"], field["maximum"]),
        (Some("array"), (_, entry)) => format!("list of {}", kind(entry)),
        (Some("object"), ("", _)) => "table".to_owned(),
        (Some("object"), (_, entry)) => format!("table of {}", kind(entry)),
        (other, _) => other.unwrap_or("any").to_owned(),
    }
}
