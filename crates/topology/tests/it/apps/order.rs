//! The orders that a lab implies.

use topology::apps::Stage;

use super::*;

#[test]
fn a_block_comes_after_what_it_uses() {
    let apps = topology::load(&repository().join("inventory/mini-pcs")).unwrap().lab.apps;
    let lines = apps.blocks.keys().map(|id| format!("{id}: {}", needs(&apps, id.as_str()).join(", ")));
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"));
}

#[test]
fn workloads_may_call_each_other() {
    let app = |own: &str, other: &str| {
        format!("[workload.{own}]\nimage = 'a:1'\nenv.PEER = '${{service.{other}.host}}'\n[service.{own}]\nport = 80\n")
    };
    let apps = apps(&(app("a", "b") + &app("b", "a")));
    assert_eq!(needs(&apps, "workload.a"), ["service.b", "workload.b"]);
    assert_eq!(needs(&apps, "workload.b"), ["service.a"]);
    assert_eq!(apps.in_order().iter().map(|(depth, ..)| *depth).collect::<Vec<_>>(), [0, 0, 1, 2]);
}

#[test]
fn what_a_pod_network_needs_comes_before_nodes_are_ready() {
    let apps = apps(
        r#"cni = "none"
[secret.key]
namespace = "net"
source.key = "generate:"
[helm.net]
namespace = "net"
chart = "oci://registry.test/net"
version = "1.0.0"
provides = ["pod-network", "policy-enforcer"]
needs = ["secret.key"]
[namespace.shop]
"#,
    );
    let early = apps.blocks.iter().filter(|(_, block)| block.stage == Stage::Network).map(|(id, _)| id.as_str());
    assert_eq!(early.collect::<Vec<_>>(), ["helm.net", "namespace.net", "secret.key"]);
    assert_eq!(needs(&apps, "namespace.shop"), ["helm.net"]);
}

#[test]
fn what_is_external_is_not_owned_and_passes_its_needs_on() {
    let apps = apps(
        r#"[helm.db]
chart = "oci://registry.test/db"
version = "1.0.0"
[external.login]
kind = "Secret"
needs = ["helm.db"]
[workload.web]
image = "a:1"
env.PASSWORD = { secret = "login", key = "any" }
"#,
    );
    assert_eq!(apps.blocks.len(), 2);
    assert_eq!(needs(&apps, "workload.web"), ["helm.db"]);
}
