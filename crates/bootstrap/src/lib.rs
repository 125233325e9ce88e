//! Clusters: what a node needs, how it founds, joins and leaves one, and the keys that hold it together.

pub mod api;
mod blueprint;
mod credentials;
mod distribution;
mod etcd;
mod k3s;
mod keys;
mod kubeadm;
pub mod kubeconfig;
pub mod network;
mod parts;
pub mod pki;
pub mod preflight;
mod records;
pub mod vip;

pub use blueprint::{API_PORT, Blueprint, Member, Peer, api_name};
pub use credentials::Credentials;
pub use distribution::{Distribution, Disturbance, NodePart, SNAPSHOT_FILE, Site, distribution};
pub use records::{Fitted, Mark, Membership, Place, Renewing, Shape};
