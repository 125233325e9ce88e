// The helpers of tests may panic too.
#![allow(clippy::unwrap_used)]

mod apps;
mod errors;
mod input;
mod labs;
mod reference;
mod slots;
mod support;
