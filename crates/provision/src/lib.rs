//! Machines: libvirt and SSH backends, and host preparation.

pub mod vm;
