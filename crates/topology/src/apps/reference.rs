//! Fills in `${kind.key.field}` before the blocks are given their types, so that a reference can stand for any value.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::BlockId;
use super::object::plain;
use crate::read::{At, Item, Place, Raw, Report, Table, suggestion};

const MAX_CHAIN: usize = 32;
const MAX_TOTAL_MIB: usize = 32;
const DEFAULT_NAMESPACE: &str = "default";
/// What a reference to a Secret's key becomes where a secret source is expected.
pub const SHARED_SECRET: &str = "secret:";

/// The blocks that each block refers to.
pub type References = BTreeMap<BlockId, Vec<At<BlockId>>>;

pub fn fill(root: &mut Table, kinds: &[&str], report: &mut Report) -> References {
    let mut filler =
        Filler { root, kinds, known: HashMap::new(), chain: Vec::new(), budget: MAX_TOTAL_MIB << 20, failures: 0 };
    let mut references = References::new();
    let mut filled = Vec::new();
    for kind in kinds {
        let Some(mut all) = filler.root.get(*kind).cloned() else { continue };
        if let Raw::Table(blocks) = &mut all.raw {
            // A block with a bad reference goes no further, or its unfilled text would be refused once more.
            blocks.retain(|key, block| {
                let (id, mut found) = (BlockId::new(kind, key.trim()), Vec::new());
                let failures = filler.failures;
                filler.fill_item(block, &mut found, report);
                found.retain(|other| other.value != id);
                references.insert(id, found);
                filler.failures == failures
            });
        }
        filled.push(((*kind).to_owned(), all));
    }
    root.extend(filled);
    references
}

struct Filler<'a> {
    root: &'a Table,
    kinds: &'a [&'a str],
    known: HashMap<String, Value>,
    /// The references that are being read, outermost first.
    chain: Vec<String>,
    /// The bytes that references may still add.
    budget: usize,
    failures: usize,
}

impl<'a> Filler<'a> {
    fn fill_item(&mut self, item: &mut Item, found: &mut Vec<At<BlockId>>, report: &mut Report) {
        match &mut item.raw {
            Raw::List(list) => list.iter_mut().for_each(|item| self.fill_item(item, found, report)),
            Raw::Table(table) => table.values_mut().for_each(|item| self.fill_item(item, found, report)),
            Raw::Text(text) if text.contains("${") => {
                let is_source = is_source(&item.place);
                let place = if is_source { item.place.unquoted() } else { item.place.clone() };
                let mut blocks = Vec::new();
                match self.secret_key(text, &place, &mut blocks).unwrap_or_else(|| self.expand(text, &mut blocks)) {
                    Ok(value) => {
                        item.raw = Item::from_json(&item.place, &value).raw;
                        found.extend(blocks.into_iter().map(|value| At { value, place: place.clone() }));
                    }
                    // What was typed here may be the secret itself.
                    Err(cause) => {
                        self.failures += 1;
                        report.error(
                            &place,
                            if is_source { "has a bad reference; write $${ for a literal ${" } else { &cause },
                        );
                    }
                }
            }
            _ => {}
        }
    }

    /// `${secret.KEY.FIELD}` alone, where a pointer to the value can take the value's place.
    fn secret_key(&mut self, text: &str, place: &Place, found: &mut Vec<BlockId>) -> Option<Result<Value, String>> {
        let path = text.trim().strip_prefix("${secret.")?.strip_suffix('}')?;
        let (key, field) = path.split_once('.').filter(|(_, field)| !matches!(*field, "name" | "namespace"))?;
        child(child(child(self.root.get("secret")?, key)?, "source")?, field)?;
        let value = match place.keys().collect::<Vec<_>>().as_slice() {
            _ if is_source(place) => Ok(format!("{SHARED_SECRET}{path}").into()),
            ["workload", workload, "env", _] => self.env_source(workload, key, field),
            _ => return None,
        };
        found.push(BlockId::new("secret", key));
        Some(value)
    }

    fn env_source(&mut self, workload: &str, secret: &str, field: &str) -> Result<Value, String> {
        let theirs = self.read(&format!("secret.{secret}.namespace"))?;
        if theirs != self.read(&format!("workload.{workload}.namespace"))? {
            return Err(format!(
                "uses a Secret of namespace {}, and a pod can use only those of its own",
                plain(&theirs)
            ));
        }
        Ok(serde_json::json!({ "secret": self.read(&format!("secret.{secret}.name"))?, "key": field }))
    }

