//! Machines: libvirt and SSH backends, and host preparation.

pub mod host;
pub mod private;
pub mod ssh;
pub mod vm;
