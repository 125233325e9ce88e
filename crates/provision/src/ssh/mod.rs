//! One SSH connection to a host, on which scripts run as root.

mod auth;
mod connection;
mod destination;
mod known_hosts;
mod script;

pub use auth::{generate_key, public_key_of, user_public_keys};
pub use connection::Connection;
pub use destination::Destination;
pub use known_hosts::NewHostKey;
pub use script::Script;
