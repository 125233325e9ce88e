//! The labels, annotations and field managers by which the lab knows what it established.

use crate::object::{Fields, Object};

pub(crate) const PREFIX: &str = "homelab.internal/";

/// Label: the id of the lab that applied the object.
pub(crate) const OWNER: &str = "homelab.internal/app-of";
/// Label: the digest at which the object was last seen to become ready.
pub(crate) const READY: &str = "homelab.internal/ready";
/// Annotation: the block that declared it.
pub(crate) const BLOCK: &str = "homelab.internal/block";
/// Annotation: a salted digest of the declaration.
pub(crate) const DIGEST: &str = "homelab.internal/digest";
/// Annotation: a salted digest of the Secrets and ConfigMaps that a workload uses.
pub(crate) const CONFIG: &str = "homelab.internal/config";
/// Annotation: it existed before the lab declared it, so the lab never deletes it.
pub(crate) const ADOPTED: &str = "homelab.internal/adopted";

pub(crate) const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub(crate) const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

pub(crate) const LAB_MANAGER: &str = "homelab";
pub(crate) const HELM_MANAGER: &str = "helm";
/// For patches beside an apply, which must not disturb the set of fields that the apply owns.
pub(crate) const PATCH_MANAGER: &str = "homelab-patch";

/// Controllers copy labels to what they make, and people copy whole objects: the label counts only if we set it.
pub(crate) fn is_established(live: &Object) -> bool {
    live.body.items("/metadata/managedFields").iter().any(|entry| {
        [LAB_MANAGER, HELM_MANAGER, PATCH_MANAGER].contains(&entry.text("/manager"))
            && entry.at("/fieldsV1/f:metadata/f:labels").get(format!("f:{OWNER}")).is_some()
    })
}
