use scenarios::{Lab, Rig};
use serde_json::{Value, json};

use crate::Subject;

#[test]
#[ignore = "needs the rig"]
fn slow_settings_are_applied_and_taken_back() {
    let rig = Rig::start();
    let subject = Subject::new(&rig);
    let lab = subject.lab(&rig, &[11], &[12]);
    lab.up(&[]);
    lab.deploy_web();
    lab.kubectl(&["label", "node", "h12", "by=hand"]);

    lab.append("[workers]\nlabels = { tier = 'apps' }\ntaints = ['slow=yes:PreferNoSchedule']");
    lab.append("[registry.'other.test']\nmirror = 'http://10.77.0.1:5000'");
    lab.edit("[kubelet]", "[kubelet]\nmaxPods = 99");
    if subject.is_kubeadm() {
        lab.edit("[kubeadm]", "[kubeadm]\netcd_version = '3.5.16'\ncert_sans = ['lab.example']\napi_server_args = { service-node-port-range = '8000-9000' }");
        lab.edit("[kube_proxy]", "[kube_proxy]\nmetricsBindAddress = '0.0.0.0:10249'");
        lab.edit("[containerd]", "[containerd]\nmax_container_log_line_size = 4096");
    } else {
        lab.append("[k3s]\ntls-san = ['lab.example']\nservice-node-port-range = '8000-9000'");
    }
    assert!(lab.up(&[]).contains("kubelet.maxPods: (none) → 99"));

    let worker = lab.get(&["node", "h12"]);
    assert_eq!(worker["metadata"]["labels"]["tier"], "apps");
    assert_eq!(worker["spec"]["taints"], json!([{"key": "slow", "value": "yes", "effect": "PreferNoSchedule"}]));
    assert_eq!(max_pods(&lab), 99);
    lab.kubectl(&["create", "service", "nodeport", "low", "--tcp", "80", "--node-port", "8080"]);
    lab.kubectl(&["get", "nodes", "--tls-server-name", "lab.example"]);
    lab.kubectl(&[
        "run",
        "mirrored",
        "--image",
        "other.test/busybox:1",
        "--restart",
        "Never",
        "--attach",
        "--rm",
        "--",
        "true",
    ]);
    if subject.is_kubeadm() {
        assert!(rig.ssh(11, "curl -s http://10.77.0.22:10249/proxyMode").contains("iptables"));
        assert!(rig.ssh(11, "cat /etc/kubernetes/manifests/etcd.yaml").contains("etcd:3.5.16-0"));
        assert!(rig.ssh(12, "containerd config dump").contains("max_container_log_line_size = 4096"));

        // A setting that stops the API server is taken back without it.
        rig.ssh(11, "sed -i 's/service-node-port-range/no-such-flag/' /etc/kubernetes/manifests/kube-apiserver.yaml");
        scenarios::eventually("the API stops", 120, || lab.try_kubectl(&["get", "nodes"]).err().ok_or("it answers"));
    }

    subject.reshape(&lab, &[11], &[12]);
    lab.up(&[]);
    let worker = lab.get(&["node", "h12"]);
    let labels = &worker["metadata"]["labels"];
    assert_eq!(
        (&labels["tier"], &labels["by"], &worker["spec"]["taints"]),
        (&Value::Null, &json!("hand"), &Value::Null)
    );
    assert_eq!(max_pods(&lab), 110);
    assert!(lab.try_kubectl(&["get", "nodes", "--tls-server-name", "lab.example"]).is_err());

    lab.edit("[cluster]", "[cluster]\npod_cidr = '10.200.0.0/16'");
    lab.refuses(&["plan"], "pod_cidr cannot change");
}

fn max_pods(lab: &Lab) -> Value {
    let config: Value =
        serde_json::from_str(&lab.kubectl(&["get", "--raw", "/api/v1/nodes/h12/proxy/configz"])).unwrap();
    config["kubeletconfig"]["maxPods"].clone()
}
