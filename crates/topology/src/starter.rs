use crate::{Name, Topology};

const CLUSTER: &str = include_str!("../templates/starter.toml");
const WORKERS: &str = include_str!("../templates/starter-workers.toml");

/// A short, commented lab file with 8 GiB of memory in all.
pub fn starter(name: &Name, topology: Topology) -> String {
    let (memory, workers) = match topology {
        Topology::Single => ("8GiB", String::new()),
        Topology::Multi => ("2GiB", WORKERS.replace("{workers}", "3")),
        Topology::Ha => ("2GiB", WORKERS.replace("{workers}", "1")),
    };
    CLUSTER.replace("{name}", name.as_str()).replace("{topology}", topology.as_str()).replace("{memory}", memory)
        + &workers
}
