fn main() -> std::process::ExitCode {
    proxmox_mcp::run()
}
