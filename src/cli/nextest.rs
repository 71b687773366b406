//! Tells whether cargo-nextest started this very process. Its variables are inherited by all that a test starts.

use super::Invocation;
use super::libtest::Libtest;
use std::env::var_os;

/// Whether this process lists the tests for cargo-nextest, or runs one of them. No such process sees the whole run.
pub fn is_runner(invocation: Invocation, libtest: &Libtest) -> bool {
    let is_test_target = invocation == Invocation::TestTarget;
    match (&libtest.filters[..], var_os("NEXTEST_TEST_NAME")) {
        _ if libtest.list => is_test_target && var_os("NEXTEST").is_some() && var_os("NEXTEST_TEST_NAME").is_none(),
        ([name], Some(running)) => libtest.exact && running == name.as_str(),
        // Older versions do not name the test.
        ([_], None) => libtest.exact && is_test_target && var_os("NEXTEST_RUN_ID").is_some(),
        _ => false,
    }
}
