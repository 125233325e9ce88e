use serde_json::json;

use super::Site;
use crate::Name;
use crate::apps::draft::{Control, Draft, Naming};
use crate::apps::field::Word;
use crate::apps::patch;
use crate::read::{At, Report, block, choice};

choice! { pub enum Sync { Manual = "manual", Auto = "auto", Prune = "prune" } }

block! {
    pub struct Application includes naming: Naming, control: Control {
        /// Where Argo CD runs.
        namespace: Name = "argocd",
        /// The Git repository.
        repo_url: At<Word>,
        /// The folder in it.
        path: String,
        /// A branch, a tag or a commit.
        target_revision: Word = "HEAD",
        /// The cluster to apply it to.
        destination_server: Word = "https://kubernetes.default.svc",
        /// For its objects that name none. It is created if it is missing.
        destination_namespace: Name = "default",
        /// The Argo CD project.
        project: Name = "default",
        /// `auto` applies each commit; `prune` also deletes what leaves the repository.
        sync: Sync = "auto",
    }
}

impl Application {
    pub fn draft(&self, site: &Site<'_>, report: &mut Report) -> Option<Draft> {
        let is_secret =
            |url: url::Url| url.password().is_some() || (url.scheme() != "ssh" && !url.username().is_empty());
        if url::Url::parse(&self.repo_url.0).is_ok_and(is_secret) {
            let cause = "must not hold a user name or password; give Argo CD a repository Secret";
            return report.refuse(&self.repo_url.place.unquoted(), cause);
        }
        let spec = json!({
            "project": self.project,
            "source": { "repoURL": *self.repo_url, "path": self.path.trim(), "targetRevision": self.target_revision },
            "destination": { "server": self.destination_server, "namespace": self.destination_namespace },
            "syncPolicy": { "syncOptions": ["CreateNamespace=true"] },
        });
        let kind = ("argoproj.io/v1alpha1", "Application");
        let mut object = self.naming.object(site.key, kind, Some(self.namespace.as_str()), json!({ "spec": spec }));
        if self.sync != Sync::Manual {
            let automated = json!({ "selfHeal": true, "prune": self.sync == Sync::Prune });
            patch(&mut object, &json!({ "spec": { "syncPolicy": { "automated": automated } } }));
        }
        Some(site.draft(&self.control, vec![object]))
    }
}
