use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};
use kube::ResourceExt;
use kube::api::{Api, ListParams, Patch, PatchParams};
use provision::host::Settings;
use serde_json::json;
use topology::{Name, Version};

use super::{NodeFacts, SYSTEM};

/// The ConfigMap in which the cluster remembers its own settings.
const RECORD: &str = "homelab-cluster";

#[derive(Debug, Clone, Default)]
pub struct Facts {
    pub nodes: BTreeMap<Name, NodeFacts>,
    pub dns_available: bool,
    /// What kube-proxy was last given.
    pub proxy_settings: Settings,
    /// The oldest among etcd's pods.
    pub etcd_version: Option<Version>,
}

impl Facts {
    pub async fn gather(client: &kube::Client) -> Result<Self> {
        let (all, etcd) = (ListParams::default(), ListParams::default().labels("component=etcd,tier=control-plane"));
        let nodes = Api::<Node>::all(client.clone());
        let deployments = Api::<Deployment>::namespaced(client.clone(), SYSTEM);
        let config_maps = Api::<ConfigMap>::namespaced(client.clone(), SYSTEM);
        let pods = Api::<Pod>::namespaced(client.clone(), SYSTEM);
        let (nodes, dns, record, etcd) = tokio::try_join!(
            nodes.list(&all),
            deployments.get_opt("coredns"),
            config_maps.get_opt(RECORD),
            pods.list(&etcd)
        )?;

        let images = etcd.into_iter().filter_map(|pod| pod.spec?.containers.into_iter().next()?.image);
        let proxy_settings = record.and_then(|record| serde_json::from_str(record.data?.get("proxy")?).ok());
        Ok(Self {
            nodes: nodes.into_iter().filter_map(|node| Some((node.name_any().parse().ok()?, node.into()))).collect(),
            dns_available: dns.as_ref().is_some_and(super::ready::is_available),
            proxy_settings: proxy_settings.unwrap_or_default(),
            etcd_version: images.filter_map(|image| image.rsplit(':').next()?.split('-').next()?.parse().ok()).min(),
        })
    }
}

pub async fn record_proxy_settings(client: &kube::Client, settings: &Settings) -> Result<()> {
    let data = json!({"format": "1", "proxy": serde_json::to_string(settings)?});
    let record = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": RECORD}, "data": data});
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), SYSTEM);
    config_maps.patch(RECORD, &PatchParams::apply("homelab").force(), &Patch::Apply(record)).await?;
    Ok(())
}
