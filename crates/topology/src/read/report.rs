use std::collections::BTreeSet;
use std::fmt;

use super::Place;

const MAX_SHOWN: usize = 100;
const MAX_QUOTED: usize = 160;

/// One problem at one place.
#[derive(Debug, Clone)]
pub struct Diagnostic {
    pub place: Place,
    /// Warnings have one, and errors do not.
    pub code: Option<&'static str>,
    pub message: String,
}

/// Problems, in the order of the files.
#[derive(Debug, Clone, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

/// Collects errors and warnings while a lab is read.
#[derive(Debug, Default)]
pub struct Report {
    errors: Vec<Diagnostic>,
    warnings: Vec<Diagnostic>,
    broken: BTreeSet<Vec<String>>,
}

impl Report {
    /// Prints as `BLOCK: FIELD CAUSE`, so the cause of a field starts with a verb: "expects a number".
    /// At the place of a block itself, it prints as `BLOCK: CAUSE`.
    pub fn error(&mut self, place: &Place, cause: impl fmt::Display) {
        let mut keys = Vec::new();
        for key in place.keys() {
            keys.push(shorten(key));
            self.broken.insert(keys.clone());
        }
        self.errors.push(Diagnostic::new(place, None, cause));
    }

    /// Reports an error and gives up on the value.
    pub fn refuse<T>(&mut self, place: &Place, cause: impl fmt::Display) -> Option<T> {
        self.error(place, cause);
        None
    }

    /// Reports the error of `result`, if it has one.
    pub fn check<T>(&mut self, place: &Place, result: Result<T, impl fmt::Display>) -> Option<T> {
        result.map_err(|cause| self.error(place, cause)).ok()
    }

    pub fn warn(&mut self, place: &Place, code: &'static str, cause: impl fmt::Display) {
        self.warnings.push(Diagnostic::new(place, Some(code), cause));
    }

    /// Whether there is an error at or below these keys, such as `["node", "nuc", "role"]`.
    pub fn is_broken(&self, keys: &[&str]) -> bool {
        self.broken.contains(&keys.iter().copied().map(shorten).collect::<Vec<_>>())
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    pub fn into_errors(self) -> Diagnostics {
        Diagnostics::sorted(self.errors)
    }

    pub fn into_warnings(self) -> Diagnostics {
        Diagnostics::sorted(self.warnings)
    }
}

impl Diagnostic {
    fn new(place: &Place, code: Option<&'static str>, cause: impl fmt::Display) -> Self {
        let join = |keys: Vec<&str>, between| keys.into_iter().map(shorten).collect::<Vec<_>>().join(between);
        let message = match (join(place.block(), " ").as_str(), join(place.field(), ".").as_str()) {
            ("", _) => cause.to_string(),
            (block, "") => format!("{block}: {cause}"),
            (block, field) => format!("{block}: {field} {cause}"),
        };
        Self { place: place.clone(), code, message }
    }
}

impl Diagnostics {
    fn sorted(mut all: Vec<Diagnostic>) -> Self {
        all.sort_by(|a, b| (&a.place.source.path, a.place.span.start).cmp(&(&b.place.source.path, b.place.span.start)));
        Self(all)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Diagnostic> {
        self.0.iter()
    }
}

fn shorten(text: &str) -> String {
    let mut chars = text.chars();
    let start: String = chars.by_ref().take(MAX_QUOTED).collect();
    if chars.next().is_some() { start + "…" } else { start }
}

/// A file's text must not steer the terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, printable(&self.message))?;
        if let Some(code) = self.code {
            write!(f, " [{code}]")?;
        }
        match self.place.quoted().lines().next() {
            Some(line) => write!(f, "\n    {}", printable(&shorten(line.trim()))),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown: Vec<_> = self.iter().take(MAX_SHOWN).map(Diagnostic::to_string).collect();
        f.write_str(&shown.join("\n"))?;
        match self.0.len().saturating_sub(MAX_SHOWN) {
            0 => Ok(()),
            more => write!(f, "\nand {more} more"),
        }
    }
}

impl std::error::Error for Diagnostics {}
