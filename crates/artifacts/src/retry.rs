//! How long to wait for a server, and which failures are worth another try.

use std::time::Duration;

use anyhow::Result;
use backon::{ExponentialBuilder, Retryable};
use plan::Context;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The longest silence in the middle of a request. A slow download has no limit.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(if cfg!(test) { 5 } else { 30 });
const FIRST_DELAY: Duration = Duration::from_millis(if cfg!(test) { 1 } else { 500 });
const RETRIES: usize = 4;

/// Marks a failure that may pass. It reads the same as the error inside.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
struct Transient(anyhow::Error);

pub(crate) fn transient(error: impl Into<anyhow::Error>) -> anyhow::Error {
    Transient(error.into()).into()
}

pub(crate) fn is_transient(error: &anyhow::Error) -> bool {
    error.is::<Transient>()
}

pub(crate) async fn retry<T, F: Future<Output = Result<T>>>(cx: &Context, attempt: impl FnMut() -> F) -> Result<T> {
    attempt
        .retry(ExponentialBuilder::new().with_min_delay(FIRST_DELAY).with_max_times(RETRIES).with_jitter())
        .when(is_transient)
        .notify(|error, _| cx.status(format!("trying again: {error:#}")))
        .await
}
