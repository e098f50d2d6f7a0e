"""Linux's reverse-path filter, which drops Nexmon's packets because their source, 10.10.10.10, has no route.

Strict mode (1) always drops them. Loose mode (2) does on an interface with no address, as one in monitor mode is.
"""

from contextlib import suppress
from pathlib import Path

NEXMON_PORT = 5500
SETTINGS = Path("/proc/sys/net/ipv4/conf")


def warning() -> str | None:
    with suppress(OSError):
        for interface in sorted(path.name for path in SETTINGS.glob("wl*")):
            # The kernel uses the larger of the two.
            if on := [name for name in ("all", interface) if int((SETTINGS / name / "rp_filter").read_text())]:
                return (
                    f"rp_filter is on for {interface}, and the kernel then drops Nexmon's packets; "
                    f"run `sudo sysctl {' '.join(f'net.ipv4.conf.{name}.rp_filter=0' for name in on)}`"
                )
    return None
