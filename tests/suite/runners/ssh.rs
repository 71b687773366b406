//! Another machine, played by a real sshd on loopback.

use super::daemon::{Daemon, family, free_ports, having, is_root, server, signal, wait_until};
use super::{AWKWARD, FAULTS, HANG, awkward, with_faults};
use crate::support::{BINARY, Project, elementwise, has_platform, has_program};
use serde_json::json;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

/// Its name needs quoting in the remote shell.
const PROGRAM: &str = "far side/dev'matrix";

pub struct Machine {
    sshd: Daemon,
    port: u16,
    pub project: Project,
}

impl Machine {
    pub fn start() -> Option<Self> {
        let program = server("sshd").filter(|_| has_program("ssh"))?;
        let (project, [port]) = (Project::new(), free_ports());
        for key in ["host key", "user key"] {
            assert!(
                project.command("ssh-keygen").args(["-qt", "ed25519", "-N", "", "-f", key]).status().unwrap().success()
            );
        }
        let path = |name: &str| project.path(name).display().to_string();
        let settings = format!(
            "ListenAddress 127.0.0.1:{port}\nHostKey \"{}\"\nAuthorizedKeysFile \"{}\"\nSetEnv HOME={}\n\
             PidFile none\nStrictModes no\nUsePAM no\nPasswordAuthentication no\nPermitUserRC no\n",
            path("host key"),
            path("user key.pub"),
            path("far-home"),
        );
        project.write("sshd_config", settings).write("far side/.keep", "").write("far-home/.keep", "");
        project.write("known_hosts", format!("[127.0.0.1]:{port} {}", project.read("host key.pub")));
        std::os::unix::fs::symlink(BINARY, project.path(PROGRAM)).unwrap();
        if is_root() {
            // Its service would make this empty folder, in which it confines a login.
            std::fs::create_dir_all("/run/sshd").unwrap();
        }
        let sshd = Daemon::start(Command::new(program).args(["-Def", &path("sshd_config")]), &project.path("sshd.log"));
        wait_until("sshd listens", || project.read("sshd.log").contains("Server listening"));
        let machine = Self { sshd, port, project };
        let spec = format!(
            "[[device]]\nid = 'far'\nmatch = {{ platform_include = ['host', 'Portable'] }}\nparameters = {{ {} }}",
            machine.parameters().join(", ")
        );
        machine.project.write("device_specs/far.toml", spec);
        Some(machine)
    }

    pub fn parameters(&self) -> [String; 2] {
        let known = format!("-oUserKnownHostsFile={}", self.project.path("known_hosts").display());
        let (port, key) = (self.port.to_string(), self.project.path("user key"));
        let runner = json!(["ssh", "-F", "none", "-oIdentityAgent=none", known, "-i", key, "-p", port, "127.0.0.1"]);
        [format!("runner = {runner}"), format!("remote_program = {}", json!(self.project.path(PROGRAM)))]
    }

    fn processes(&self) -> Vec<u32> {
        having(&format!("HOME={}", self.project.path("far-home").display()))
    }

    /// Ends sshd and its sessions, and leaves the programs that they started to notice.
    fn disconnect(&self) {
        let is_sshd =
            |id| std::fs::read_to_string(format!("/proc/{id}/comm")).is_ok_and(|name| name.starts_with("sshd"));
        signal("KILL", &family(vec![self.sshd.child.id()], is_sshd));
    }
}

#[test]
fn another_machines_devices_run_what_only_this_one_has() {
    let Some(machine) = Machine::start().filter(|_| has_platform("Portable")) else { return };
    let project = awkward(&machine.project);
    let ran = project.run(&["--device", "far"]).exits(0);
    let targets: std::collections::BTreeSet<_> = ran.tests().map(|test| test["target"].as_str().unwrap()).collect();
    assert_eq!((Vec::from_iter(targets), ran.verdict(AWKWARD)), (vec!["host:far", "opencl:far"], "passed".into()));
    assert!(ran.tests().all(|test| test["output"].as_str().unwrap().contains("it's 5000000000")));
    assert!(project.path("far-home/.cache/devmatrix/builds").read_dir().unwrap().count() > 0);

    // The header that the other machine already has is out of date, and its mistake is named by this machine's path.
    project.write(super::HEADER, "\n#error changed\n");
    project.run(&["--device", "host:far"]).exits(101).says("it's inc/scale.h:2:2: error: #error changed");
}

