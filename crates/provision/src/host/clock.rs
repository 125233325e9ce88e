//! A guest's clock stands still while its VM does.

use anyhow::{Context as _, Result};
use jiff::Timestamp;
use plan::Context;

use crate::ssh::{Connection, Script};

const CLOSE_ENOUGH_MS: u64 = 1000;

/// Sets the clock to this machine's. It is moved by a difference, so the time that a script takes to start is no error.
pub async fn set_clock(host: &Connection, context: &Context) -> Result<()> {
    let (mut seen_ms, mut shift_ms) = (0_i64, 0);
    loop {
        let script = Script::new("set the clock", include_str!("../../scripts/clock.sh"));
        let shown = host.run(script.with("seen_ms", seen_ms).with("shift_ms", shift_ms)).await?;
        seen_ms = shown.trim().parse().context("cannot read the guest's clock")?;
        shift_ms = Timestamp::now().as_millisecond().saturating_sub(seen_ms);
        if shift_ms.unsigned_abs() < CLOSE_ENOUGH_MS {
            return Ok(());
        }
        context.status(format!("moving the clock by {} s", shift_ms / 1000));
    }
}
