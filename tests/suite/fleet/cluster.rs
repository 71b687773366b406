//! A real Slurm on loopback: a controller, and the nodes `one` and `two`, which each run one job at a time.

use crate::runners::daemon::{Daemon, free_ports, is_root, server, wait_until};
use crate::support::{Project, Ran, available, has_program};

pub struct Cluster {
    pub nodes: Vec<Daemon>,
    _controller: Daemon,
    /// Its commands speak to this cluster.
    pub project: Project,
}

impl Cluster {
    pub fn start() -> Option<Self> {
        let (controller, node) = (server("slurmctld")?, server("slurmd")?);
        if !has_program("sbatch") || !available("root, which slurmd needs,", is_root()) {
            return None;
        }
        let (project, [own, one, two]) = (Project::new(), free_ports());
        let folder = project.path("slurm").display().to_string();
        let machine = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
        let machine = machine.trim().split('.').next().unwrap();
        let settings = format!(
            "ClusterName=test\nSlurmctldHost={machine}(127.0.0.1)\nSlurmctldPort={own}\nSlurmUser=root\n\
             AuthType=auth/none\nCredType=cred/none\nProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\n\
             MpiDefault=none\nMailProg=/bin/true\nSlurmdParameters=config_overrides\n\
             CommunicationParameters=NoInAddrAny,NoCtldInAddrAny\n\
             SelectType=select/linear\nSchedulerParameters=sched_interval=1,batch_sched_delay=0\n\
             SlurmdTimeout=10\nKillWait=1\nReturnToService=1\n\
             StateSaveLocation={folder}/state\nSlurmdSpoolDir={folder}/%n\n\
             SlurmctldPidFile={folder}/controller.pid\nSlurmdPidFile={folder}/%n.pid\n\
             NodeName=one NodeHostname={machine} NodeAddr=127.0.0.1 Port={one} Features=plain\n\
             NodeName=two NodeHostname={machine} NodeAddr=127.0.0.1 Port={two} Features=plain,rare\n\
             PartitionName=nightly Nodes=one,two State=UP\n"
        );
        project.write("slurm/slurm.conf", settings);
        ["state", "one", "two"].iter().for_each(|name| std::fs::create_dir(format!("{folder}/{name}")).unwrap());
        let project = project.with_env([("SLURM_CONF", format!("{folder}/slurm.conf").as_str())]);
        let start = |program, arguments: &[&str], name: &str| {
            Daemon::start(project.command(program).args(arguments), &project.path(&format!("slurm/{name}.log")))
        };
        let _controller = start(&controller, &["-D"], "controller");
        let nodes = ["one", "two"].map(|name| start(&node, &["-D", "-N", name], name)).into();
        let cluster = Self { nodes, _controller, project };
        wait_until("both nodes are idle", || cluster.ask("sinfo", &["-h", "-N", "-o", "%t"]) == "idle\nidle\n");
        Some(cluster)
    }

    pub fn ask(&self, program: &str, arguments: &[&str]) -> String {
        Ran::of(self.project.command(program).args(arguments)).stdout
    }
}
