//! Finds the targets, with a worker for each driver so that a broken one costs only its own platform.

use crate::backend::{cuda, installed_drivers};
use crate::device::{self, Api, Choice, Device, DeviceSpec, Target};
use crate::outcome::Fault;
use crate::worker::Pool;
use std::collections::BTreeMap;
use std::time::Duration;

/// For a driver to list its devices, unless `--timeout` is given.
const LIMIT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Discovery {
    /// Chosen or not.
    pub targets: Vec<Target>,
    /// Why an api or a driver offers nothing.
    pub notes: Vec<(Api, String)>,
    /// Drivers that crashed or hung, each under the name of a test.
    pub failures: Vec<(String, Fault)>,
}

struct Driver {
    api: Api,
    name: String,
    env: BTreeMap<String, String>,
}

/// Only drivers that the choice could use are loaded, unless `everything` is wanted.
pub fn discover(
    pool: &Pool,
    specs: &[DeviceSpec],
    choice: &Choice,
    everything: bool,
    limit: Option<Duration>,
) -> Discovery {
    let mut discovery = Discovery::default();
    let drivers = drivers(pool, choice, everything, &mut discovery.notes);
    let answers: Vec<_> = std::thread::scope(|scope| {
        let ask = |driver: &Driver| pool.discover(driver.api, &driver.env, limit.unwrap_or(LIMIT));
        let threads: Vec<_> = drivers.iter().map(|driver| scope.spawn(move || ask(driver))).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    });
    let mut devices = Vec::<Device>::new();
    for (driver, answer) in drivers.iter().zip(answers) {
        let prefix = if driver.api == Api::OpenCl { format!("{}: ", driver.name) } else { String::new() };
        match answer {
            Ok(mut found) => {
                // One driver may be listed under two names.
                found.devices.retain(|device| {
                    devices.iter().all(|known| known.api != device.api || known.platform != device.platform)
                });
                devices.extend(found.devices);
                discovery.notes.extend(found.notes.into_iter().map(|note| (driver.api, format!("{prefix}{note}"))));
            }
            Err(fault) => discovery.failures.push((format!("discovery::{}:{}", driver.api, driver.name), fault)),
        }
    }
    discovery.targets = device::targets(devices, specs);
    discovery
}

fn drivers(pool: &Pool, choice: &Choice, everything: bool, notes: &mut Vec<(Api, String)>) -> Vec<Driver> {
    let wants = |api| everything || choice.may_use(api);
    // The variable also keeps a worker that has loaded one api's driver from being taken for another's.
    let plain = |api: Api| Driver {
        api,
        name: "driver".into(),
        env: [("DEVMATRIX_WORKER_API".into(), api.to_string())].into(),
    };
    let mut drivers = Vec::from_iter(wants(Api::Host).then(|| plain(Api::Host)));
    if wants(Api::OpenCl) {
        let libraries = installed_drivers(everything || choice.asks_for_any());
        notes.extend(libraries.is_empty().then(|| (Api::OpenCl, "no driver is installed".into())));
        for library in libraries {
            // A folder is the one way to pick a driver that every loader has.
            match pool.cache.folder_with("driver.icd", &format!("{library}\n")) {
                Ok(folder) => {
                    let env = [
                        ("OCL_ICD_VENDORS".into(), format!("{}/", folder.display())),
                        ("OCL_ICD_FILENAMES".into(), String::new()),
                    ];
                    drivers.push(Driver {
                        api: Api::OpenCl,
                        name: library.rsplit('/').next().unwrap_or_default().into(),
                        env: env.into(),
                    });
                }
                Err(error) => notes.push((Api::OpenCl, format!("{library}: {}", crate::backend::no_room(&error)))),
            }
        }
    }
    match () {
        () if !wants(Api::Cuda) => {}
        () if cfg!(feature = "cuda") => drivers.push(plain(Api::Cuda)),
        () => notes.push((Api::Cuda, cuda::TURN_ON.into())),
    }
    drivers
}

impl Discovery {
    pub fn chosen(&self, choice: &Choice) -> Vec<Target> {
        self.targets.iter().filter(|target| choice.objection(target).is_none()).cloned().collect()
    }

    /// Whether an NVIDIA driver is here that this build cannot use through CUDA.
    pub fn overlooks_cuda(&self) -> Option<&'static str> {
        (self.notes.iter().any(|(api, _)| *api == Api::Cuda) && cuda::is_overlooked()).then_some(cuda::TURN_ON)
    }

    /// The first thing that the flags ask for by name, and that is not here.
    pub fn lacks(&self, choice: &Choice) -> Option<String> {
        let has = |api: &&Api| self.targets.iter().any(|target| target.device.api == **api);
        if let Some(api) = choice.selector.apis.iter().find(|api| !has(api)) {
            let reasons = self.notes.iter().filter(|(own, _)| own == api).map(|(_, note)| note.clone());
            let crashes = self.failures.iter().map(|(name, fault)| format!("{name}: {fault}"));
            return Some(format!(
                "there is no {api} device: {}",
                reasons.chain(crashes).collect::<Vec<_>>().join("; ")
            ));
        }
        let chosen = self.chosen(choice);
        choice.required.iter().find_map(|required| {
            let found = required.devices_among(chosen.iter());
            (found < required.count)
                .then(|| format!("--require {required} is not met: {found} such devices are selected"))
        })
    }
}
