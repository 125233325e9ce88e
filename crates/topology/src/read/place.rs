use std::fmt;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

/// One file of a lab.
#[derive(Default)]
pub struct Source {
    /// As the user named it.
    pub path: PathBuf,
    /// Absolute. Relative paths in the file start here.
    pub folder: PathBuf,
    pub text: String,
}

/// Where a value was written, and under which keys.
#[derive(Clone, Default)]
pub struct Place {
    pub(super) source: Arc<Source>,
    pub(super) span: Range<usize>,
    /// What a message quotes. Never a whole table or list, which may hold a secret.
    pub(super) quote: Range<usize>,
    pub(super) keys: Arc<[Arc<str>]>,
    /// How many of `keys` name the block: one for `cluster`, two for `node.nuc`.
    pub(super) block_keys: usize,
    pub(super) written: bool,
}

impl Place {
    /// A part of a file that belongs to no block.
    pub fn in_file(source: &Arc<Source>, span: Range<usize>, quote: Range<usize>) -> Self {
        Self { source: source.clone(), span, quote, keys: Arc::default(), block_keys: 1, written: false }
    }

    /// A file or folder as a whole.
    pub fn of_path(path: &Path) -> Self {
        Self::in_file(&Arc::new(Source { path: path.to_owned(), ..Source::default() }), 0..0, 0..0)
    }

    /// The same position under one more key: the place of a value that was left out.
    pub fn child(&self, key: &str) -> Self {
        Self { keys: self.keys.iter().cloned().chain([key.into()]).collect(), written: false, ..self.clone() }
    }

    /// Whether the value is in a file, and not a default.
    pub fn is_written(&self) -> bool {
        self.written
    }

    /// The same place, for a message that must not repeat what was typed.
    pub fn unquoted(&self) -> Self {
        Self { quote: 0..0, ..self.clone() }
    }

    /// Such as `["node", "nuc", "ssh"]`.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(|key| &**key)
    }

    /// Such as `["node", "nuc"]`.
    pub fn block(&self) -> Vec<&str> {
        self.keys().take(self.block_keys).collect()
    }

    /// The keys below the block, such as `["labels", "tier"]`.
    pub fn field(&self) -> Vec<&str> {
        self.keys().skip(self.block_keys).collect()
    }

    /// The folder of the declaring file.
    pub fn folder(&self) -> &Path {
        &self.source.folder
    }

    /// Makes a path that was written here absolute. `~` is the home folder.
    pub fn resolve(&self, text: &str) -> Result<PathBuf, &'static str> {
        let path = Path::new(text.trim());
        if path.as_os_str().is_empty() || text.contains(char::is_control) {
            return Err("expects a path");
        }
        let absolute = match path.strip_prefix("~") {
            Ok(rest) => std::env::home_dir().ok_or("starts with ~, but the home folder is unknown")?.join(rest),
            Err(_) if text.trim().starts_with('~') => return Err("can use ~ only for your own home folder, as ~/"),
            Err(_) => self.folder().join(path),
        };
        Ok(absolute.components().filter(|part| *part != Component::CurDir).collect())
    }

    pub(super) fn quoted(&self) -> &str {
        self.source.text.get(self.quote.clone()).unwrap_or_default()
    }
}

/// `file:line:column`.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.source.path.display())?;
        match self.source.text.get(..self.span.start) {
            Some(before) if self.span != (0..0) => {
                let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
                write!(f, ":{}:{column}", before.matches('\n').count() + 1)
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
