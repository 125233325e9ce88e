use std::path::PathBuf;

use addons::render::{self, Format};
use anyhow::{Result, anyhow};
use clap::{Args, ValueEnum};
use plan::Note;
use reconcile::Folders;

use crate::args::LabArg;
use crate::{BadInput, labs, view};

#[derive(Args)]
pub struct RenderArgs {
    #[command(flatten)]
    lab: LabArg,
    #[arg(long, value_enum, default_value = "yaml", ignore_case = true)]
    format: FormatArg,
    /// The folder to write to. Only files of an earlier `render` are replaced
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum FormatArg {
    /// One file of many documents; to stdout without --out
    Yaml,
    /// A Helm chart
    Helm,
    /// A Kustomize base
    Kustomize,
    /// A folder for Argo CD, with an Application for each chart
    Gitops,
}

pub fn render(args: RenderArgs) -> Result<()> {
    let format = match args.format {
        FormatArg::Yaml => Format::Yaml,
        FormatArg::Helm => Format::Helm,
        FormatArg::Kustomize => Format::Kustomize,
        FormatArg::Gitops => Format::Gitops,
    };
    if format != Format::Yaml && args.out.is_none() {
        return Err(BadInput(anyhow!("this format is a folder of files; name it with --out DIR")).into());
    }
    let lab = labs::load(args.lab.lab.as_deref(), &Folders::from_env()?)?;
    let files = render::render(&lab, format)?;
    let mut notes: Vec<_> = render::left_out(&lab, format).into_iter().map(Note::Info).collect();
    match &args.out {
        None => files.values().try_for_each(view::data)?,
        Some(folder) => {
            let kept = render::write_folder(folder, &files)?;
            let note =
                |file: &PathBuf| format!("{} is no longer rendered, and stays since it was edited", file.display());
            notes.extend(kept.iter().map(note).map(Note::Warning));
            eprintln!("Wrote {} to {}.", view::count(files.len(), "file"), folder.display());
        }
    }
    eprint!("{}", view::notes(&notes));
    Ok(())
}
