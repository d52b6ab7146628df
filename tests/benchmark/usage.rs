//! CPU time and memory of running processes.

use std::collections::HashMap;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::time::clock_getcpuclockid;
use nix::unistd::Pid;

/// User and system time to the nanosecond, including threads that have ended.
fn cpu_time(pid: u32) -> Result<Duration> {
    Ok(clock_getcpuclockid(Pid::from_raw(pid.try_into()?))?.now()?.into())
}

fn status_field(pid: u32, field: &str) -> Result<u32> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
    Ok(value.with_context(|| format!("process {pid} reports no {field}"))?.parse()?)
}

fn status_mb(pid: u32, field: &str) -> Result<f64> {
    Ok(f64::from(status_field(pid, field)?) * 1024.0 / 1e6)
}

pub fn memory_mb(pid: u32) -> Result<f64> {
    status_mb(pid, "VmRSS:")
}

pub fn peak_memory_mb(pid: u32) -> Result<f64> {
    status_mb(pid, "VmHWM:")
}

/// Forgets the peak so far, so that a peak during start-up cannot hide later growth.
pub fn reset_peak_memory(pid: u32) -> Result<()> {
    Ok(fs::write(format!("/proc/{pid}/clear_refs"), "5")?)
}

fn descendants(ancestor: u32) -> Result<Vec<u32>> {
    let parents: Vec<(u32, u32)> = fs::read_dir("/proc")?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter_map(|pid| Some((pid, status_field(pid, "PPid:").ok()?)))
        .collect();
    let mut family = vec![ancestor];
    let mut next = 0;
    while let Some(&member) = family.get(next) {
        family.extend(parents.iter().filter(|(_, parent)| *parent == member).map(|(pid, _)| pid));
        next += 1;
    }
    Ok(family.split_off(1))
}

/// CPU time spent by one process and, apart, by those below it (for Longarm, its Postgres).
#[derive(Clone, Copy, Default)]
pub struct Cpu {
    pub own: Duration,
    pub descendants: Duration,
}

pub struct CpuMeter {
    pid: u32,
    own: Duration,
    descendants: HashMap<u32, Duration>,
}

impl CpuMeter {
    pub fn start(pid: u32) -> Result<Self> {
        let descendants = descendant_times(pid)?;
        Ok(Self { pid, own: cpu_time(pid)?, descendants })
    }

    pub fn add_to(self, total: &mut Cpu) -> Result<()> {
        total.own += cpu_time(self.pid)? - self.own;
        for (pid, now) in descendant_times(self.pid)? {
            total.descendants += now.saturating_sub(self.descendants.get(&pid).copied().unwrap_or_default());
        }
        Ok(())
    }
}

fn descendant_times(ancestor: u32) -> Result<HashMap<u32, Duration>> {
    Ok(descendants(ancestor)?.into_iter().filter_map(|pid| Some((pid, cpu_time(pid).ok()?))).collect())
}
