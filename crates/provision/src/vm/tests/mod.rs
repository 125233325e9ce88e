#[cfg(feature = "libvirt")]
mod driver;
mod formats;
mod lab;
mod planning;
mod power;

use topology::Owner;

fn owner(lab: &str) -> Owner {
    Owner { lab: lab::name(lab), id: lab::name("k3x9"), file: "/labs/acme.toml".into() }
}
