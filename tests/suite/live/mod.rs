//! Tests against programs that others wrote. They run with `--ignored`.

mod fakepve;
mod openssh;
#[cfg(target_os = "linux")]
mod zfs;
