use anyhow::{Context, Result};

const PRELUDE: &str = include_str!("../../scripts/prelude.sh");

/// A POSIX shell script and its variables. It travels on standard input, so no value shows in a process list.
#[derive(Clone)]
pub struct Script {
    pub(super) purpose: String,
    body: &'static str,
    variables: Vec<(&'static str, String)>,
}

impl Script {
    /// `purpose` completes "could not …".
    pub fn new(purpose: impl Into<String>, body: &'static str) -> Self {
        Self { purpose: purpose.into(), body, variables: Vec::new() }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.variables.push((name, value.to_string()));
        self
    }

    /// A variable with one item a line.
    pub fn with_lines(self, name: &'static str, items: impl IntoIterator<Item = impl ToString>) -> Self {
        self.with(name, items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join("\n"))
    }

    pub(super) fn text(&self) -> Result<String> {
        let mut text = PRELUDE.to_owned();
        for (name, value) in &self.variables {
            let quoted = shlex::try_quote(value).with_context(|| format!("cannot pass {name} to a script"))?;
            text += &format!("{name}={quoted}\n");
        }
        Ok(text + self.body)
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn values_stay_text() {
        for value in ["$(echo no)", "`echo no`", "it's \"so\"", "two\nlines", "\\", "*", "é; exit 1", ""] {
            let text = Script::new("print", "printf %s \"$value\"").with("value", value).text().unwrap();
            let output = Command::new("sh").args(["-c", &text]).output().unwrap();
            assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("\n--homelab--\n{value}"));
        }
    }
}
