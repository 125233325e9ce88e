use age::secrecy::ExposeSecret;
use scenarios::{Lab, Rig};

use crate::{Subject, markers, write_marker};

#[test]
#[ignore = "needs the rig"]
fn slow_what_is_cut_short_lost_or_expired_is_repaired() {
    let rig = Rig::start();
    let subject = Subject::new(&rig);
    let mut lab = subject.lab(&rig, &[13], &[14]);
    lab.append("[secret.db]\nnamespace = 'kube-public'\nsource = { password = 'generate:' }");
    lab.kill_up_after("import the images of a control-plane (");
    lab.kill_up_after("register the Node");
    lab.up(&[]);
    let (cluster, password) = (lab.cluster_id(), lab.ok(&["secret show", "secret.db.password"]).stdout);

    lost_keys_are_read_from_the_cluster(&lab);
    if subject.is_kubeadm() {
        expired_certificates_are_renewed(&rig, &lab);
    }
    lab.kubectl(&["delete", "node", "h14"]);
    lab.up(&[]);
    assert_eq!(lab.node_names(), "h13 h14");

    write_marker(&lab, "before");
    let key = age::pq::Identity::generate();
    let told = lab.ok(&["backup", "--out", "backup.age", "--encrypt-to", &key.to_public().to_string()]).stderr;
    assert!(told.contains("does not hold the contents of volumes"));
    write_marker(&lab, "after");
    rig.wipe(13);
    lab.refuses(&["up", "--yes", "--replace", "h13"], "homelab restore");
    std::fs::remove_dir_all(lab.sandbox().root().join("data/homelab/labs")).unwrap();
    assert_eq!(lab.run(&["restore", "backup.age", "--yes"]).code, 2, "it cannot be read without the key");
    lab.env("SOPS_AGE_KEY", key.to_string().expose_secret());
    lab.refuses(&["restore", "backup.age", "--yes", "--replace", "h13"], "--allow-destroy");
    lab.ok(&["restore", "backup.age", "--yes", "--replace", "h13", "--allow-destroy"]);
    lab.ok(&["plan", "--check"]);
    assert_eq!((lab.cluster_id(), markers(&lab).as_str()), (cluster, "before"));
    assert_eq!(lab.ok(&["secret show", "secret.db.password"]).stdout, password);
    lab.deploy_web();
    lab.assert_web_answers_on("h14");

    rig.remove(14);
    subject.reshape(&lab, &[13], &[]);
    assert!(lab.up(&[]).contains("h14 leaves the cluster, but its host cannot be reset"));
    assert_eq!(lab.node_names(), "h13");
    lab.append("[secret.db]\nnamespace = 'kube-public'\nsource = { password = 'generate:' }");
    lab.ok(&["down", "--yes"]);
    assert_eq!(lab.ok(&["secret show", "secret.db.password"]).stdout, password);
}

fn lost_keys_are_read_from_the_cluster(lab: &Lab) {
    let authority = || lab.kubectl(&["config", "view", "--raw", "-o", "jsonpath={..certificate-authority-data}"]);
    let before = authority();
    std::fs::remove_dir_all(lab.sandbox().root().join("data/homelab/labs")).unwrap();
    assert!(lab.up(&[]).contains("store the keys that were read from a control plane"));
    assert_eq!(authority(), before);
}

fn expired_certificates_are_renewed(rig: &Rig, lab: &Lab) {
    let expire = "cd /etc/kubernetes/pki; for name in apiserver apiserver-kubelet-client; do
        openssl x509 -in $name.crt -CA ca.crt -CAkey ca.key -not_before 20200101000000Z -not_after 20210101000000Z -out new
        mv new $name.crt; done";
    rig.ssh(13, expire);
    scenarios::eventually("the API is refused", 120, || {
        lab.try_kubectl(&["get", "nodes"]).err().ok_or("it is trusted")
    });
    assert!(lab.run(&["status"]).stdout.contains("2021-01-01"));
    assert!(lab.up(&[]).contains("renew the certificates that expire on 2021-01-01"));
    assert!(!lab.ok(&["status"]).stdout.contains("2021"));
}
