//! The built-in tables of OS images and component versions.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::read::{Field, Item, Report, read_choice};
use crate::{Arch, OsBuild, OsImage, Version, Versions};

pub const DEFAULT_OS: &str = "debian-13";
pub const OLDEST_KUBERNETES: Version = Version::new(1, 31, 0);

static OS_IMAGES: LazyLock<BTreeMap<String, BTreeMap<Arch, OsBuild>>> =
    LazyLock::new(|| toml::from_str(include_str!("../../../images/os.toml")).expect("the OS catalog is tested"));

static VERSIONS: LazyLock<BTreeMap<Version, Versions>> =
    LazyLock::new(|| toml::from_str(include_str!("../data/versions.toml")).expect("the version table is tested"));

/// The defaults for a Kubernetes release. `None` if it is not supported.
pub fn default_versions(kubernetes: Version) -> Option<Versions> {
    let (first, versions) = VERSIONS.range(..=kubernetes).next_back()?;
    (first.major == kubernetes.major).then(|| versions.clone())
}

pub fn catalog_image(name: &str) -> Option<OsImage> {
    OS_IMAGES.get(name).map(|builds| OsImage::Catalog { name: name.to_owned(), builds: builds.clone() })
}

/// The name of an entry of the OS catalog.
#[derive(Debug, Clone)]
pub struct OsName(pub String);

impl Field for OsName {
    fn read(item: &Item, report: &mut Report) -> Option<Self> {
        let choices: Vec<_> = OS_IMAGES.keys().map(|name| (name.as_str(), Self(name.clone()))).collect();
        read_choice(item, &choices, &[], report)
    }

    fn schema() -> Value {
        json!({ "type": "string", "enum": OS_IMAGES.keys().collect::<Vec<_>>(), "default": DEFAULT_OS })
    }
}
