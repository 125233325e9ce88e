use std::fmt;
use std::io::{Seek, Write};
use std::path::PathBuf;
use std::process::Command;

/// How a program ended, and what it printed.
#[derive(Debug, Clone)]
pub struct Output {
    /// -1 if a signal ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
    command: String,
}

impl Output {
    /// The standard output of a program that succeeded, as [`eventually`](crate::eventually) wants it.
    pub fn result(self) -> Result<String, Self> {
        if self.code == 0 { Ok(self.stdout) } else { Err(self) }
    }

    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.code == 0, "{self}");
        self
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}` exited {}\n--- stdout\n{}\n--- stderr\n{}", self.command, self.code, self.stdout, self.stderr)
    }
}

pub(crate) fn run(command: &mut Command, input: &str) -> Output {
    let words = [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy());
    let shown = words.collect::<Vec<_>>().join(" ");
    // A file, unlike a pipe, cannot block on a program that prints before it reads.
    let mut stdin = tempfile::tempfile().expect("a temporary file");
    stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).expect("room for the input");
    let output = command.stdin(stdin).output().unwrap_or_else(|error| panic!("cannot run `{shown}`: {error}"));
    Output {
        code: output.status.code().unwrap_or(-1),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        command: shown,
    }
}

/// The binary of the profile that the running test was built in: `PROFILE/deps/TEST` gives `PROFILE/homelab`.
pub(crate) fn homelab() -> PathBuf {
    let test = std::env::current_exe().expect("the test's own path");
    let binary = test.ancestors().nth(2).expect("a test runs from a target folder").join("homelab");
    assert!(binary.is_file(), "{} is missing: run `cargo build` first, or use tests/run", binary.display());
    binary
}
