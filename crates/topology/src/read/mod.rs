//! Reads TOML into typed blocks, and remembers where each value was written.
//!
//! A block is declared once, with [`block!`]. That one declaration parses it, checks its bounds and describes it in
//! the JSON Schema, from which the reference page is made.
//!
//! ```text
//! block! {
//!     pub struct Volume includes common: Common {     // `includes` is optional, and shares fields among blocks
//!         /// A plain type is required. `At` keeps the place, for a later `report.error(&x.place, ..)`.
//!         namespace: At<Name>,
//!         /// A default is written as a user would write it.
//!         size: Gib<1, 1024> = "10GiB",
//!         /// An `Option`, a list, a map or a block with nothing required can be left out.
//!         r#type: Option<Kind>,
//!     }
//! }
//! choice! { pub enum Kind { Fast = "fast", Slow = "slow" } }
//! ```
//!
//! Reading goes on after an error, so that all errors come together: a bad value counts as left out, and a block that
//! lacks a required value is dropped. Ask [`Report::is_broken`] before complaining that something is missing.

mod block;
mod choice;
mod field;
mod item;
mod place;
mod report;
mod scalar;
mod secret;
mod size;

pub use block::{Block, Member, Needed, block_schema, read_block};
pub use choice::{nearest, read_choice, suggestion};
pub use field::{At, Field};
pub use item::{Item, MAX_DEPTH, Raw, Table};
pub use place::{Place, Source};
pub use report::{Diagnostic, Diagnostics, Report};
pub use scalar::Int;
pub use size::{Gib, Mib};

pub(crate) use block::block;
pub(crate) use choice::choice;
pub(crate) use scalar::text_field;
