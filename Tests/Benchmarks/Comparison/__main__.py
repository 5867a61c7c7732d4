"""Runs the comparisons that are named, or all of them. scripts/measure/speed puts the contenders on the PATH."""

import sys

import daemon
import library
import program
import report

parts = {
    "sign": library.signing, "look-up": library.looking_up, "add": library.adding, "cold-sign": program.signing,
    "cold-secret": program.secrets, "file": program.large_file, "memory": program.memory,
    "daemon-sign": daemon.signing, "daemon-cold-sign": daemon.cold_signing, "daemon-cold-secret": daemon.cold_secret,
    "module-sign": daemon.module_signing,
    "secret-service": daemon.secret_service,
}
names = sys.argv[1:] or list(parts)
if not set(names) <= set(parts):
    sys.exit(f"bench: choose among {', '.join(parts)}")
for name in names:
    parts[name]()
print(f"\nTargets missed: {len(report.missed)}")
sys.exit(1 if report.missed else 0)
