//! The lab's objects as a chart.

use anyhow::Result;
use serde_json::{Value, json};
use topology::Name;

use super::item::{Contents, FileNames, yaml};
use super::{Files, folder, release};

pub fn chart(lab: &Name, contents: &Contents<'_>, header: &str) -> Result<Files> {
    let description = format!("The objects of the lab {lab}");
    let chart = json!({"apiVersion": "v2", "name": lab, "description": description, "version": "0.1.0"});
    let mut files = Files::from([
        ("Chart.yaml".into(), yaml(&chart)?),
        ("values.yaml".into(), format!("{header}{}", include_str!("values.yaml"))),
        (".helmignore".into(), format!("/{}/\n/{}\n", release::FOLDER, folder::RECORD)),
    ]);
    let mut names = FileNames::default();
    for item in &contents.objects {
        let name = names.of(&item.identity);
        if item.identity.is("CustomResourceDefinition") {
            files.insert(format!("crds/{name}").into(), yaml(item.object)?);
        } else {
            files.insert(format!("templates/{name}").into(), template(item.object)?);
        }
    }
    for secret in &contents.secrets {
        // JSON's strings are also Go's.
        let (namespace, name) = (json!(secret.identity.namespace), json!(secret.identity.name));
        let text = format!(include_str!("secret.tpl"), namespace, name, template(&secret.object)?);
        files.insert(format!("templates/{}", names.of(&secret.identity)).into(), text);
    }
    files.extend(release::values_files(contents)?);
    Ok(files)
}

/// A template that yields exactly this object.
fn template(object: &Value) -> Result<String> {
    // Helm trims each document, which would take the last line break off a text that ends one.
    Ok(yaml(object)?.replace("{{", r#"{{ "{{" }}"#) + "# end\n")
}
