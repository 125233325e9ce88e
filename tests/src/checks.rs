//! What scenarios ask of a lab again and again.

use serde_json::Value;

use crate::{Lab, eventually};

const WEB: &str = include_str!("../fixtures/web.yaml");

impl Lab<'_> {
    /// `up`, which must leave nothing to do. Returns the plan that it printed.
    #[track_caller]
    pub fn up(&self, more: &[&str]) -> String {
        let plan = self.ok(&[&["up", "--yes"], more].concat()).stdout;
        self.ok(&["plan", "--check"]);
        plan
    }

    /// The command must exit 1, and say this.
    #[track_caller]
    pub fn refuses(&self, args: &[&str], reason: &str) {
        let output = self.run(args);
        let said = output.stderr.contains(reason) || output.stdout.contains(reason);
        assert!(output.code == 1 && said, "expected {reason:?} from {output}");
    }

    /// The ids of the pending steps with this effect.
    pub fn steps(&self, effect: &str) -> Vec<String> {
        let plan = self.plan();
        let steps = plan["steps"].as_array().into_iter().flatten().filter(|step| step["effect"] == effect);
        steps.filter_map(|step| step["id"].as_str().map(str::to_owned)).collect()
    }

    #[track_caller]
    pub fn get(&self, what: &[&str]) -> Value {
        serde_json::from_str(&self.kubectl(&[&["get", "-o", "json"], what].concat())).expect("kubectl prints JSON")
    }

    pub fn node_names(&self) -> String {
        self.kubectl(&["get", "nodes", "-o", "jsonpath={.items[*].metadata.name}"])
    }

    /// Differs between any two clusters.
    pub fn cluster_id(&self) -> String {
        self.kubectl(&["get", "namespace", "kube-system", "-o", "jsonpath={.metadata.uid}"])
    }

    /// The Service `web`, which answers "hello" from two pods under a disruption budget.
    pub fn deploy_web(&self) {
        self.apply(WEB);
        self.kubectl(&["rollout", "status", "deployment/web", "--timeout", "180s"]);
    }

    /// What a script printed in a new pod on this node. It gets one try.
    #[track_caller]
    pub fn in_new_pod(&self, node: &str, script: &str) -> String {
        let container =
            serde_json::json!({"name": "once", "image": "example.test/busybox:1", "command": ["sh", "-ec", script]});
        let spec = serde_json::json!({"nodeName": node, "restartPolicy": "Never", "containers": [container]});
        self.apply(
            &serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "once"}, "spec": spec})
                .to_string(),
        );
        let phase = eventually("the pod ends", 120, || {
            let phase = self.kubectl(&["get", "pod", "once", "-o", "jsonpath={.status.phase}"]);
            if matches!(phase.as_str(), "Succeeded" | "Failed") { Ok(phase) } else { Err(phase) }
        });
        let printed = self.kubectl(&["logs", "once"]);
        self.kubectl(&["delete", "pod", "once"]);
        assert!(phase == "Succeeded", "`{script}` failed on {node}: {printed}");
        printed
    }

    #[track_caller]
    pub fn assert_web_answers_on(&self, node: &str) {
        assert_eq!(self.in_new_pod(node, "wget -T 10 -qO- http://web.default.svc.cluster.local"), "hello\n");
    }
}
