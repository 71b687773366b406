//! Feeds merged results to each format that is asked for, in one pass.

use super::csv::Csv;
use super::files::{cannot_write, create, write_whole};
use super::html::Page;
use super::junit::Junit;
use super::markdown::Markdown;
use super::merge::Merge;
use super::overview::Overview;
use crate::device::Requirement;
use std::path::PathBuf;

#[derive(clap::Args, Default)]
pub struct Outputs {
    /// Write one self-contained page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write Markdown, as for a job summary
    #[arg(long, value_name = "FILE")]
    pub markdown: Option<PathBuf>,
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    pub junit: Option<PathBuf>,
    /// Write a row for each test
    #[arg(long, value_name = "FILE")]
    pub csv: Option<PathBuf>,
    /// Write one results file, in which each test appears once
    #[arg(long, value_name = "FILE")]
    pub results: Option<PathBuf>,
}

pub struct Published {
    pub overview: Overview,
    pub markdown: String,
    /// Whether a required device ran no test. The overview's gaps say which.
    pub lacks_a_device: bool,
}

impl Outputs {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.html, &self.markdown, &self.junit, &self.csv, &self.results].into_iter().flatten()
    }

    /// `past` only adds to the page's history.
    pub fn publish(&self, merge: &Merge, past: Option<&Merge>, required: &[Requirement]) -> Result<Published, String> {
        for merge in past.into_iter().chain([merge]) {
            self.paths().try_for_each(|path| merge.check_output(path))?;
        }
        let (mut overview, mut markdown) = (Overview::new(merge), Markdown::default());
        let mut page = self.html.as_ref().map(|path| Page::after(past).map(|page| (path, page))).transpose()?;
        let mut junit = self.junit.as_ref().map(|path| (path, Junit::default()));
        let open = |path| Csv::new(create(path)?).map_err(|error| cannot_write(path, &error));
        let mut csv = self.csv.as_deref().map(|path| open(path).map(|csv| (path, csv))).transpose()?;
        merge.each(|entry| {
            overview.add(&entry);
            page.iter_mut().for_each(|(_, page)| page.add(merge, &entry));
            if !entry.stands {
                return Ok(());
            }
            markdown.add(&entry.test);
            junit.iter_mut().for_each(|(_, junit)| junit.add(&entry.test));
            csv.iter_mut().try_for_each(|(path, csv)| csv.add(&entry).map_err(|error| cannot_write(path, &error)))
        })?;
        let unmet: Vec<_> = required.iter().filter(|required| !overview.meets(required)).collect();
        overview
            .gaps
            .extend(unmet.iter().map(|required| format!("--require {required} is not met: no test ran on it")));
        let markdown = markdown.text(&overview);

        self.results.iter().try_for_each(|path| merge.write(path))?;
        self.markdown.iter().try_for_each(|path| write_whole(path, &markdown))?;
        page.into_iter().try_for_each(|(path, page)| write_whole(path, &page.text(&overview)))?;
        csv.into_iter().try_for_each(|(path, csv)| csv.finish().map_err(|error| cannot_write(path, &error)))?;
        if let Some((path, mut junit)) = junit {
            overview.gaps.iter().for_each(|gap| junit.add_error(gap));
            junit.write(create(path)?).map_err(|error| cannot_write(path, &error))?;
        }
        Ok(Published { overview, markdown, lacks_a_device: !unmet.is_empty() })
    }
}
