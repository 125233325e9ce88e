use std::io::{IsTerminal, stdin};

use anyhow::Result;

pub fn is_possible() -> bool {
    stdin().is_terminal()
}

pub fn ask(question: &str) -> Result<String> {
    eprint!("{question} ");
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    Ok(answer.trim().to_lowercase())
}

pub fn confirm(question: &str) -> Result<bool> {
    Ok(matches!(ask(&format!("{question} [y/N]"))?.as_str(), "y" | "yes"))
}
