// The helpers of tests may panic too.
#![allow(clippy::unwrap_used)]

mod apps;
mod errors;
mod input;
mod k3s;
mod labs;
mod reference;
mod slots;
mod support;