    /// A text that is one reference and nothing else keeps the type of what it reads.
    fn expand(&mut self, text: &str, found: &mut Vec<BlockId>) -> Result<Value, String> {
        let (mut done, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("${") {
            if let Some(before) = before.strip_suffix('$') {
                done.extend([before, "${"]);
                rest = after;
                continue;
            }
            let (path, after) = after.split_once('}').ok_or("has a ${ with no }; write $${ for a literal ${")?;
            let value = self.read(path.trim())?;
            found.extend(parts(path.trim()).map(|(kind, key, _)| BlockId::new(kind, key)));
            let piece = plain(&value);
            let beyond = || format!("takes references beyond the limit of {MAX_TOTAL_MIB} MiB of text");
            self.budget = self.budget.checked_sub(piece.len()).ok_or_else(beyond)?;
            if path.len() + "${}".len() == text.len() {
                return Ok(value);
            }
            done.extend([before, &piece]);
            rest = after;
        }
        Ok((done + rest).into())
    }

    fn read(&mut self, path: &str) -> Result<Value, String> {
        if let Some(value) = self.known.get(path) {
            return Ok(value.clone());
        }
        if self.chain.iter().any(|outer| outer == path) {
            let circle: Vec<_> = self.chain.iter().map(String::as_str).skip_while(|outer| *outer != path).collect();
            return Err(format!("has references that form a cycle: {} -> {path}", circle.join(" -> ")));
        }
        if self.chain.len() == MAX_CHAIN {
            return Err(format!("has a chain of references longer than the limit of {MAX_CHAIN}"));
        }
        self.chain.push(path.to_owned());
        let value = self.look_up(path);
        self.chain.pop();
        self.known.insert(path.to_owned(), value.clone()?);
        value
    }

    fn look_up(&mut self, path: &str) -> Result<Value, String> {
        let shown: String = path.chars().take(120).collect();
        let bad = |cause: String| format!("refers to ${{{shown}}}, {cause}");
        let form = || bad("which is not ${kind.key.field}; write $${ for a literal ${".into());
        let (kind, key, field) = parts(path).ok_or_else(form)?;
        if !self.kinds.contains(&kind) {
            return Err(bad(format!("which is no kind of app block{}", suggestion(kind, self.kinds.iter().copied()))));
        }
        let all = self.root.get(kind);
        let missing = || bad(format!("but there is no such block{}", suggestion(key, all.into_iter().flat_map(keys))));
        let block = all.and_then(|all| child(all, key)).ok_or_else(missing)?;
        let written = descend(block, field);
        let is_secret = kind == "secret" && !matches!(field, "name" | "namespace" | "type") && written.is_none();
        if is_secret || written.is_some_and(|item| is_source(&item.place)) {
            let how = "a key of its `source` can be the whole value of a variable in `env`, or of `secret_values`";
            return Err(bad(format!("but a secret cannot be read into text; {how}")));
        }
        match written.map(|item| (item, &item.raw)) {
            Some((_, Raw::Text(text))) => self.expand(text, &mut Vec::new()),
            Some((_, Raw::List(_) | Raw::Table(_))) => Err(bad("which is not a single value".into())),
            Some((item, _)) => Ok(item.to_json()),
            None => self.derived(kind, key, field, block).unwrap_or_else(|| {
                let hint =
                    suggestion(field, keys(block).chain(["name", "namespace", "host"]).filter(|it| *it != field));
                Err(bad(format!("but that block does not set it{hint}")))
            }),
        }
    }

    /// The fields that a block has without setting them.
    fn derived(&mut self, kind: &str, key: &str, field: &str, block: &'a Item) -> Option<Result<Value, String>> {
        let own = |field: &str| format!("${{{kind}.{key}.{field}}}");
        let text = match (kind, field) {
            (_, "name") => key.to_owned(),
            ("argocd_application", "namespace") => "argocd".to_owned(),
            ("namespace" | "addon", _) => return None,
            (_, "namespace") => DEFAULT_NAMESPACE.to_owned(),
            ("service" | "external", "host") => format!("{}.{}.svc.cluster.local", own("name"), own("namespace")),
            _ => return None,
        };
        let is_service = |item: &Item| plain(&item.to_json()).trim().eq_ignore_ascii_case("service");
        let has_it = kind != "external" || field != "host" || child(block, "kind").is_some_and(is_service);
        has_it.then(|| self.expand(&text, &mut Vec::new()))
    }
}

fn parts(path: &str) -> Option<(&str, &str, &str)> {
    let (kind, rest) = path.split_once('.')?;
    rest.split_once('.').map(|(key, field)| (kind, key, field))
}

/// Whether a secret source belongs here.
fn is_source(place: &Place) -> bool {
    matches!(place.field().first(), Some(&("source" | "secret_values" | "password")))
}

fn child<'a>(item: &'a Item, key: &str) -> Option<&'a Item> {
    match &item.raw {
        Raw::Table(table) => table.get(key),
        Raw::List(list) => list.get(key.parse::<usize>().ok()?),
        _ => None,
    }
}

fn keys(item: &Item) -> impl Iterator<Item = &str> {
    let table = if let Raw::Table(table) = &item.raw { Some(table) } else { None };
    table.into_iter().flat_map(Table::keys).map(String::as_str).take(super::MAX_SUGGESTED)
}

/// The last key may have dots of its own, as `data.app.conf` does.
fn descend<'a>(item: &'a Item, path: &str) -> Option<&'a Item> {
    child(item, path).or_else(|| path.split_once('.').and_then(|(key, rest)| descend(child(item, key)?, rest)))
}
