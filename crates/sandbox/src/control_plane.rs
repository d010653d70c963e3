//! Starting and stopping the control plane.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::Value as Json;

use crate::components::{self, ETCD_DATA, ETCD_SOCKET, SYSTEM_KUBECONFIG};
use crate::credentials::{self, Keys};
use crate::error::{Error, tail};
use crate::simulator::{self, Simulator};
use crate::{Api, ProcessGroup, Program, locate};

pub(crate) const ADMIN_USER: &str = "admin";
/// The controllers, the scheduler and the simulated node.
pub(crate) const SYSTEM_USER: &str = "system:sandbox";

const START_TIMEOUT: Duration = Duration::from_secs(180);
const POLL_INTERVAL: Duration = Duration::from_millis(50);
const PORT_ATTEMPTS: u32 = 5;

/// Which of kube-controller-manager's controllers run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Controllers {
    None,
    /// Garbage collection, namespaces, default service accounts and aggregated roles. Workloads get no pods.
    Housekeeping,
    /// Those, and the ones that run Jobs and bind claims. Other workloads get no pods.
    Jobs,
    All,
}

/// What to start. The default is a whole cluster with the simulated node.
#[derive(Clone, Debug)]
pub struct Options {
    /// Also starts the scheduler.
    pub simulated_node: bool,
    /// The node takes every pod, whatever it asks of a node, and no scheduler runs.
    pub takes_any_pod: bool,
    /// The simulated node's `spec.taints`.
    pub node_taints: Vec<Json>,
    pub controllers: Controllers,
    /// Whether the API server calls admission webhooks. One behind a Service always fails, since no pod runs.
    pub admission_webhooks: bool,
    /// More flags for kube-apiserver. They win over ours.
    pub api_server_args: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            simulated_node: true,
            takes_any_pod: false,
            node_taints: Vec::new(),
            controllers: Controllers::All,
            admission_webhooks: true,
            api_server_args: Vec::new(),
        }
    }
}

/// A running control plane. Its processes and files go when it is dropped, or when our process ends in any way.
pub struct ControlPlane {
    // Fields drop in order: the simulator is told to stop before its server goes away.
    simulator: Option<Simulator>,
    processes: Processes,
    port: u16,
    options: Options,
    api: Api,
    url: String,
    ca_pem: String,
    token: String,
    kubeconfig: PathBuf,
}

impl ControlPlane {
    /// Returns once the API server is ready and pods can be created in the namespace `default`.
    pub fn start(options: Options) -> Result<Self, Error> {
        Self::start_on_first_free(free_port, &options)
    }

    fn start_on_first_free(
        mut next_port: impl FnMut() -> Result<u16, Error>,
        options: &Options,
    ) -> Result<Self, Error> {
        let mut attempts = 1;
        loop {
            match Self::start_on(next_port()?, options) {
                // Another process took the port between our choosing it and the API server binding it.
                Err(Error::Stopped { log, .. })
                    if log.contains("address already in use") && attempts < PORT_ATTEMPTS =>
                {
                    attempts += 1;
                }
                result => return result,
            }
        }
    }

    fn start_on(port: u16, options: &Options) -> Result<Self, Error> {
        let processes = Processes { children: Mutex::default(), group: ProcessGroup::new()? };
        let folder = processes.group.folder();
        let keys = Keys::generate()?;
        let url = format!("https://127.0.0.1:{port}");
        for (name, text) in components::files(&keys, folder) {
            write(folder, name, &text)?;
        }
        let kubeconfig_of =
            |name, user| write(folder, name, &credentials::kubeconfig(&url, &keys.ca, &keys.token(user)));
        let kubeconfig = kubeconfig_of("kubeconfig", ADMIN_USER)?;
        kubeconfig_of(SYSTEM_KUBECONFIG, SYSTEM_USER)?;
        let token = keys.token(ADMIN_USER);
        let api = Api::new(&url, &keys.ca, &token)?;

        processes.start(port, options, &api)?;
        let node = || Simulator::start(&api.with_token(&keys.token(SYSTEM_USER)), options);
        Ok(Self {
            simulator: options.simulated_node.then(node).transpose()?,
            processes,
            port,
            options: options.clone(),
            api,
            url,
            ca_pem: keys.ca,
            token,
            kubeconfig,
        })
    }

    /// Kills the control plane's programs, calls `meanwhile` with etcd's data folder, and starts them again.
    ///
    /// The address stays. The closed connections keep the kernel from giving its port away for a minute.
    pub fn restart(&self, meanwhile: impl FnOnce(&Path)) -> Result<(), Error> {
        self.processes.stop();
        let folder = self.processes.group.folder();
        fs::remove_file(folder.join(ETCD_SOCKET)).map_err(Error::io("remove etcd's socket"))?;
        meanwhile(&folder.join(ETCD_DATA));
        self.processes.start(self.port, &self.options, &self.api)
    }

    /// Replaces the controllers that are running.
    pub fn run_controllers(&self, controllers: Controllers) -> Result<(), Error> {
        self.processes.stop_those(|program| program == Program::ControllerManager);
        let args = components::controller_manager(controllers);
        args.map_or(Ok(()), |args| self.processes.spawn(Program::ControllerManager, &args))
    }

