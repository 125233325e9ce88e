//! The virtual IP of an HA cluster, which keepalived keeps on a healthy API server.

use std::net::Ipv4Addr;

use provision::host::{File, Package, Part, Settings, Source};

use crate::Member;

pub const PART: &str = "vip";
const CHECK: &str = "/usr/libexec/keepalived/homelab-api-is-ready";
pub const PACKAGES: [Package; 2] = [Package::KEEPALIVED, Package::CURL];

/// With no `vip`, installing the part takes it away.
pub fn part(vip: Option<Ipv4Addr>, member: &Member) -> Part {
    let Some(vip) = vip else {
        return Part {
            name: PART,
            summary: "no virtual IP".to_owned(),
            settings: Settings::new(),
            files: Vec::new(),
            activate: include_str!("../files/vip/deactivate.sh"),
            unit: None,
        };
    };
    // Two labs on one network have different virtual IPs, so their ids differ too.
    let router_id = vip.octets()[3].max(1);
    let settings = format!("VIP={vip}\nROUTER_ID={router_id}\nADDRESS={}\n", member.address);
    Part {
        name: PART,
        summary: format!("keepalived for {vip}"),
        settings: Settings::from([("vip".to_owned(), vip.to_string())]),
        files: vec![
            File::text("/etc/homelab/vip", settings),
            File::text("/etc/homelab/vip.sh", include_str!("../files/vip/vip.sh")),
            File::text("/etc/homelab/keepalived.conf", include_str!("../files/vip/keepalived.conf")),
            File::program(CHECK, Source::Text(include_str!("../files/vip/api-is-ready.sh").to_owned())),
            File::unit("homelab-vip.service", include_str!("../files/vip/homelab-vip.service")),
        ],
        activate: include_str!("../files/vip/activate.sh"),
        unit: Some("homelab-vip.service"),
    }
}
