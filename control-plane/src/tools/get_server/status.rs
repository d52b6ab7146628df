//! Reads the output of `status.sh`. It comes from the server, so all of it is optional and bounded.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::Serialize;

pub const SCRIPT: &str = include_str!("status.sh");
const NEARLY_FULL_PERCENT: u64 = 80;
const MOST_DISKS: usize = 20;

#[derive(Debug, Default, Serialize, JsonSchema)]
pub struct Status {
    #[serde(skip_serializing_if = "Option::is_none")]
    os: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    kernel: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    hostname: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uptime_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpus: Option<u64>,
    /// Over 1, 5 and 15 minutes.
    load: Vec<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory: Option<Memory>,
    disks: Vec<Disk>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Memory {
    total_mib: u64,
    available_mib: u64,
    swap_total_mib: u64,
    swap_free_mib: u64,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Disk {
    mount: String,
    total_mib: u64,
    available_mib: u64,
    used_percent: u64,
    /// Only if it is 80 or more. At 100 no file can be made, whatever room is left.
    #[serde(skip_serializing_if = "Option::is_none")]
    inodes_used_percent: Option<u64>,
}

impl Status {
    pub fn parse(output: &str) -> Self {
        let facts =
            |word: &'static str| output.lines().filter_map(move |line| line.strip_prefix(word)?.strip_prefix(' '));
        let text = |word| facts(word).next().map(|value| format!("{:.200}", value.trim_matches(['"', '\''])));
        let numbers = |word| {
            let values = facts(word).next().unwrap_or_default().split_whitespace();
            values.map_while(|value| value.parse::<f64>().ok().filter(|number| number.is_finite()))
        };
        let whole = |word| numbers(word).next().map(|number| number as u64);
        let mib = |word| whole(word).map(|kib| kib / 1024);
        Self {
            os: text("os"),
            kernel: text("kernel"),
            hostname: text("hostname"),
            uptime_seconds: whole("uptime"),
            cpus: whole("cpus"),
            load: numbers("load").take(3).collect(),
            memory: mib("MemTotal:").zip(mib("MemAvailable:")).map(|(total_mib, available_mib)| Memory {
                total_mib,
                available_mib,
                swap_total_mib: mib("SwapTotal:").unwrap_or(0),
                swap_free_mib: mib("SwapFree:").unwrap_or(0),
            }),
            disks: Disk::all(facts("disk"), facts("inodes")),
        }
    }
}

/// A line of `df`, which counts KiB or inodes.
struct Usage<'a> {
    source: &'a str,
    total: u64,
    available: u64,
    percent: u64,
    mount: &'a str,
}

impl<'a> Usage<'a> {
    /// Both the source and the mount point may hold spaces, so the columns are counted back from the percentage.
    fn parse(line: &'a str) -> Option<Self> {
        let (figures, mount) = line.split_once("% ")?;
        let mut columns = figures.split_whitespace().rev();
        let mut number = || columns.next()?.parse::<u64>().ok();
        let (percent, available, _used, total) = (number()?, number()?, number()?, number()?);
        Some(Self { source: columns.next()?, total, available, percent, mount: mount.trim_start() })
    }
}

impl Disk {
    fn all<'a>(blocks: impl Iterator<Item = &'a str>, inodes: impl Iterator<Item = &'a str>) -> Vec<Self> {
        let scarce = inodes.filter_map(Usage::parse).filter(|inodes| inodes.percent >= NEARLY_FULL_PERCENT);
        let scarce: HashMap<_, _> = scarce.map(|inodes| (inodes.mount, inodes.percent)).collect();
        let disks = blocks.filter_map(Usage::parse).filter_map(|Usage { source, total, available, percent, mount }| {
            let disk = Self {
                mount: format!("{mount:.200}"),
                total_mib: total / 1024,
                available_mib: available / 1024,
                used_percent: percent,
                inodes_used_percent: scarce.get(mount).copied(),
            };
            // Images are always full or repeat another disk, and memory matters only when it runs out.
            let is_image = ["overlay", "efivarfs"].contains(&source) || mount.starts_with("/snap/");
            let is_memory = ["tmpfs", "devtmpfs", "udev", "shm", "none"].contains(&source);
            (mount == "/" || !is_image && (!is_memory || disk.is_nearly_full())).then_some(disk)
        });
        let mut disks: Vec<_> = disks.collect();
        if disks.len() > MOST_DISKS {
            disks.sort_by_key(|disk| (disk.mount != "/", !disk.is_nearly_full()));
            disks.truncate(MOST_DISKS);
        }
        disks
    }

    fn is_nearly_full(&self) -> bool {
        self.used_percent >= NEARLY_FULL_PERCENT || self.inodes_used_percent.is_some()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn facts_are_read_and_noise_is_dropped() {
        let output = "os \"Debian 12\"\ncpus \nuptime 90.55 10.0\nload 0.10 0.20 0.30 1/80 99\nMemTotal:   2048 kB\n\
                      MemAvailable: 1024 kB\ndisk overlay 4096 1024 3072 25% /\ndisk tmpfs 1 0 1 0% /run\n\
                      disk tmpfs 1024 1024 0 100% /tmp\n\
                      disk my disk 2048 1024 1024  50% /mnt/my files\n";
        let expected = json!({
            "os": "Debian 12", "uptime_seconds": 90, "load": [0.1, 0.2, 0.3],
            "memory": {"total_mib": 2, "available_mib": 1, "swap_total_mib": 0, "swap_free_mib": 0},
            "disks": [
                {"mount": "/", "total_mib": 4, "available_mib": 3, "used_percent": 25},
                {"mount": "/tmp", "total_mib": 1, "available_mib": 0, "used_percent": 100},
                {"mount": "/mnt/my files", "total_mib": 2, "available_mib": 1, "used_percent": 50},
            ],
        });
        assert_eq!(json!(Status::parse(output)), expected);
    }

    #[test]
    fn fuzz_status() {
        let sample = "os \"Debian\"\nuptime 9.5 1\nload 0.1 0.2 0.3\nMemTotal: 2048 kB\nMemAvailable: 1 kB\ndisk a 4096 1024 3072 25% /\n";
        crate::fuzz::with_text(&[sample], |text| {
            assert!(serde_json::to_string(&Status::parse(text)).unwrap().len() < 30_000)
        });
    }
}
