"""How a reader's library fails, in one line that a user can act on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bearingd.errors import InputError

MEMORY = Path("/proc/meminfo")
SHARE = 0.75  # of the free memory. The rest is for the analysis, and for a daemon beside it


@contextmanager
def reading(kind: str, extra: str = "formats") -> Iterator[None]:
    """Parsers pass on whatever their insides raise, so any error of theirs counts as damage."""
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        library = (error.name or "a library").partition(".")[0]
        raise InputError(
            f"{kind} files need {library}: pip install '.[{extra}]' in bearingd's source"
        ) from None
    except MemoryError:
        raise InputError(
            "it does not fit in memory: WAV and MAT v7.3 are read in blocks, so save it as one"
        ) from None
    except Exception as error:
        detail = " ".join(str(error).split())[:120] or type(error).__name__
        raise InputError(f"it is damaged or cut short: {detail}") from None


@contextmanager
def within_memory() -> Iterator[None]:
    """For a library that reads a file whole. Linux grants memory that it lacks, and then kills a process."""
    if not MEMORY.exists():
        yield
        return
    import resource

    limits = soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    room = _bytes(Path("/proc/self/status"), "VmData") + int(SHARE * _bytes(MEMORY, "MemAvailable"))
    if soft == resource.RLIM_INFINITY or room < soft:
        resource.setrlimit(resource.RLIMIT_DATA, (room, hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, limits)


def _bytes(path: Path, field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", path.read_text())[0])
