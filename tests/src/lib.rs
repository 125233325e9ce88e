//! A harness for tests that drive the real binary. Whatever goes wrong in it fails the test, by a panic.

mod checks;
mod command;
mod hosts;
mod k3s;
mod lab;
mod rig;
mod sandbox;

use std::fmt::Display;
use std::time::{Duration, Instant};

pub use command::Output;
pub use hosts::{node, plumbing};
pub use lab::Lab;
pub use rig::Rig;
pub use sandbox::Sandbox;

/// Tries until `attempt` succeeds. Past the deadline, fails the test with the last error.
#[track_caller]
pub fn eventually<T, E: Display>(what: &str, seconds: u64, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) if Instant::now() >= deadline => panic!("{what}: not within {seconds} s; last saw: {error}"),
            Err(_) => std::thread::sleep(Duration::from_millis(500)),
        }
    }
}
