//! JUnit XML, with a suite for each target.

use super::overview::NO_TARGET;
use super::timings::regression;
use crate::outcome::{Status, TestRecord};
use indexmap::IndexMap;
use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use std::io::Write;
use std::time::Duration;

#[derive(Default)]
pub struct Junit(IndexMap<String, TestSuite>);

/// Returns the text less the two characters that XML 1.0 forbids (section 2.2) and quick-junit lets through.
fn legal(text: &str) -> String {
    text.replace(['\u{fffe}', '\u{ffff}'], "")
}

impl Junit {
    pub fn add(&mut self, record: &TestRecord) {
        // A test that passed can still fail the run.
        let reason = regression(record).or_else(|| record.corruption.clone());
        let mut status = match record.status {
            Status::Passed if reason.is_none() => TestCaseStatus::success(),
            Status::Passed | Status::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Status::Ignored | Status::Known => TestCaseStatus::skipped(),
        };
        let prefix = if record.status == Status::Known { "known failure: " } else { "" };
        let message = legal(reason.as_deref().or(record.message.as_deref()).unwrap_or_default());
        let message = format!("{prefix}{message}");
        // GitLab shows only the element's text, and other services only its `message`.
        status.set_message(message.lines().next().unwrap_or_default()).set_description(message);
        if let Some(cause) = record.cause {
            status.set_type(cause.to_string());
        }
        let mut case = TestCase::new(legal(&record.name), status);
        case.set_classname(legal(&record.spec))
            .set_time(Duration::try_from_secs_f64(record.seconds).unwrap_or_default());
        record.output.iter().for_each(|output| _ = case.set_system_out(legal(output)));
        let suite = if record.target.is_empty() { NO_TARGET } else { &record.target };
        self.0.entry(suite.into()).or_insert_with(|| TestSuite::new(legal(suite))).add_test_case(case);
    }

    /// Adds a failed test for a fault of the whole run, since a CI service may read only this file.
    pub fn add_error(&mut self, error: &str) {
        let test = TestRecord::new(error.lines().next().unwrap_or_default().into(), Status::Failed);
        self.add(&TestRecord { spec: "results".into(), message: Some(error.into()), ..test });
    }

    pub fn write(self, to: impl Write) -> Result<(), String> {
        let mut report = Report::new("devmatrix");
        report.add_test_suites(self.0.into_values());
        let mut to = std::io::BufWriter::new(to);
        report.serialize(&mut to).map_err(|error| error.to_string())?;
        to.flush().map_err(|error| error.to_string())
    }
}
