//! Nothing here enforces policies, so the rules are tested by evaluating them as the NetworkPolicy API defines.

use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde_json::{Value, json};

use super::*;

#[derive(Clone)]
enum End {
    Pod { namespace: String, labels: Value, ports: Value },
    Address(Ipv4Addr),
}

fn pod(namespace: &str, labels: Value) -> End {
    End::Pod { namespace: namespace.into(), labels, ports: Value::Null }
}

fn address(text: &str) -> End {
    End::Address(text.parse().unwrap())
}

fn dns() -> End {
    pod("kube-system", json!({ "k8s-app": "kube-dns" }))
}

fn workload(apps: &Apps, name: &str) -> End {
    let object = object(apps, "Deployment", name);
    let template = &object["spec"]["template"];
    End::Pod {
        namespace: object["metadata"]["namespace"].as_str().unwrap().into(),
        labels: template["metadata"]["labels"].clone(),
        ports: template["spec"]["containers"][0]["ports"].clone(),
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn selects(selector: &Value, labels: &Value) -> bool {
    assert!(selector.as_object().unwrap().keys().all(|key| key == "matchLabels"), "{selector}");
    selector["matchLabels"].as_object().into_iter().flatten().all(|(key, value)| labels[key] == *value)
}

fn is_peer(peer: &Value, policy_namespace: &str, end: &End) -> bool {
    match (end, peer.get("ipBlock")) {
        (End::Address(address), Some(block)) => {
            let net = |net: &Value| net.as_str().unwrap().parse::<Ipv4Net>().unwrap();
            let (whole, except) = (net(&block["cidr"]), list(&block["except"]).iter().map(net).collect::<Vec<_>>());
            assert!(except.iter().all(|it| whole.contains(it) && *it != whole), "the API server refuses {block}");
            whole.contains(address) && !except.iter().any(|it| it.contains(address))
        }
        // Some enforcers match a pod by its address too.
        (End::Pod { .. }, Some(_)) => is_peer(peer, policy_namespace, &address("10.244.1.7")),
        (End::Address(_), None) => false,
        (End::Pod { namespace, labels, .. }, None) => {
            let own = json!({ "kubernetes.io/metadata.name": namespace });
            peer.get("namespaceSelector").map_or(namespace == policy_namespace, |selector| selects(selector, &own))
                && peer.get("podSelector").is_none_or(|selector| selects(selector, labels))
        }
    }
}

/// Whether a connection may leave `from` and enter `to`. The port is `80` or `53/UDP`.
fn reaches(apps: &Apps, from: &End, to: &End, port: &str) -> bool {
    let (number, protocol) = port.split_once('/').unwrap_or((port, "TCP"));
    let number = json!(number.parse::<u16>().unwrap());
    let is_named = |name: &Value| match to {
        End::Pod { ports, .. } => list(ports).iter().any(|it| it["name"] == *name && it["containerPort"] == number),
        End::Address(_) => false,
    };
    let is_port = |it: &Value| it["protocol"] == protocol && (it["port"] == number || is_named(&it["port"]));
    let passes = |end: &End, other: &End, direction: &str, side: &str| {
        let End::Pod { namespace, labels, .. } = end else { return true };
        let policies =
            all_objects(apps).filter(|it| it["kind"] == "NetworkPolicy" && it["metadata"]["namespace"] == *namespace);
        let specs = policies.map(|it| &it["spec"]).filter(|spec| selects(&spec["podSelector"], labels));
        let specs: Vec<_> = specs.filter(|spec| list(&spec["policyTypes"]).contains(&json!(direction))).collect();
        let allows = |rule: &Value| {
            let (peers, ports) = (list(&rule[side]), list(&rule["ports"]));
            (peers.is_empty() || peers.iter().any(|peer| is_peer(peer, namespace, other)))
                && (ports.is_empty() || ports.iter().any(is_port))
        };
        specs.is_empty() || specs.iter().flat_map(|spec| list(&spec[direction.to_lowercase()])).any(allows)
    };
    passes(from, to, "Egress", "to") && passes(to, from, "Ingress", "from")
}

const SHOP: &str = r#"addons = ["traefik", "metallb"]
[addon.metallb]
pool = "192.168.1.60-192.168.1.69"
[namespace.shop]
[namespace.data]
[workload.web]
namespace = "shop"
image = "web:1"
ports = [{ port = 8080, name = "http" }, 9090]
env.DB = "postgres://${service.db.host}:${service.db.port}"
env_from = ["config_map.web"]
egress = ["internet"]
[config_map.web]
namespace = "shop"
data.CACHE = "${service.cache.host}"
[service.web]
namespace = "shop"
ports = [{ port = 80, target_port = "http" }, 9090]
[ingress.web]
namespace = "shop"
host = "shop.test"
service_port = 80
[workload.cache]
namespace = "shop"
image = "cache:1"
[service.cache]
namespace = "shop"
port = 6379
[workload.db]
namespace = "data"
image = "db:1"
[service.db]
namespace = "data"
port = 5432
target_port = 15432
[workload.game]
namespace = "shop"
image = "game:1"
ports = [{ port = 7000, host_port = 7777 }]
egress = ["lan:1883", "api", "203.0.113.9"]
[service.game]
namespace = "shop"
type = "LoadBalancer"
port = "27015/udp"
[workload.guest]
image = "guest:1"
egress = ["service.cache"]
"#;

#[test]
fn default_deny_allows_what_the_lab_implies_and_nothing_else() {
    let apps = apps(SHOP);
    let mut ends: Vec<_> = ["web", "cache", "db", "game", "guest"].map(|name| (name, workload(&apps, name))).into();
    ends.extend([
        ("dns", dns()),
        ("traefik", pod("traefik", json!({}))),
        // It has the labels of web, in another namespace.
        ("impostor", pod("default", json!({ "app.kubernetes.io/name": "web" }))),
        ("internet", address("198.51.100.1")),
        ("listed", address("203.0.113.9")),
        ("lan", address("192.168.1.5")),
        ("link-local", address("169.254.1.1")),
    ]);
    let is_closed = |name: &str| ["web", "cache", "db", "game"].contains(&name);
    for (from, source) in &ends {
        for (to, target) in ends.iter().filter(|(to, _)| to != from && (is_closed(from) || is_closed(to))) {
            for port in [
                "53",
                "53/UDP",
                "80",
                "443",
                "1883",
                "5432",
                "6379",
                "6443",
                "7000",
                "8080",
                "9090",
                "15432",
                "27015",
                "27015/UDP",
            ] {
                let expected = match (*from, *to, port) {
                    (_, "dns", "53" | "53/UDP") => true,
                    ("traefik", "web", "8080") | ("web", "db", "15432") | ("web" | "guest", "cache", "6379") => true,
                    ("web", "internet" | "listed", _) | ("game", "listed", _) | ("game", "lan", "1883") => true,
                    ("game", _, "6443") => !is_closed(to),
                    (_, "game", "27015/UDP" | "7000") => !is_closed(from),
                    _ => false,
                };
                assert_eq!(reaches(&apps, source, target, port), expected, "{from} to {to} on {port}");
            }
        }
    }
    insta::assert_snapshot!(apps.notes.join("\n"));
}

#[test]
fn a_namespace_without_default_deny_gets_no_policy_and_no_enforcer() {
    let open = SHOP.replace(
        "[namespace.shop]\n[namespace.data]",
        "[namespace]\nshop.default_deny = false\ndata.default_deny = false",
    );
    let apps = apps(&open);
    assert!(all_objects(&apps).all(|it| it["kind"] != "NetworkPolicy" && it["kind"] != "DaemonSet"));
    assert!(apps.notes.is_empty());
}

#[test]
fn a_policy_opens_or_closes_just_what_it_says() {
    let apps = apps(
        r#"[workload.a]
image = "a:1"
[workload.b]
image = "b:1"
labels.tier = "back"
[network_policy.b]
pod_selector.tier = "back"
ingress = [{ from = ["workload.a", { namespace = "tools", pod_selector.app = "probe" }], ports = [80] }, { ports = ["9/udp"] }]
egress = []
"#,
    );
    let (a, b) = (workload(&apps, "a"), workload(&apps, "b"));
    assert!(reaches(&apps, &a, &b, "80") && !reaches(&apps, &a, &b, "81"));
    assert!(reaches(&apps, &pod("tools", json!({ "app": "probe" })), &b, "80"));
    assert!(!reaches(&apps, &pod("tools", json!({})), &b, "80"));
    assert!(!reaches(&apps, &pod("default", json!({ "app": "probe" })), &b, "80"));
    assert!(reaches(&apps, &address("198.51.100.1"), &b, "9/UDP"));
    assert!(!reaches(&apps, &b, &a, "80") && reaches(&apps, &a, &dns(), "53"));
    assert_eq!(needs(&apps, "workload.b"), ["network_policy.b"]);
}

#[test]
fn the_database_of_the_example_can_do_its_work() {
    let apps = topology::load(&repository().join("inventory/mini-pcs")).unwrap().lab.apps;
    let postgres = pod("feeds", json!({ "cnpg.io/cluster": "postgres" }));
    assert!(reaches(&apps, &workload(&apps, "miniflux"), &postgres, "5432"));
    assert!(reaches(&apps, &postgres, &postgres, "5432"));
    assert!(reaches(&apps, &pod("cnpg-system", json!({})), &postgres, "8000"));
    assert!(reaches(&apps, &postgres, &address("192.168.1.21"), "6443"));
    assert!(!reaches(&apps, &workload(&apps, "jellyfin"), &postgres, "5432"));
    assert!(reaches(&apps, &pod("traefik", json!({})), &workload(&apps, "jellyfin"), "8096"));
}

#[test]
fn an_ingress_is_open_to_its_controller_or_else_to_all() {
    let lab = SHOP.replace("\"traefik\", ", "");
    let stranger = pod("elsewhere", json!({}));
    let unknown = apps(&lab);
    assert!(reaches(&unknown, &stranger, &workload(&unknown, "web"), "8080"));
    let known = apps(&(lab + "[external.nginx]\nkind = 'IngressClass'\nnamespace = 'nginx'\ndefault = true"));
    assert!(reaches(&known, &pod("nginx", json!({})), &workload(&known, "web"), "8080"));
    assert!(!reaches(&known, &stranger, &workload(&known, "web"), "8080"));
}
