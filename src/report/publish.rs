//! Feeds merged results to each format that is asked for, in one pass.

use super::csv::Csv;
use super::files::{cannot_write, create, write_whole};
use super::html::Page;
use super::junit::Junit;
use super::markdown::Markdown;
use super::merge::Merge;
use super::overview::Overview;
use crate::device::Requirement;
use crate::outcome::{Conclusion, NO_ELEMENT};
use std::path::PathBuf;

#[derive(clap::Args, Default)]
pub struct ReportFiles {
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
    pub lacks_a_device: bool,
}

impl ReportFiles {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.html, &self.markdown, &self.junit, &self.csv, &self.results].into_iter().flatten()
    }

    /// `past` only adds to the page's history.
    pub fn publish(&self, merge: &Merge, past: Option<&Merge>, required: &[Requirement]) -> Result<Published, String> {
        for merge in past.into_iter().chain([merge]) {
            self.paths().try_for_each(|path| merge.check_output(path))?;
        }
        let (mut overview, mut markdown) = (Overview::new(merge), Markdown::default());
        let mut page = self.html.as_ref().map(|path| Page::after(past, merge).map(|page| (path, page))).transpose()?;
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

impl Published {
    /// Decides how `report` ends.
    pub fn conclude(&self, allow_empty: bool) -> Conclusion {
        let Overview { gaps, counts, .. } = &self.overview;
        if self.lacks_a_device {
            self.missing_device()
        } else if !gaps.is_empty() || self.overview.has_failed() {
            Conclusion::Failed(gaps.clone())
        } else if self.overview.has_passed() || allow_empty {
            Conclusion::Passed
        } else if counts.ran() > 0 {
            Conclusion::Unchecked(NO_ELEMENT.into())
        } else {
            Conclusion::NothingRan(format!(
                "no test ran: the results hold {} ignored tests, and no other",
                counts.ignored
            ))
        }
    }

    /// Decides how `fleet` ends. A device that ran nothing is an error only where nothing else went wrong.
    pub fn conclude_fleet(&self, merge: &Merge, have_shards_failed: bool) -> Conclusion {
        if self.lacks_a_device && merge.gaps().is_empty() && merge.counts.failed == 0 {
            self.missing_device()
        } else if self.overview.has_passed() && !have_shards_failed {
            Conclusion::Passed
        } else {
            Conclusion::FAILED
        }
    }

    fn missing_device(&self) -> Conclusion {
        Conclusion::lacking(&self.overview.counts, self.overview.gaps.join("\nerror: "))
    }
}
