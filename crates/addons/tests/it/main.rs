//! Planning without a cluster. What needs one is in the workspace's `tests/tests/apps.rs`.

use addons::{Action, Cluster, Secrets, Workspace, secret};
use plan::{Draft, Fact, Note, Plan};
use secrecy::ExposeSecret;
use tempfile::TempDir;
use topology::Lab;

const LAB: &str = r#"
[cluster]
distribution = "kubeadm"
topology = "k8s-single"
version = "v1.33.4"

[secret.db]
source = { password = "generate:", token = "file:token" }

[operator.postgres]
namespace = "db"
chart = "postgres"
repo = "https://charts.example.test"
version = "1.2.3"
resources = [{ apiVersion = "example.test/v1", kind = "Database", metadata = { name = "photos" } }]
needs = ["secret.db"]
"#;

struct Setup {
    folder: TempDir,
    lab: Lab,
}

impl Setup {
    fn new() -> anyhow::Result<Self> {
        let folder = TempDir::new()?;
        std::fs::write(folder.path().join("token"), "hunter2")?;
        std::fs::write(folder.path().join("acme.toml"), LAB)?;
        let loaded = topology::load(&folder.path().join("acme.toml")).map_err(|errors| anyhow::anyhow!("{errors}"))?;
        Ok(Self { folder, lab: loaded.lab })
    }

    fn secrets(&self) -> Secrets {
        Secrets::new(self.folder.path().join("data"))
    }

    async fn plan(&self, cluster: Fact<&Cluster>) -> anyhow::Result<Draft<Action>> {
        let cache = artifacts::Cache::new(self.folder.path().join("cache"), None, Default::default());
        let facts = addons::observe(&self.lab, &Workspace { cache, secrets: self.secrets() }, cluster).await?;
        addons::plan(&self.lab, &facts, false)
    }
}

#[tokio::test]
async fn an_operator_is_planned_before_its_cluster_exists_and_nothing_is_written() {
    let setup = Setup::new().unwrap();
    let plan = Plan::new(setup.plan(Fact::Absent).await.unwrap().steps).unwrap();
    let lines = plan.steps().iter().map(|step| {
        let needs: Vec<_> = step.needs.iter().map(|need| need.as_str()).collect();
        let changes: Vec<_> = step.changes.iter().map(|change| change.field.as_str()).collect();
        format!("{} {:?} after {needs:?}: {changes:?}", step.id, step.action.phase())
    });
    insta::assert_snapshot!(lines.collect::<Vec<_>>().join("\n"), @r#"
    download/helm Local after []: []
    download/operator.postgres Local after []: []
    namespace.db Apps after []: ["Namespace db"]
    secret.db Apps after []: ["Secret default/db"]
    operator.postgres Apps after ["download/helm", "download/operator.postgres", "namespace.db", "secret.db"]: ["release db/postgres", "Database db/photos"]
    "#);
    assert_eq!(std::fs::read_dir(setup.folder.path()).unwrap().count(), 2);

    // With no cluster there is no salt, so the hash must not depend on a secret value at all.
    std::fs::write(setup.folder.path().join("token"), "another").unwrap();
    assert_eq!(Plan::new(setup.plan(Fact::Absent).await.unwrap().steps).unwrap().hash(&()), plan.hash(&()));
}

#[tokio::test]
async fn an_unknown_cluster_holds_everything() {
    let draft = Setup::new().unwrap().plan(Fact::Unknown("no route".into())).await.unwrap();
    assert!(draft.steps.is_empty());
    assert_eq!(draft.notes, [Note::Held("apps are left alone: no route".into())]);
}

#[tokio::test]
async fn a_missing_source_is_an_error_that_names_its_place() {
    let setup = Setup::new().unwrap();
    std::fs::remove_file(setup.folder.path().join("token")).unwrap();
    let error = setup.plan(Fact::Absent).await.unwrap_err().to_string();
    assert!(error.starts_with("secret.db.token: cannot read "), "{error}");
}

#[tokio::test]
async fn only_generated_values_rotate() {
    let setup = Setup::new().unwrap();
    let (lab, secrets) = (&setup.lab, &setup.secrets());
    let show = async |key| secret::show(lab, secrets, key).await.map(|value| value.expose_secret().to_vec());
    assert!(show("db.password").await.unwrap_err().to_string().contains("no value on this machine yet"));
    secret::rotate(lab, secrets, "db.password").unwrap();
    let first = show("secret.db.password").await.unwrap();
    secret::rotate(lab, secrets, "secret.db.password").unwrap();
    assert_ne!(show("db.password").await.unwrap(), first);
    assert_eq!(show("secret.db.password.previous").await.unwrap(), first);

    assert_eq!(show("db.token").await.unwrap(), b"hunter2");
    assert!(secret::rotate(lab, secrets, "db.token").unwrap_err().to_string().contains("is not generated"));
    assert!(show("db.typo").await.unwrap_err().to_string().contains("has no secret"));
}
