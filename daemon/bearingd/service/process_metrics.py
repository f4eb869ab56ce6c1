"""The metrics that every Prometheus client gives of its own process, under the same names."""

import resource
import time
from collections.abc import Iterator
from pathlib import Path

from bearingd.service.exposition import Family

_STARTED_AT = time.time()
_PROCESS = Path("/proc/self")


def process_metrics() -> Iterator[Family]:
    try:
        virtual, resident = map(int, (_PROCESS / "statm").read_text().split()[:2])
        descriptors = len(list((_PROCESS / "fd").iterdir()))
    except OSError:  # this is not Linux, or the scrape has taken the last descriptor
        return
    for name, description, value in (
        ("virtual_memory_bytes", "Virtual memory.", virtual * resource.getpagesize()),
        ("resident_memory_bytes", "Resident memory.", resident * resource.getpagesize()),
        ("start_time_seconds", "When it started, as Unix time.", _STARTED_AT),
        ("cpu_seconds_total", "User and system CPU time.", time.process_time()),
        ("open_fds", "Open file descriptors.", descriptors),
        ("max_fds", "The limit of open file descriptors.", resource.getrlimit(resource.RLIMIT_NOFILE)[0]),
    ):
        family = Family(f"process_{name}", description, "counter" if name.endswith("_total") else "gauge")
        family.add_metric([], value)
        yield family