#[test]
fn faults_get_their_verdicts_and_no_remote_process_remains() {
    let Some(machine) = Machine::start() else { return };
    let ran = with_faults(awkward(&machine.project)).run(&["--device", "host:far"]).exits(101);
    FAULTS.iter().for_each(|(spec, verdict)| assert_eq!(ran.verdict(spec), *verdict, "{}", ran.text()));
    assert_eq!(ran.says("SIGSEGV").verdict(AWKWARD), "passed");
    wait_until("the other machine is idle", || machine.processes().is_empty());
}

#[test]
fn variables_reach_the_other_machine_and_benchmarks_come_back() {
    let Some(machine) = Machine::start() else { return };
    let project = super::reading_a_variable(&machine.project, &machine.parameters().join(", "));
    assert_eq!(project.run(&["--device", "host:far"]).exits(0).verdict("variable"), "passed");
    project.spec("timed", elementwise("x", "if (i < n) y[i] = x[i];") + "[bench]\n");
    let ran = project.run(&["--bench", "--device", "host:far"]).exits(0);
    assert!(ran.tests().next().unwrap()["time"]["median_ns"].as_f64().unwrap() > 0.0);
}

#[test]
fn a_dropped_connection_fails_that_targets_remaining_tests_and_no_others() {
    let Some(machine) = Machine::start() else { return };
    let (project, copy) = (&machine.project, elementwise("x", "if (i < n) y[i] = x[i];"));
    project.spec("a", &copy).spec("c", copy.replace("[1000]", "[10, 20, 30]"));
    project.spec("b", elementwise("x", HANG) + "[requires]\ninclude = ['host:far']\n");
    let arguments = ["run", "--api", "host", "--test-threads", "1", "--results", "results.jsonl"];
    let mut run = Daemon::start(project.command(BINARY).args(arguments), &project.path("run.log"));
    wait_until("a test has passed there", || {
        std::fs::read_to_string(project.path("results.jsonl")).is_ok_and(|text| text.contains("\"a::host:far::"))
    });
    machine.disconnect();
    assert_eq!(run.wait(), Some(101));
    let records = project.records("results.jsonl");
    let statuses = |is_far: bool| {
        let own = records.iter().filter(|test| test["type"] == "test" && (test["target"] == "host:far") == is_far);
        own.map(|test| test["status"].as_str().unwrap()).filter(|status| *status != "ignored").collect::<Vec<_>>()
    };
    assert_eq!(statuses(true), ["passed", "failed", "failed", "failed", "failed"]);
    assert_eq!(statuses(false), ["passed"; 4]);
    assert!(project.read("run.log").contains("the target cannot be reached"));
    wait_until("the other machine is idle", || machine.processes().is_empty());

    // A filter does not hide a machine that cannot be reached.
    let ran = project.run(&["--api", "host", "c::"]).exits(101).says("Connection refused");
    assert_eq!((ran.verdict("c"), ran.verdict("")), ("passed".into(), "launch".into()));
}

#[test]
fn another_version_or_none_is_told_plainly() {
    let Some(machine) = Machine::start() else { return };
    let project = awkward(&machine.project);
    std::fs::remove_file(project.path(PROGRAM)).unwrap();
    project.run(&["--device", "far"]).exits(101).says("name it in `remote_program`");
    project.write(PROGRAM, "#!/bin/sh\necho Welcome\necho 'this is devmatrix 0.0.7 (protocol 1)'\nexec cat\n");
    std::fs::set_permissions(project.path(PROGRAM), PermissionsExt::from_mode(0o755)).unwrap();
    project.run(&["--device", "far"]).exits(101).says("leads to devmatrix 0.0.7").says(env!("CARGO_PKG_VERSION"));
}
