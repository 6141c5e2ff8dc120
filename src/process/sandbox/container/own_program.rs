//! Lets paraph's own executable run in any image, whichever C library that has.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The directory in a container that has paraph's files.
const PLACE: &str = "/.paraph";

pub struct OwnProgram {
    /// Each file of the machine that is needed, with its place in the container.
    pub files: Vec<(PathBuf, PathBuf)>,
    /// The command line that starts it there.
    pub argv: Vec<String>,
}

impl OwnProgram {
    /// A release's executable is static. One that was built from source brings along the libraries that it has loaded.
    pub fn find() -> Result<Self> {
        let executable = std::env::current_exe()?;
        let maps = fs::read_to_string("/proc/self/maps").context("cannot list paraph's own libraries")?;
        let code = maps.lines().filter(|line| line.split(' ').nth(1) == Some("r-xp"));
        let mapped = code.filter_map(|line| Some(Path::new(&line[line.find('/')?..])));
        let libraries: BTreeSet<&Path> = mapped.filter(|path| *path != executable && path.exists()).collect();

        let inside = Path::new(PLACE).join("paraph");
        let mut files = vec![(executable, inside.clone())];
        let (mut loader, mut preloaded) = (None, Vec::new());
        for library in libraries {
            let name = library.file_name().unwrap_or_default().to_string_lossy();
            let place = format!("{PLACE}/{name}");
            files.push((library.to_owned(), PathBuf::from(&place)));
            if name.starts_with("ld-") {
                loader = Some(place);
            } else {
                preloaded.push(place);
            }
        }
        // A library that is loaded beforehand answers to its name, so the loader looks for none in the image.
        let mut argv = loader.map_or(Vec::new(), |loader| vec![loader, "--preload".to_owned(), preloaded.join(":")]);
        argv.push(inside.display().to_string());
        Ok(Self { files, argv })
    }
}
