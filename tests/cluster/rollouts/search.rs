//! Seeded random histories of a fleet: good and bad charts, people's edits, and a cluster that misbehaves.

use std::time::{Duration, Instant};

use fastrand::Rng;

use super::drill::{Drill, project};
use super::*;
use crate::harness::{Fault, control_plane, wait_until};
use crate::search::for_each_seed;

const RESOURCES: usize = 5;
const STEPS: usize = 30;
/// An operator that has sent nothing for this long has probably done what it can. No invariant depends on that.
const LULL: Duration = Duration::from_millis(200);

#[test]
fn random_roll_outs_exceed_no_batch_and_repeat_no_job() {
    let project = project();
    for_each_seed(&[0, 1], |seed| {
        let random = &mut Rng::with_seed(seed);
        let mut drill = Drill::new(&project, RESOURCES, random.usize(1..3), true);
        for step in 0..STEPS {
            println!("seed {seed}: {}", take_step(&mut drill, random, step));
            if random.bool() {
                wait_for_lull(&mut drill);
            }
            drill.tend();
        }
        for app in &drill.apps {
            app.patch(json!({"metadata": {"annotations": {ROLLOUT: null, "opwright.dev/paused": null}}}));
        }
        drill.ship("99.0.0", "");
        drill.start();
        drill.run_until(&[("UpToDate", "99.0.0"); RESOURCES]);
        println!("seed {seed}: held for {STEPS} steps");
    });
}

/// Says what it has done.
fn take_step(drill: &mut Drill, random: &mut Rng, step: usize) -> String {
    let (number, choice) = (random.usize(..RESOURCES), if step == 0 { 0 } else { random.u8(..24) });
    let (app, proxy) = (&drill.apps[number], &drill.operator().proxy);
    let done = match choice {
        0..4 => {
            let versions = [format!("{}.0.0", step + 2), format!("{}.0.1", step + 2), drill.sound[number].clone()];
            let version = &versions[random.usize(..versions.len())];
            let rollout = ["", "deadline: 1s", "deadline: 1s, onFailure: rollback"][random.usize(..3)];
            drill.ship(version, rollout);
            drill.start();
            return format!("shipped {version} with {{{rollout}}}");
        }
        4..11 => {
            (0..RESOURCES).filter(|_| random.u8(..4) > 0).for_each(|number| drill.let_be_ready(number));
            return "let some be ready".into();
        }
        11..13 => {
            drill.start();
            return "killed the operator".into();
        }
        13..16 => {
            let faults = [Fault::CutBefore, Fault::CutAfter, Fault::Refuse(500), Fault::Misreport(500)];
            let (fault, skip) = (faults[random.usize(..faults.len())], random.usize(..8));
            proxy.plan(fault, skip);
            return format!("planned {fault:?} after {skip} writes");
        }
        16 => {
            proxy.delay_watches(Duration::from_millis(700));
            return "delayed the watches".into();
        }
        17 => {
            let api = ["/secrets", "/probes", "/configmaps"][random.usize(..3)];
            proxy.block(api, Some(503));
            return format!("dropped {api}");
        }
        18 => {
            proxy.heal();
            return "healed the cluster".into();
        }
        19 | 20 => {
            app.set(json!({"greeting": format!("edit-{step}")}));
            return format!("edited {}", app.name);
        }
        21 => {
            let key = [ROLLOUT, "opwright.dev/paused"][random.usize(..2)];
            app.annotate(key, if key == ROLLOUT { "hold" } else { "true" });
            "held or paused"
        }
        22 => {
            let settings = drill.case.object("ConfigMap", &format!("{}-settings", app.name));
            control_plane().api().delete(&settings.path()).ok();
            "deleted a child of"
        }
        _ => {
            for record in drill.case.list("Secret", &format!("owner=helm,name={}", app.name)) {
                let record = drill.case.object("Secret", text(&record["metadata"]["name"]));
                control_plane().api().delete(&record.path()).ok();
            }
            "lost the records of"
        }
    };
    // Nobody waits for one that is held, paused or unhealthy.
    drill.excused.insert(number);
    format!("{done} app-{number:02}")
}

fn wait_for_lull(drill: &mut Drill) {
    let (began, mut last) = (Instant::now(), (0, Instant::now()));
    wait_until("a lull", || {
        drill.tend();
        let sent = drill.operator().proxy.requests().len();
        if sent != last.0 {
            last = (sent, Instant::now());
        }
        last.1.elapsed() > LULL || began.elapsed() > 10 * LULL
    });
}
