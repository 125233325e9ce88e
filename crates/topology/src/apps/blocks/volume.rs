use serde_json::json;

use super::{Site, unused};
use crate::apps::draft::{Draft, Namespaced};
use crate::apps::field::{NfsExport, ObjectName, Word, quantity};
use crate::apps::object::compact;
use crate::read::{At, Gib, Report, block, choice};

choice! {
    pub enum AccessMode {
        Node = "ReadWriteOnce",
        Pod = "ReadWriteOncePod",
        Shared = "ReadWriteMany",
        ReadOnly = "ReadOnlyMany",
    }
}

block! {
    pub struct Volume includes common: Namespaced {
        /// The claim's size. Required without `nfs`.
        size: At<Option<Gib<1, 1024>>>,
        /// Default: the cluster's default class.
        storage_class: At<Option<ObjectName>>,
        /// Default: ReadWriteOnce, and ReadWriteMany with `nfs`.
        access_mode: Option<AccessMode>,
        /// An export that exists. It has no size, and is never erased.
        nfs: Option<NfsExport>,
        /// For `nfs`, such as `["nfsvers=4.1"]`.
        mount_options: At<Option<Vec<Word>>>,
    }
}

impl Volume {
    fn mode(&self) -> AccessMode {
        self.access_mode.unwrap_or(if self.nfs.is_some() { AccessMode::Shared } else { AccessMode::Node })
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.mode(), AccessMode::Shared | AccessMode::ReadOnly)
    }

    pub fn draft(&self, site: &Site<'_>, report: &mut Report) -> Option<Draft> {
        let is_broken = |key| report.is_broken(&["volume", site.key.as_str(), key]);
        if is_broken("nfs") || is_broken("size") {
            return None;
        }
        unused(&self.size, self.nfs.is_none(), "a claim, not to `nfs`", report);
        unused(&self.storage_class, self.nfs.is_none(), "a claim, not to `nfs`", report);
        unused(&self.mount_options, self.nfs.is_some(), "`nfs`", report);
        let modes = [self.mode().as_str()];
        let mut objects = Vec::new();
        let (size, class, bound_to) = match (&self.nfs, self.size.value) {
            (Some(export), _) => {
                // Kubernetes demands a size, and nothing holds an export to it.
                const SIZE: &str = "1Mi";
                let (namespace, claim) = (&self.common.namespace, self.common.naming.name(site.key));
                let name = format!("{namespace}.{claim}");
                let read_only = (self.mode() == AccessMode::ReadOnly).then_some(true);
                objects.push(compact(json!({
                    "apiVersion": "v1",
                    "kind": "PersistentVolume",
                    "metadata": { "name": name },
                    "spec": {
                        "capacity": { "storage": SIZE },
                        "accessModes": modes,
                        "persistentVolumeReclaimPolicy": "Retain",
                        "claimRef": { "namespace": namespace, "name": claim },
                        "mountOptions": *self.mount_options,
                        "nfs": { "server": export.server, "path": export.path, "readOnly": read_only },
                    },
                })));
                (SIZE.to_owned(), json!(""), Some(name))
            }
            (None, Some(Gib(size))) => (quantity(size << 10), json!(*self.storage_class), None),
            (None, None) => return report.refuse(&self.size.place, "is required, unless `nfs` is set"),
        };
        let spec = json!({
            "accessModes": modes,
            "resources": { "requests": { "storage": size } },
            "storageClassName": class,
            "volumeName": bound_to,
        });
        objects.push(self.common.object(site.key, ("v1", "PersistentVolumeClaim"), json!({ "spec": spec })));
        Some(Draft { wait: self.common.control.wait.unwrap_or(false), ..site.draft(&self.common.control, objects) })
    }
}
