//! Reading a value from the environment, a file, an age file or a command.

use std::fs::File;
use std::io::{BufReader, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use age::armor::ArmoredReader;
use anyhow::{Context as _, Result, ensure};
use plan::Fault;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

/// What Kubernetes lets one Secret hold.
const LIMIT: u64 = 1 << 20;
/// Long enough to unlock a password manager.
const COMMAND_DEADLINE: Duration = Duration::from_secs(120);

pub(super) fn env(name: &str) -> Result<Vec<u8>> {
    let unset = || Fault::new(format!("the environment variable {name} is not set")).hint(format!("export {name}"));
    tidy(std::env::var_os(name).ok_or_else(unset)?.into_vec()).with_context(|| format!("env:{name}"))
}

pub(super) fn file(path: &Path) -> Result<Vec<u8>> {
    let read = || read_all(File::open(path)?);
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub(super) fn age(path: &Path) -> Result<Vec<u8>> {
    let decrypt = || {
        let decryptor = age::Decryptor::new_buffered(ArmoredReader::new(File::open(path)?))?;
        let identities = identities()?;
        read_all(decryptor.decrypt(identities.iter().map(|identity| &**identity as &dyn age::Identity))?)
    };
    decrypt().with_context(|| format!("cannot decrypt {}", path.display()))
}

pub(super) async fn command(line: &str, folder: &Path) -> Result<Vec<u8>> {
    let run = async {
        let mut shell = Command::new("sh");
        // What it says on stderr may be secret too, so that is for the user's own terminal.
        shell.args(["-c", line]).current_dir(folder).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = shell.kill_on_drop(true).spawn()?;
        let mut value = Vec::new();
        child.stdout.take().context("no output")?.take(LIMIT + 1).read_to_end(&mut value).await?;
        // One that prints too much is not waited for.
        if value.len() as u64 <= LIMIT {
            let status = child.wait().await?;
            ensure!(status.success(), "{status}");
        }
        tidy(value)
    };
    let result = tokio::time::timeout(COMMAND_DEADLINE, run).await.context("no answer in 2 minutes").flatten();
    result.with_context(|| Fault::new("its command failed").hint("run the command by hand to see what it says"))
}

pub fn identities() -> Result<Vec<Box<dyn age::Identity + Send + Sync>>> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let mut files: Vec<_> =
        ["AGE_IDENTITY_FILE", "SOPS_AGE_KEY_FILE"].into_iter().filter_map(variable).map(PathBuf::from).collect();
    let config = variable("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".config")));
    let usual = config.iter().flat_map(|config| ["age/keys.txt", "sops/age/keys.txt"].map(|file| config.join(file)));
    files.extend(usual.filter(|file| file.exists()));

    let mut identities = Vec::new();
    if let Some(key) = variable("SOPS_AGE_KEY") {
        identities.extend(parse_identities(key.into_vec().as_slice()).context("SOPS_AGE_KEY")?);
    }
    for file in files {
        let read = || parse_identities(File::open(&file)?);
        identities.extend(read().with_context(|| format!("cannot read the age identity {}", file.display()))?);
    }
    let hint = "set AGE_IDENTITY_FILE, or put the key in ~/.config/age/keys.txt";
    ensure!(!identities.is_empty(), Fault::new("there is no age identity").hint(hint));
    Ok(identities)
}

fn parse_identities(text: impl Read) -> Result<Vec<Box<dyn age::Identity + Send + Sync>>> {
    Ok(age::IdentityFile::from_buffer(BufReader::new(text))?.into_identities()?)
}

fn read_all(from: impl Read) -> Result<Vec<u8>> {
    let mut value = Vec::new();
    from.take(LIMIT + 1).read_to_end(&mut value)?;
    tidy(value)
}

/// One line of text loses what an editor or `echo` puts around it. Anything else is kept byte for byte.
fn tidy(value: Vec<u8>) -> Result<Vec<u8>> {
    ensure!(value.len() as u64 <= LIMIT, "the value is larger than 1 MiB");
    let text = std::str::from_utf8(&value).ok();
    let line = text.map(|text| text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']));
    let value = match line {
        Some(line) if !line.contains(char::is_control) => line.as_bytes().to_vec(),
        _ => value,
    };
    ensure!(!value.is_empty(), "the value is empty");
    Ok(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_single_line_is_trimmed() {
        assert_eq!(tidy("\u{feff}pass word \r\n".into()).unwrap(), b"pass word ");
        for exact in [&b"line\nline\n"[..], b"\xff\x00\n"] {
            assert_eq!(tidy(exact.to_vec()).unwrap(), exact);
        }
        assert!(tidy(b"\n".to_vec()).is_err());
    }

    #[tokio::test]
    async fn a_failing_or_endless_command_is_refused_without_its_output() {
        for (line, why) in [("echo hunter2; echo hunter2 >&2; exit 3", "status: 3"), ("yes hunter2", "larger than")] {
            let error = format!("{:#}", command(line, Path::new(".")).await.unwrap_err());
            assert!(error.contains(why) && !error.contains("hunter2"), "{error}");
        }
    }
}
