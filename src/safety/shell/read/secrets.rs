//! Which files may be shown. The early check here and the guard on the node share these lists.
//!
//! Each list is space-separated patterns for resolved paths, where `*` also matches `/`.

use super::rule::Reach;
use crate::safety::shell::path::{matches_any, tidy};

/// Nothing is shown from outside these folders.
pub const OPEN_FOLDERS: &str = "/etc /proc /sys /run /boot /usr /bin /sbin /lib /lib64 /opt /srv /mnt \
    /media /tmp /root /home /var/log /var/run /var/tmp /var/spool/cron /var/lib/apt /var/lib/dpkg \
    /var/lib/dkms /var/lib/dhcp /var/lib/lxc /var/lib/vz /var/lib/pve-manager /var/lib/pve-firewall \
    /var/lib/smartmontools /var/lib/logrotate";

const PROXMOX: &str = "/etc/pve/priv/* /etc/pve/domains.cfg /etc/pve/sdn/* /etc/corosync/authkey* \
    /run/pve/cloudinit/* */pve/priv/* */lib/pve-cluster/* */config.db* *.keyring */keyring \
    /etc/ceph/*.secret /etc/pve/ceph/*.secret /etc/proxmox-backup/* \
    /var/lib/vz/snippets/* /mnt/*snippets/* /srv/*snippets/*";
const SYSTEM: &str = "/etc/shadow* /etc/gshadow* */etc/shadow* */etc/gshadow* /etc/security/opasswd* \
    /etc/ssh/ssh_host_* /etc/ssl/private/* /etc/wireguard/* /etc/apt/auth.conf* /etc/postfix/sasl* \
    /etc/iscsi/iscsid.conf /etc/iscsi/nodes/* /etc/letsencrypt/accounts/* /etc/mysql/debian.cnf \
    /etc/credstore* /etc/cryptsetup-keys.d/* /run/credentials/* /run/secrets/*";
const KEYS: &str = "/root/.* /home/*/.* */.ssh/* */.gnupg/* */id_rsa* */id_dsa* */id_ecdsa* */id_ed25519* \
    *.key *.key.* *_key *key.pem */privkey* *.p12 *.pfx *.keytab *.pw *credentials */.env */.netrc";
/// Memory, environments, other mount namespaces, and files that never end.
const KERNEL: &str = "/proc/kcore /proc/vmcore /proc/kmsg /proc/kpage* /proc/*/environ /proc/*/mem \
    /proc/*/pagemap /proc/*/root/* /proc/*/cwd/* /proc/*/fd/* /proc/*/map_files/* /proc/*/channel \
    /sys/kernel/debug/* /sys/kernel/tracing/* /sys/*/password*";
const GUESTS: &str = "*/subvol-* */basevol-* */vm-*-disk-* */base-*-disk-* */vm-*-state-* \
    */vm-*-cloudinit* *.qcow2 *.vmdk *.raw /var/lib/lxc/*/rootfs/* /mnt/vzsnap* */vzdumptmp* \
    *.vma *.vma.* */vzdump-*.tar */vzdump-*.tar.* */vzdump-*.tgz */vzdump-*.dat */vzdump-*.tmp/* \
    *.pxar */.chunks/*";

/// Folders that need no search on the node.
const ALWAYS_HOLD_SECRETS: &[&str] = &[
    "/",
    "/etc",
    "/etc/pve",
    "/etc/pve/priv",
    "/proc",
    "/root/.ssh",
];

/// Files that look like secrets by their place or name, and are none.
pub const PUBLIC: &str = "/etc/ssh/*.pub /root/.ssh/*.pub /root/.ssh/known_hosts /root/.ssh/config \
    /root/.ssh/authorized_keys /root/.bashrc /root/.profile /root/.forward /dev/null \
    /etc/apt/keyrings/* /usr/share/keyrings/* */dump/vzdump-*.notes";

/// Files that are secret only while they hold a line that matches [`PASSWORD_LINE`].
pub const VM_CONFIGS: &str = "*/qemu-server/*.conf*";
pub const PASSWORD_LINE: &str = "^cipassword:";

pub const IS_SECRET: &str = "holds secrets or a guest's own data, or never ends";
pub const HOLDS_SECRET: &str =
    "is a folder with secret files in it; name the files or a narrower folder";
pub const IS_OUTSIDE: &str =
    "is outside the folders whose files may be shown, such as /etc, /var/log, /proc and /sys";

pub fn secret_patterns() -> impl Iterator<Item = &'static str> {
    [PROXMOX, SYSTEM, KEYS, KERNEL, GUESTS]
        .into_iter()
        .flat_map(str::split_whitespace)
}

fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// What the text of `path` already shows to be wrong. The guard decides everything else.
pub fn fault_in_spelling(path: &str, is_glob: bool, reach: Reach) -> Option<&'static str> {
    // After a link, `..` leads somewhere that the text does not show.
    if !path.starts_with('/') || path.split('/').any(|part| part == "..") {
        return None;
    }
    let path = tidy(path);
    let top_is_glob = is_glob
        && path
            .split('/')
            .take(4)
            .any(|part| part.contains(['*', '?', '[']));
    if matches_any(PUBLIC, &path) {
        None
    } else if secret_patterns().any(|pattern| matches_any(pattern, &path)) {
        Some(IS_SECRET)
    } else if reach == Reach::Tree && ALWAYS_HOLD_SECRETS.contains(&path.as_str()) {
        Some(HOLDS_SECRET)
    } else if !top_is_glob
        && !OPEN_FOLDERS
            .split_whitespace()
            .any(|folder| is_within(&path, folder))
    {
        Some(IS_OUTSIDE)
    } else {
        None
    }
}
