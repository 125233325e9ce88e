//! Errors and warnings.

use super::*;

const WEB: &str = "[workload.web]\nimage = 'web:1'\n";
const SERVED: &str = "[workload.web]\nimage = 'web:1'\n[service.web]\nport = 80\n";
const CHART: &str = "[helm.a]\nchart = 'a'\nrepo = 'https://charts.test'\n";

#[test]
fn each_mistake_has_one_message() {
    let cases = [
        format!("{WEB}namespace = 'shop'"),
        format!("{WEB}mounts = [{{ path = '/a', volume = 'data' }}]"),
        format!("{WEB}env_from = ['config_map.app']"),
        format!("{WEB}env.A = {{ secret = 'db', key = 'pass' }}\n[secret.db]\nsource.password = 'generate:'"),
        format!("{WEB}env.A = '${{secret.db.a}}'\n[secret.db]\nnamespace = 'kube-system'\nsource.a = 'generate:'"),
        format!("{WEB}env.A = 'x${{secret.db.a}}'\n[secret.db]\nsource.a = 'generate:'"),
        format!("{WEB}env.A = '${{secret.db.source.a}}'\n[secret.db]\nsource.a = 'generate:'"),
        format!("{WEB}env.A = 1.10"),
        format!("{WEB}command = ['sh', '-c', 'echo ${{HOME}}']"),
        format!("{WEB}namespace = '${{namespace.shop.name}}'"),
        format!("{WEB}env.A = '${{workload.wep.image}}'"),
        format!("{WEB}env.A = '${{workload.web.imag}}'"),
        format!("{WEB}env.A = '${{workload.web.env.A}}'"),
        format!("{WEB}env.A = '${{config_map.a.name}}'\n[config_map.a]\nneeds = ['workload.web']"),
        format!("{WEB}needs = ['a']\n[config_map.a]"),
        format!("{WEB}replicas = 101"),
        format!("{WEB}kind = 'DaemonSet'\nreplicas = 1"),
        format!("{WEB}kind = 'CronJob'"),
        format!("{WEB}kind = 'CronJob'\nschedule = '0 24 * * *'"),
        format!("{WEB}liveness.http = '/'"),
        format!("{WEB}egress = ['interent']"),
        format!("{WEB}egress = ['service.db']"),
        format!("{WEB}resources.limits.memroy = '1G'"),
        format!("{WEB}resources = {{ requests.memory = '2G', limits.memory = '1G' }}"),
        format!("{WEB}labels.'app.kubernetes.io/name' = 'site'"),
        format!("{WEB}[workload.two]\nname = 'web'\nimage = 'web:1'"),
        format!("{WEB}[workload.two]\nname = 'web'\nkind = 'Job'\nimage = 'web:1'"),
        "[workload.web]\n[service.web]\nport = 80".to_owned(),
        "[service.web]\nport = 80".to_owned(),
        format!("{WEB}[service.web]\nport = 80\nselector.app = 'web'"),
        format!("{SERVED}target_port = 'http'"),
        format!("{SERVED}ip = '192.168.1.9'"),
        format!("{SERVED}[ingress.web]\nhost = 'a.test'\nservice_port = 8080"),
        format!("{SERVED}[ingress.web]\nnamespace = 'kube-system'\nhost = 'a.test'\nservice = 'web'"),
        format!("{SERVED}[ingress.web]\nhost = 'https://a.test'"),
        format!("{SERVED}[ingress.web]\nhost = 'a.test'\ntls_secret = 'cert'"),
        "[volume.a]".to_owned(),
        "[volume.a]\nsize = '2TiB'".to_owned(),
        "[volume.a]\nnfs = 'nas:/a'\nsize = '1G'".to_owned(),
        "[namespace.kube-system]".to_owned(),
        "[network_policy.a]\ningress = [{ from = [] }]".to_owned(),
        "cni = 'none'\n[network_policy.a]\ningress = []".to_owned(),
        "[manifest.a]\npath = '/nowhere.yaml'".to_owned(),
        CHART.to_owned(),
        format!("{CHART}version = '^1.2'"),
        format!("{CHART}version = '1.2.3'\nusername = 'me'"),
        "[helm.a]\nchart = '/nowhere'".to_owned(),
        "addons = ['traefik']\n[helm.traefik]\nnamespace = 'traefik'\nchart = 'oci://r.test/a'\nversion = '1'"
            .to_owned(),
        "addons = ['metalb']".to_owned(),
        "addons = ['cilium']".to_owned(),
        "addons = ['metallb']".to_owned(),
        "[addon.traefik]".to_owned(),
        "addons = ['traefik']\n[addon.traefik]\npool = '192.168.1.9'".to_owned(),
        format!(
            "addons = ['metallb']\n[addon.metallb]\npool = '192.168.1.9'\n{SERVED}type = 'LoadBalancer'\nip = '192.168.1.8'"
        ),
    ];
    let messages = cases.map(|blocks| {
        let errors = errors(&blocks);
        assert_eq!(errors.lines().filter(|line| line.starts_with("acme.toml")).count(), 1, "{errors}");
        errors
    });
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn each_warning_has_a_code_that_a_block_or_its_namespace_can_allow() {
    let blocks = |allow: &str| {
        format!(
            r#"[workload.web]
{allow}
image = "registry.test:5000/web"
replicas = 2
devices = ["/dev/dri"]
egress = ["lan"]
mounts = [{{ path = "/data", volume = "data" }}]
[volume.data]
{allow}
size = "1GiB"
[service.web]
{allow}
type = "LoadBalancer"
port = 80
[ingress.web]
{allow}
host = "a.test"
[argocd_application.a]
{allow}
namespace = "default"
repo_url = "https://example.org/a.git"
path = "."
"#
        )
    };
    let warnings = |blocks: &str| load_with(blocks, &[]).unwrap().1;
    let all = warnings(&blocks(""));
    insta::assert_snapshot!(all);
    let codes: Vec<_> = all
        .lines()
        .filter_map(|line| line.strip_suffix(']')?.rsplit_once(" ["))
        .map(|it| it.1)
        .filter(|it| !it.contains('.'))
        .collect();
    assert_eq!(codes.len(), 10);
    for code in &codes {
        let rest = warnings(&blocks(&format!("allow = ['{code}']")));
        assert!(codes.iter().all(|other| rest.contains(&format!("[{other}]")) == (other != code)), "{code}: {rest}");
    }
    assert_eq!(warnings(&format!("{}[namespace.default]\ndefault_deny = false\nallow = {codes:?}", blocks(""))), "");
}

#[test]
fn a_tag_floats_unless_it_names_a_version_or_a_digest() {
    for (image, floats) in [
        ("a", true),
        ("a:latest", true),
        ("a:stable", true),
        ("r:5000/a", true),
        ("r:5000/a:1.2", false),
        ("a:latest@sha256:0", false),
    ] {
        let (_, warnings) = load_with(&format!("[workload.a]\nimage = '{image}'"), &[]).unwrap();
        assert_eq!(warnings.contains("[floating-tag]"), floats, "{image}");
    }
}