    /// Ends its programs for good, where it cannot be dropped.
    pub fn stop(&self) {
        self.simulator.iter().for_each(Simulator::stop);
        self.processes.stop();
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The text of a kubeconfig for any bearer token, such as a service account's.
    pub fn kubeconfig_for(&self, token: &str) -> String {
        credentials::kubeconfig(&self.url, &self.ca_pem, token)
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn ca_pem(&self) -> &str {
        &self.ca_pem
    }

    /// The administrator's bearer token.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// A client that acts as the administrator.
    pub fn api(&self) -> &Api {
        &self.api
    }

    /// The control plane's process group and folder. What is started there ends with the control plane.
    pub fn process_group(&self) -> &ProcessGroup {
        &self.processes.group
    }

    /// Registers one more simulated node, with these labels (an object) beside the usual ones.
    pub fn add_node(&self, name: &str, labels: &Json, taints: &[Json]) -> Result<(), Error> {
        simulator::register_node(&self.api, name, labels, taints)
    }

    /// Fails, with the end of its log, if one of the programs has stopped.
    pub fn check(&self) -> Result<(), Error> {
        self.processes.check()
    }
}

struct Processes {
    children: Mutex<Vec<(Program, Child)>>,
    group: ProcessGroup,
}

impl Processes {
    fn start(&self, port: u16, options: &Options, api: &Api) -> Result<(), Error> {
        let exists = |path: &str| api.get(path).is_ok();
        self.spawn(Program::Etcd, &components::etcd())?;
        self.wait_until(Program::Etcd, || self.group.folder().join(ETCD_SOCKET).exists())?;
        self.spawn(Program::ApiServer, &components::api_server(port, options))?;
        self.wait_until(Program::ApiServer, || api.is_ready() && exists("/api/v1/namespaces/default"))?;
        if options.simulated_node && !options.takes_any_pod {
            self.spawn(Program::Scheduler, &components::scheduler())?;
        }
        let Some(args) = components::controller_manager(options.controllers) else { return Ok(()) };
        self.spawn(Program::ControllerManager, &args)?;
        self.wait_until(Program::ControllerManager, || exists("/api/v1/namespaces/default/serviceaccounts/default"))
    }

    fn stop(&self) {
        self.stop_those(|_| true);
    }

    /// The group would kill them too, but only their parent can reap them.
    fn stop_those(&self, is_meant: impl Fn(Program) -> bool) {
        let mut children = self.children.lock().unwrap_or_else(PoisonError::into_inner);
        let meant: Vec<_> = children.extract_if(.., |(program, _)| is_meant(*program)).collect();
        for (_, mut child) in meant.into_iter().rev() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    fn spawn(&self, program: Program, args: &[String]) -> Result<(), Error> {
        let (out, err) = File::create(self.log_path(program))
            .and_then(|log| Ok((log.try_clone()?, log)))
            .map_err(Error::io(format!("create the log of {program}")))?;
        let mut command = Command::new(locate(program)?);
        command.args(args).current_dir(self.group.folder()).stdout(out).stderr(err);
        // The user's ETCD_* and proxy variables must not reconfigure these programs. GOGC trades memory for CPU.
        command.env_clear().env("GOGC", "300");
        let child = self.group.spawn(&mut command)?;
        self.children.lock().unwrap_or_else(PoisonError::into_inner).push((program, child));
        Ok(())
    }

    fn wait_until(&self, program: Program, ready: impl Fn() -> bool) -> Result<(), Error> {
        let deadline = Instant::now() + START_TIMEOUT;
        while !ready() {
            self.check()?;
            if Instant::now() > deadline {
                return Err(Error::NotReady { program, seconds: START_TIMEOUT.as_secs(), log: self.log_tail(program) });
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(())
    }

    fn check(&self) -> Result<(), Error> {
        for (program, child) in self.children.lock().unwrap_or_else(PoisonError::into_inner).iter_mut() {
            if let Ok(Some(status)) = child.try_wait() {
                let log = self.log_tail(*program);
                return Err(Error::Stopped { program: *program, status: status.to_string(), log });
            }
        }
        Ok(())
    }

    fn log_path(&self, program: Program) -> PathBuf {
        self.group.folder().join(format!("{program}.log"))
    }

    fn log_tail(&self, program: Program) -> String {
        tail(&fs::read(self.log_path(program)).unwrap_or_default())
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        self.stop();
    }
}

fn free_port() -> Result<u16, Error> {
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
    Ok(address.map_err(Error::io("find a free port on 127.0.0.1"))?.port())
}

fn write(folder: &Path, name: &str, text: &str) -> Result<PathBuf, Error> {
    let path = folder.join(name);
    fs::write(&path, text).map_err(Error::io(format!("write {}", path.display())))?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn start_moves_on_from_a_port_that_another_process_took() {
        let rival = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let mut taken = Some(rival.local_addr().unwrap().port());
        let options = Options { simulated_node: false, controllers: Controllers::None, ..Options::default() };

        let plane = ControlPlane::start_on_first_free(|| taken.take().map_or_else(free_port, Ok), &options).unwrap();

        assert_eq!(plane.api().get("/readyz").unwrap(), "ok");
    }
}
