//! The devices that one machine has, and the reasons for those that it lacks.

use crate::backend::{Absence, Discovered};
use crate::device::{Api, ApiNote, Device};
use crate::outcome::Fault;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The drivers that are worth loading.
#[derive(Clone, Serialize, Deserialize)]
pub struct DiscoveryOptions {
    pub apis: Vec<Api>,
    pub with_simulator: bool,
    /// One driver has this long to list its devices.
    pub limit: Duration,
}

/// What one machine has.
#[derive(Default, Serialize, Deserialize)]
pub struct Inventory {
    pub devices: Vec<Device>,
    pub notes: Vec<ApiNote>,
    /// These drivers crashed, hung or are broken. Each is named `api:name`.
    pub failures: Vec<(String, Fault)>,
}

/// One driver may be listed under two names. Two drivers may also describe their platforms alike, as Intel's current
/// and legacy ones do, so the platform alone does not tell.
fn is_same(a: &Device, b: &Device) -> bool {
    (a.api, &a.platform, &a.name, &a.driver, &a.bus) == (b.api, &b.platform, &b.name, &b.driver, &b.bus)
}

impl Inventory {
    pub(super) fn add(&mut self, api: Api, name: Option<&str>, Discovered { mut devices, absences }: Discovered) {
        devices.retain(|device| !self.devices.iter().any(|known| is_same(known, device)));
        self.devices.extend(devices);
        let named = |text: String| name.map_or(text.clone(), |name| format!("{name}: {text}"));
        let mut faults = Vec::new();
        for absence in absences {
            match absence {
                Absence::Expected(text) => self.notes.push(ApiNote { api, text: named(text), is_expected: true }),
                Absence::NoDevice(text) => self.notes.push(ApiNote { api, text: named(text), is_expected: false }),
                Absence::Broken(fault) => faults.push(fault),
            }
        }
        if let Some(fault) = faults.into_iter().reduce(Fault::and) {
            self.failures.push((format!("{api}:{}", name.unwrap_or("driver")), fault));
        }
    }
}
