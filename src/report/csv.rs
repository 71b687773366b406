//! CSV, with a row for each test.

use super::merge::MergedTest;
use crate::outcome::Timing;
use std::fs::File;

const COLUMNS: &str = "name,spec,target,device,driver,case,status,cause,seconds,error_share,median_ns,low_ns,high_ns,\
                       gflops,gbytes_per_s,peak_share,clock,message";

pub struct Csv(csv::Writer<File>);

/// A spreadsheet takes a cell that starts with one of these for a formula, unless an apostrophe comes first (OWASP,
/// "CSV Injection"). Some trim blanks before they look.
fn as_text(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
    format!("{}{text}", if is_formula { "'" } else { "" })
}

impl Csv {
    pub fn new(file: File) -> csv::Result<Self> {
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(file);
        writer.write_record(COLUMNS.split(','))?;
        Ok(Self(writer))
    }

    pub fn add(&mut self, MergedTest { test, target, .. }: &MergedTest) -> csv::Result<()> {
        let time = test.time.as_deref();
        let measure = |field: fn(&Timing) -> Option<f64>| time.and_then(field);
        self.0.serialize((
            [&test.name, &test.spec, &test.target].map(|text| as_text(text)),
            target.map_or_else(Default::default, |target| [as_text(&target.device), as_text(&target.driver)]),
            serde_json::to_string(&test.case).unwrap_or_default(),
            (test.status, test.cause, test.seconds, test.error_share),
            [
                measure(|time| Some(time.median_ns)),
                measure(|time| Some(time.low_ns)),
                measure(|time| Some(time.high_ns)),
            ],
            [measure(|time| time.gflops), measure(|time| time.gbytes_per_s), measure(|time| time.peak_share)],
            time.map(|time| as_text(&time.clock)),
            test.message.as_deref().map(as_text),
        ))
    }

    pub fn finish(mut self) -> std::io::Result<()> {
        self.0.flush()
    }
}
