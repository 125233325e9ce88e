use crate::support::{k3s, kubeadm, load, tree};

fn off(rest: &str) -> Vec<String> {
    load(&k3s("k8s-single", rest)).unwrap().apps.bundled_off.into_iter().collect()
}

#[test]
fn a_bundled_component_gives_way_to_the_labs_own() {
    assert!(off("").is_empty());
    assert!(off("[external.traefik]\nkind = 'IngressClass'").is_empty());
    assert_eq!(off("[k3s]\ndisable = 'traefik'"), ["traefik"]);
    assert_eq!(off("addons = ['longhorn']"), ["local-storage"]);
    assert_eq!(
        off("addons = ['traefik', 'metallb', 'local-path', 'metrics-server']\n[addon.metallb]\npool = '10.0.0.0/28'"),
        ["local-storage", "metrics-server", "servicelb", "traefik"]
    );
}

#[test]
fn blocks_can_use_the_bundled_components_that_are_on() {
    let warnings = |rest: &str| {
        let blocks = "[namespace.shop]\n[volume.data]\nsize = '1GiB'\n\
            [workload.web]\nnamespace = 'shop'\nimage = 'web:1'\n\
            [service.web]\nnamespace = 'shop'\nport = 80\ntype = 'LoadBalancer'\n\
            [ingress.web]\nnamespace = 'shop'\nhost = 'web.example'\nservice = 'web'\nservice_port = 80\n";
        let root = tree(&[("acme.toml", &k3s("k8s-single", &format!("{blocks}{rest}")))]);
        let warnings = topology::load(&root.path().join("acme.toml")).unwrap().warnings.to_string();
        ["storage class", "ingress class", "wait for an address"].map(|lack| warnings.contains(lack))
    };
    assert_eq!(warnings(""), [false; 3]);
    assert_eq!(warnings("[k3s]\ndisable = ['local-storage', 'traefik', 'servicelb']"), [true; 3]);
}

#[test]
fn a_setting_that_k3s_would_ignore_is_refused() {
    let mistakes = [
        "[k3s]\ntls-sans = ['a']",
        "[k3s]\nnode-ip = '10.0.0.1'",
        "[k3s]\ncluster-cidr = '10.42.0.0/16'",
        "[k3s]\ndatastore-endpoint = 'postgres://db'",
        "[k3s]\ndisable = ['coredns']",
        "[k3s]\nkubelet-arg = { v = 2 }",
        "[k3s]\nflannel-backend = 'none'",
        "cni = 'cilium'\n[k3s]\nflannel-backend = 'vxlan'",
        "[k3s]\nkube-proxy-arg = ['v=2']\n[kube_proxy]\nmode = 'ipvs'",
        "[containerd]\nenable_cdi = true",
        "[versions]\ncontainerd = '2.3.4'",
        "[versions]\ncni_plugins = '1.9.1'",
    ];
    let old = k3s("k8s-single", "[kubelet]\nmaxPods = 50").replace("v1.33.4", "v1.31.9");
    let labs = mistakes.map(|rest| k3s("k8s-single", rest)).into_iter();
    let labs = labs.chain([old, kubeadm("k8s-single", "[versions]\nk3s = 2")]);
    insta::assert_snapshot!(labs.map(|lab| load(&lab).unwrap_err()).collect::<Vec<_>>().join("\n"));
}
