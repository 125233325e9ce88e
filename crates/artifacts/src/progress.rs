use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use plan::Context;

const INTERVAL: Duration = Duration::from_millis(100);

/// Reports the sum of the files that make up one download, at most once in each interval and at each file's end.
pub(crate) struct Progress<'a> {
    pub cx: &'a Context,
    /// The size of all files together, where that is known beforehand.
    total: Option<u64>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    files: HashMap<OsString, u64>,
    reported: Option<Instant>,
}

impl<'a> Progress<'a> {
    pub fn new(cx: &'a Context, total: Option<u64>) -> Self {
        Self { cx, total, state: Mutex::default() }
    }

    pub fn update(&self, name: impl AsRef<OsStr>, bytes: u64, size: Option<u64>) {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.files.insert(name.as_ref().to_owned(), bytes);
        if Some(bytes) == size || state.reported.is_none_or(|at| at.elapsed() >= INTERVAL) {
            state.reported = Some(Instant::now());
            self.cx.transfer(state.files.values().sum(), self.total.or(size));
        }
    }
}
