//! Whether a host can become a node. Pure, and checked before anything is changed.

use provision::host::{Cgroups, Facts, Package};
use topology::{Arch, Distribution, Lab, Role, Version};

const MIN_CONTROL_PLANE_CPUS: u32 = 2;
const MIN_CONTROL_PLANE_MIB: u64 = 1700;
const MIN_FREE_MIB: u64 = 3072;
const MAX_CLOCK_SKEW_SECONDS: u64 = 120;
const NO_CGROUP_V1_FROM: Version = Version::new(1, 35, 0);
const OTHER_RUNTIMES: [&str; 7] = [
    "containerd.service",
    "crio.service",
    "docker.service",
    "k3s-agent.service",
    "k3s.service",
    "kubelet.service",
    "snap.docker.dockerd.service",
];
const FIREWALLD: &str = "firewalld.service";
const PACKAGE_MANAGERS: [&str; 2] = ["apt-get", "dnf"];

/// Adds what `problems` looks at.
pub fn extend(probe: &mut provision::host::Probe) {
    probe.units.extend(OTHER_RUNTIMES.into_iter().chain([FIREWALLD]));
    probe.commands.extend(PACKAGE_MANAGERS);
}

/// Each problem of a host that the lab has not marked yet, with its remedy.
pub fn problems(lab: &Lab, role: Role, packages: &[Package], host: &Facts) -> Vec<String> {
    if host.kernel != "Linux" || !host.systemd {
        return vec![format!("it runs {:?} without systemd; a node needs Linux with systemd", host.kernel)];
    }
    let mut problems = Vec::new();
    let mut check = |bad: bool, problem: String| problems.extend(bad.then_some(problem));
    let list = |items: Vec<&str>| items.join(", ");

    check(
        Arch::from_uname(&host.processor).is_none(),
        format!("its processor is {:?}; install a 64-bit system (amd64 or arm64)", host.processor),
    );
    let has_minimum = role == Role::ControlPlane && lab.cluster.distribution == Distribution::Kubeadm;
    check(
        has_minimum && (host.cpus < MIN_CONTROL_PLANE_CPUS || host.memory_mib < MIN_CONTROL_PLANE_MIB),
        format!(
            "it has {} cpus and {} MiB; a control plane needs {MIN_CONTROL_PLANE_CPUS} and {MIN_CONTROL_PLANE_MIB}",
            host.cpus, host.memory_mib
        ),
    );
    check(
        host.free_mib < MIN_FREE_MIB,
        format!("/var/lib has {} MiB free; make room for at least {MIN_FREE_MIB}", host.free_mib),
    );
    check(
        host.clock_skew_seconds.unsigned_abs() > MAX_CLOCK_SKEW_SECONDS,
        format!(
            "its clock is {} s off this machine's; run `timedatectl set-ntp true` on the one that is wrong",
            host.clock_skew_seconds.unsigned_abs()
        ),
    );
    check(
        host.cgroups.is_none(),
        "its memory cgroup is off; add `cgroup_enable=memory` to the kernel's command line \
         (/boot/firmware/cmdline.txt on a Raspberry Pi) and reboot"
            .into(),
    );
    check(
        host.cgroups == Some(Cgroups::V1)
            && lab.cluster.version >= NO_CGROUP_V1_FROM
            && lab.settings.kubelet.get("failCgroupV1") != Some(&false.into()),
        "it uses cgroup v1, which Kubernetes 1.35 and later refuse; boot it with `systemd.unified_cgroup_hierarchy=1`"
            .into(),
    );
    check(host.default_route.is_none(), "it has no IPv4 default route, which Services need; add one".into());
    for (what, range) in [("pod_cidr", lab.cluster.pod_cidr), ("service_cidr", lab.cluster.service_cidr)] {
        for interface in &host.interfaces {
            check(
                range.contains(&interface.address.addr()) || interface.address.contains(&range.addr()),
                format!("{} on {} overlaps {range}; set another {what}", interface.address, interface.name),
            );
        }
    }

    let running: Vec<_> = OTHER_RUNTIMES.into_iter().filter(|unit| host.units.contains(*unit)).collect();
    check(
        !running.is_empty(),
        format!("it runs {}, which the lab would break; uninstall that, or use another host", list(running)),
    );
    check(
        !host.paths.is_empty(),
        format!(
            "it has files of another Kubernetes or container runtime, which are never overwritten; remove {}",
            list(host.paths.iter().map(String::as_str).collect())
        ),
    );
    let ports: &[u16] = if role == Role::ControlPlane { &[2379, 2380, 6443, 10250, 10257, 10259] } else { &[10250] };
    for port in ports {
        check(host.listening.contains(port), format!("port {port} is in use; `ss -ltnp` there shows by what"));
    }
    check(host.ufw, "ufw is on, and would block the cluster's traffic; run `ufw disable`".into());
    check(
        host.units.contains(FIREWALLD),
        "firewalld is on, and would block the cluster's traffic; run `systemctl disable --now firewalld`".into(),
    );
    let missing: Vec<_> =
        packages.iter().map(|package| package.command).filter(|command| !host.commands.contains(*command)).collect();
    check(
        !missing.is_empty() && !PACKAGE_MANAGERS.iter().any(|manager| host.commands.contains(*manager)),
        format!("it has neither apt-get nor dnf; install {} yourself", list(missing)),
    );
    problems
}
