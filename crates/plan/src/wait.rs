use std::time::Duration;

use crate::Context;

/// One look at something that a step waits for.
pub enum Poll<T> {
    Ready(T),
    /// Says what was seen instead.
    Pending(String),
}

/// Looks until the answer is ready. The step's deadline ends the wait, and quotes what was last seen.
pub async fn wait_until<T, F>(context: &Context, every: Duration, mut look: impl FnMut() -> F) -> anyhow::Result<T>
where
    F: Future<Output = anyhow::Result<Poll<T>>>,
{
    loop {
        match look().await? {
            Poll::Ready(value) => return Ok(value),
            Poll::Pending(seen) => context.status(seen),
        }
        tokio::time::sleep(every).await;
    }
}
