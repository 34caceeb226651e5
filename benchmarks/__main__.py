"""Runs every benchmark, or those named, one at a time and each in a process of its own."""

import subprocess
import sys

ALL = (
    "dump",
    "growth",
    "levels",
    "scan",
    "scan_inside",
    "gated_read",
    "relay",
    "latency",
    "snapshot",
    "accept",
    "restart",
    "failover",
    "export",
    "export_iceberg",
    "export_sql",
    "export_mongodb",
)


def main():
    names = sys.argv[1:] or ALL
    failed = [
        name for name in names if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"])
    ]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
