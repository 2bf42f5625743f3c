//! Proxmox's own tools, and Ceph.

use crate::safety::shell::read::api_path_refusal;
use crate::safety::shell::read::rule::Operand::{OneOf, Text, Vetted, Vmid};
use crate::safety::shell::read::rule::{Rule, allow};

/// Their switches take an optional 0 or 1, so each option is listed as taking no word of its own,
/// and values pass as operands.
const fn tool(programs: &'static str, verbs: &'static str) -> Rule {
    allow(programs)
        .verbs(verbs)
        .word_options(
            "--output-format? --human-readable? --noborder? --noheader? --verbose? --full? \
             --current? --snapshot? --pretty? --content? --storage? --enabled? --target? --vmid? \
             --guest? --type? --path? --errors? --limit? --start? --since? --until? --source? \
             --typefilter? --statusfilter? --userfilter? --section? --format? --property? \
             --poolid? -verbose -full -content -storage -vmid",
        )
        .any(Text)
}

#[rustfmt::skip]
pub const RULES: &[Rule] = &[
    allow("pveversion").options("-v --verbose").examples(&["pveversion -v"], &["pveversion x"]),
    tool("qm pct", "list").examples(&["qm list --full", "pct list"], &["qm stop 100", "pct enter 200", "pct df 200", "qm"]),
    tool("pct", "cpusets").examples(&["pct cpusets"], &["pct fstrim 200"]),
    tool("qm pct pvesm pvecm ha-manager pvesr pvenode pveum pveam pveceph", "help").examples(&["pvecm help"], &["pvecm"]),
    tool("qm", "showcmd, cloudinit pending").first(&[Vmid]).examples(&["qm showcmd 100 --pretty"], &["qm cloudinit update 100"]),
    tool("qm pct", "config, status, pending, listsnapshot").first(&[Vmid])
        .examples(&["qm config 100 --current", "qm status 100 --verbose 1"], &["qm config x", "qm set 100 --memory 1", "qm cloudinit dump 100 user"]),
    allow("qm").verbs("guest cmd, agent")
        .first(&[Vmid, OneOf("ping info get-osinfo get-fsinfo get-host-name get-time get-timezone get-users get-vcpus network-get-interfaces fsfreeze-status")])
        .examples(&["qm guest cmd 100 network-get-interfaces"], &["qm agent 100 shutdown", "qm guest exec 100 id"]),
    // Options are the parameters of the GET. Any operand could be the path.
    allow("pvesh").verbs("get, ls, usage").word_options("--*? -output-format -type -v").any(Vetted(api_path_refusal))
        .examples(&["pvesh get /cluster/resources --type vm --output-format json"],
            &["pvesh create /nodes/a/status", "pvesh get /nodes/a/qemu/100/agent/file-read --file x", "pvesh get --noborder 1 access/domains/sso"]),
    tool("pvesm", "status, list, path, apiinfo, scan lvm, scan lvmthin, scan zfs, scan nfs, lvmscan, lvmthinscan, zfsscan, nfsscan")
        .examples(&["pvesm list local --content backup"], &["pvesm free local:x", "pvesm extractconfig local:x"]),
    tool("pvecm", "status, nodes").examples(&["pvecm status"], &["pvecm expected 1"]),
    tool("ha-manager", "status, config, groupconfig, rules list, rules config").examples(&["ha-manager status"], &["ha-manager migrate vm:100 a"]),
    tool("pvesr", "status, list, read").examples(&["pvesr status"], &["pvesr run"]),
    tool("pvenode", "task list, task log, task status, config get, cert info, acme account list").examples(&["pvenode task list --errors --limit 9"], &["pvenode stopall"]),
    tool("pveum", "user list, user permissions, user token list, user token permissions, group list, role list, acl list, pool list, realm list")
        .examples(&["pveum user token list root@pam"], &["pveum user token add root@pam a"]),
    tool("pvesubscription", "get").examples(&["pvesubscription get"], &["pvesubscription update"]),
    tool("pveam", "list, available").examples(&["pveam available --section system"], &["pveam update"]),
    tool("pve-firewall", "status, localnet, compile").examples(&["pve-firewall status"], &["pve-firewall stop"]),
    tool("pveproxy pvedaemon pvestatd pvescheduler spiceproxy", "status").examples(&["pvestatd status"], &["pveproxy restart"]),
    tool("pveceph", "status, pool ls, pool get, lspools, osd details").examples(&["pveceph pool ls"], &["pveceph purge"]),
    allow("corosync-quorumtool").options("-aHilps").examples(&["corosync-quorumtool -s"], &["corosync-quorumtool -e 1", "corosync-quorumtool -m"]),
    allow("corosync-cfgtool").options("-bns").examples(&["corosync-cfgtool -s"], &["corosync-cfgtool -H"]),
    allow("lxc-ls").options("-1f --fancy --running --stopped").examples(&["lxc-ls -f"], &["lxc-stop -n 200"]),
    allow("lxc-info").options("-HipsS -n= --name=").first(&[Text]).examples(&["lxc-info -n 200"], &["lxc-info -n 200 -o x"]),
    allow("kvm qemu-system-x86_64").word_options("-version").requires("-version").examples(&["kvm --version"], &["kvm", "kvm -version x"]),
    allow("rados").verbs("df, lspools").examples(&["rados df"], &["rados purge a", "rados get a -"]),
    allow("ceph")
        .verbs("osd pool get, osd pool get-quota, osd pool stats, osd find, osd metadata, osd ok-to-stop, osd safe-to-destroy, \
            osd crush rule dump, pg ls, pg ls-by-pool, pg ls-by-osd, pg map, pg dump, pg dump_stuck, crash info")
        .options_may_lead().word_options("-f= --format=").first(&[Text, Text])
        .examples(&["ceph osd pool get vms all", "ceph osd metadata 0 -f json", "ceph pg dump_stuck inactive"],
            &["ceph osd pool set vms size 1", "ceph pg dump -o x", "ceph log text"]),
    allow("ceph")
        .verbs("status, health, df, versions, version, quorum_status, mon stat, mon dump, mgr stat, mgr services, mds stat, fs status, fs ls, \
            osd stat, osd status, osd tree, osd df, osd dump, osd perf, osd blocked-by, osd blocklist ls, osd pool ls, osd pool autoscale-status, \
            osd crush tree, osd crush dump, osd crush rule ls, pg stat, crash ls, balancer status, device ls, fsid, features, mgr module ls")
        .or_no_verb().options_may_lead().word_options("-s --status -v --version -f= --format=").first(&[OneOf("detail tree")])
        .examples(&["ceph -s", "ceph health detail", "ceph osd df tree -f json"], &["ceph -w", "ceph auth ls", "ceph health mute a", "ceph status -o x"]),
    allow("rbd").verbs("ls, list, info, du, status, snap ls, showmapped, device list, children, lock ls, trash ls, \
            mirror pool status, mirror image status")
        .options("-l -p= --long --pretty-format --pool= --namespace= --format=").any(Text)
        .examples(&["rbd ls -l -p vms"], &["rbd rm a", "rbd export a -"]),
];
