//! Finds this machine's devices, with a worker for each driver so that a broken one costs only its own platform.

use super::{Pool, side_by_side};
use crate::backend::{cuda, installed_drivers, no_room};
use crate::device::{Api, Device};
use crate::outcome::Fault;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// The drivers that are worth loading.
#[derive(Clone, Serialize, Deserialize)]
pub struct Wanted {
    pub apis: Vec<Api>,
    pub with_simulator: bool,
    /// For one driver to list its devices.
    pub limit: Duration,
}

/// What one machine has.
#[derive(Default, Serialize, Deserialize)]
pub struct Inventory {
    pub devices: Vec<Device>,
    /// Why an api or a driver offers nothing.
    pub notes: Vec<(Api, String)>,
    /// Drivers that crashed or hung, each as `api:name`.
    pub failures: Vec<(String, Fault)>,
}

struct Driver {
    api: Api,
    name: String,
    env: BTreeMap<String, String>,
}

/// One driver may be listed under two names. Two drivers may also describe their platforms alike, as Intel's current
/// and legacy ones do, so the platform alone does not tell.
fn is_same(a: &Device, b: &Device) -> bool {
    (a.api, &a.platform, &a.name, &a.driver, &a.bus) == (b.api, &b.platform, &b.name, &b.driver, &b.bus)
}

impl Pool {
    pub fn inventory(&self, wanted: &Wanted) -> Inventory {
        let mut inventory = Inventory::default();
        let drivers = self.drivers(wanted, &mut inventory.notes);
        let answers = side_by_side(&drivers, |driver| self.discover(driver.api, &driver.env, wanted.limit));
        for (driver, answer) in drivers.iter().zip(answers) {
            let prefix = if driver.api == Api::OpenCl { format!("{}: ", driver.name) } else { String::new() };
            match answer {
                Ok(mut found) => {
                    found.devices.retain(|device| !inventory.devices.iter().any(|known| is_same(known, device)));
                    inventory.devices.extend(found.devices);
                    inventory.notes.extend(found.notes.into_iter().map(|note| (driver.api, format!("{prefix}{note}"))));
                }
                Err(fault) => inventory.failures.push((format!("{}:{}", driver.api, driver.name), fault)),
            }
        }
        inventory
    }

    fn drivers(&self, wanted: &Wanted, notes: &mut Vec<(Api, String)>) -> Vec<Driver> {
        let mut drivers = Vec::new();
        for &api in &wanted.apis {
            match api {
                // Android lists no drivers: its `libOpenCL.so` is the vendor's own.
                Api::OpenCl if !cfg!(target_os = "android") => drivers.extend(self.opencl_drivers(wanted, notes)),
                Api::Cuda if !cfg!(feature = "cuda") => notes.push((api, cuda::TURN_ON.into())),
                // The variable also keeps a worker that has loaded one api's driver from being taken for another's.
                _ => drivers.push(Driver {
                    api,
                    name: "driver".into(),
                    env: [("DEVMATRIX_WORKER_API".into(), api.to_string())].into(),
                }),
            }
        }
        drivers
    }

    fn opencl_drivers(&self, wanted: &Wanted, notes: &mut Vec<(Api, String)>) -> Vec<Driver> {
        let (libraries, mut drivers) = (installed_drivers(wanted.with_simulator), Vec::new());
        notes.extend(libraries.is_empty().then(|| (Api::OpenCl, "no driver is installed".into())));
        for library in libraries {
            // A folder is the one way to pick a driver that every loader has.
            match self.cache.folder_with("driver.icd", &format!("{library}\n")) {
                Ok(folder) => {
                    let env = [
                        ("OCL_ICD_VENDORS".into(), format!("{}/", folder.display())),
                        ("OCL_ICD_FILENAMES".into(), String::new()),
                    ];
                    let name = library.rsplit('/').next().unwrap_or_default().into();
                    drivers.push(Driver { api: Api::OpenCl, name, env: env.into() });
                }
                Err(error) => notes.push((Api::OpenCl, format!("{library}: {}", no_room(&error)))),
            }
        }
        drivers
    }
}
