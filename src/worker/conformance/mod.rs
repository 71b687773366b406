//! Holds every backend to the rules that `Backend` states. It is in this module because the remote backend is.
//! A backend that needs more than a C compiler is ignored unless it is asked for.

mod rules;

use super::remote;
use crate::backend::{self, Opened};
use crate::cache::Cache;
use crate::device::{self, Api, Device, Parameters, Target};
use crate::execute::Session;
use crate::job::Language;
use crate::system::locked;
use crate::transport::Link;
use std::fs::File;
use std::io::BufReader;
use std::process::Command;
use std::sync::Mutex;

fn target_of(api: Api, cache: &Cache, is_wanted: fn(&Device) -> bool) -> Target {
    // Some loaders are not ready for a second thread until the first has listed its devices.
    static DISCOVERY: Mutex<()> = Mutex::new(());
    let _alone = locked(&DISCOVERY);
    let discovered = backend::driver(api).discover(cache);
    let targets = device::targets(discovered.devices, &[]);
    let target = targets.into_iter().find(|target| is_wanted(&target.device));
    target.unwrap_or_else(|| panic!("there is no such {api} device: {:?}", discovered.absences))
}

fn open(target: &Target, cache: &Cache) -> Opened {
    backend::driver(target.device.api).open(target, cache, &mut |_| ()).unwrap()
}

fn conforms(open: impl FnOnce(&Cache) -> Opened) {
    conforms_in(Language::INLINE, open);
}

fn conforms_in(language: Language, open: impl FnOnce(&Cache) -> Opened) {
    let folder = tempfile::tempdir().unwrap();
    let cache = Cache::open(folder.path()).unwrap();
    rules::check_all(Session::new(open(&cache), cache, true), language);
}

fn shader_language() -> Language {
    Language::of_file("kernels.wgsl".as_ref()).unwrap()
}

fn device_conforms(api: Api, is_wanted: fn(&Device) -> bool) {
    conforms(|cache| open(&target_of(api, cache, is_wanted), cache));
}

#[test]
fn the_host_conforms() {
    device_conforms(Api::Host, |_| true);
}

/// `env` stands where an emulator would, and runs this machine's own programs.
#[test]
fn a_guest_conforms() {
    let parameters = Parameters { compiler: vec!["cc".into()], runner: vec!["env".into()], ..Parameters::default() };
    conforms(|cache| open(&Target { parameters, ..target_of(Api::Host, cache, |_| true) }, cache));
}

/// A shell stands where `ssh` would, and relays bytes to a thread that serves the host.
#[test]
fn another_machine_conforms() {
    let folder = tempfile::tempdir().unwrap();
    let [requests, answers] = ["requests", "answers"].map(|name| folder.path().join(name));
    assert!(Command::new("mkfifo").args([&requests, &answers]).status().unwrap().success());
    conforms(|cache| {
        let mut relay = Command::new("sh");
        relay.args(["-c", r#"echo hello; cat "$1" & exec cat > "$0""#]).args([&requests, &answers]);
        let parameters = Parameters { runner: vec!["sh".into()], ..Parameters::default() };
        let Ok((link, _)) = Link::open(&mut relay, &parameters, "hello") else { panic!("the shell did not start") };
        let cache = cache.clone();
        std::thread::spawn(move || {
            let (from, to) = (File::open(requests).unwrap(), File::options().write(true).open(answers).unwrap());
            let opened = backend::open_host(&[], &cache).unwrap();
            remote::serve_requests(opened, &cache, BufReader::new(from), &to)
        });
        remote::over(link)
    });
}

#[test]
#[ignore = "it needs an OpenCL driver for the processor, such as PoCL"]
fn opencl_on_a_processor_conforms() {
    device_conforms(Api::OpenCl, |device| device.has("cpu"));
}

#[test]
#[ignore = "it needs an OpenCL GPU, or Rusticl's imitation of one"]
fn opencl_on_a_gpu_conforms() {
    device_conforms(Api::OpenCl, |device| device.has("gpu"));
}

#[test]
#[ignore = "it needs an NVIDIA GPU, and the `cuda` feature"]
fn cuda_conforms() {
    device_conforms(Api::Cuda, |_| true);
}

#[test]
#[ignore = "it needs a Vulkan driver, such as lavapipe"]
fn vulkan_conforms() {
    conforms_in(shader_language(), |cache| open(&target_of(Api::Vulkan, cache, |_| true), cache));
}

/// Arrays are then staged, as on a GPU with memory of its own. Any error of the layer fails a call.
#[test]
#[ignore = "it needs a Vulkan driver, and the validation layer"]
fn vulkan_conforms_under_validation() {
    let parameters = Parameters { validation: true, ..Parameters::default() };
    conforms_in(shader_language(), |cache| {
        open(&Target { parameters, ..target_of(Api::Vulkan, cache, |_| true) }, cache)
    });
}
