"""The control socket: one line of JSON in, and one or many out. Its permissions are all its security."""

import json
import os
import socket
import socketserver
import threading
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from bearingd.errors import InputError
from bearingd.ipc import refuse_taken
from bearingd.service.folder import StateFolder, socket_path
from bearingd.service.logs import log

SOCKET_NAME = "control.sock"
CONTROL_DIR = "BEARINGD_CONTROL_DIR"  # the unit's fixed place for the socket, wherever the state is
VERSION = 1
MAX_REQUEST_BYTES = 4096
REQUEST_TIMEOUT_S = 2.0
ANSWER_TIMEOUT_S = 60.0

Message = dict[str, Any]
Follow = Callable[[str], Generator[BaseModel, None, None]]


def ask(folder: Path, request: Message) -> list[str]:
    """The client's side. Returns what the daemon did, or raises InputError."""
    with closing(answers(folder, request)) as lines:
        return list(next(lines)["done"])


def answers(
    folder: Path, request: Message, timeout_s: float = ANSWER_TIMEOUT_S
) -> Generator[Message, None, None]:
    """Each line of the answer. Asking for one that doesn't come raises InputError."""
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout_s)
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
            try:
                connection.connect(socket_path(folder, descriptor, SOCKET_NAME))
            finally:
                os.close(descriptor)
            connection.sendall(_line({"version": VERSION, **request}))
            with connection.makefile("rb") as lines:
                while (line := lines.readline()).endswith(b"\n"):
                    if "error" in (answer := json.loads(line)):
                        raise InputError(answer["error"])
                    yield answer
    except PermissionError:
        raise InputError(f"{folder}: only the daemon's user and group may control it") from None
    except (FileNotFoundError, ConnectionRefusedError):
        raise InputError(f"no daemon is listening in {folder}: start it, or give its --state-dir") from None
    except TimeoutError:
        raise InputError(f"the daemon has not answered for {timeout_s:g} s") from None
    except OSError as error:
        raise InputError(f"{folder / SOCKET_NAME}: {error.strerror or error}") from None
    raise InputError("the daemon ended the connection before it had answered in full")


class ControlServer(socketserver.ThreadingUnixStreamServer):
    """`obey` and `follow` run on a thread for each client, and may raise InputError."""

    request_queue_size = 128
    daemon_threads = True

    def __init__(self, folder: StateFolder, obey: Callable[[Message], list[str]], follow: Follow) -> None:
        self.obey, self.follow = obey, follow
        self.obeying = threading.Lock()
        self._folder, self._unlinked = folder, _fixed_place(folder)
        self._paths = [self._unlinked or Path(folder.free_socket(SOCKET_NAME))]
        super().__init__(str(self._paths[0]), _Handler)
        threading.Thread(target=self.serve_forever, name="control", daemon=True).start()

    def link(self) -> None:
        """Links the state folder to a socket that lies elsewhere. After an OSError it may be tried again."""
        if self._unlinked:
            (link := Path(self._folder.free_socket(SOCKET_NAME))).symlink_to(self._unlinked)
            self._paths.append(link)
            self._unlinked = None

    def server_activate(self) -> None:
        self._paths[0].chmod(0o660)  # before it listens, so no one else ever gets in
        super().server_activate()

    def close(self) -> None:
        self.shutdown()
        with self.obeying:  # a command that was carried out gets its answer
            self.server_close()
        for path in self._paths:
            with suppress(OSError):
                path.unlink()


def _fixed_place(folder: StateFolder) -> Path | None:
    """None: the socket lies in the state folder."""
    fixed = os.environ.get(CONTROL_DIR)
    if not fixed or Path(fixed).resolve() == folder.path.resolve():
        return None
    path = Path(fixed, SOCKET_NAME).absolute()
    try:
        refuse_taken(str(path))
    except OSError:
        log.warning("another daemon listens in $%s, so commands need this one's --state-dir", CONTROL_DIR)
        return None
    path.unlink(missing_ok=True)
    return path


class _Handler(socketserver.StreamRequestHandler):
    server: ControlServer
    timeout = REQUEST_TIMEOUT_S

    def handle(self) -> None:
        with suppress(OSError):  # the client is silent, or has left
            try:
                self._answer(_request(self.rfile.readline(MAX_REQUEST_BYTES)))
            except InputError as error:
                self.wfile.write(_line({"error": str(error)}))

    def _answer(self, request: Message) -> None:
        if request.get("command") == "record" and isinstance(name := request.get("name"), str):
            self.connection.settimeout(ANSWER_TIMEOUT_S)  # a recorder may have to wait for its disk
            with closing(self.server.follow(name)) as updates:
                for update in updates:
                    self.wfile.write(update.model_dump_json().encode() + b"\n")
        else:
            with self.server.obeying:
                self.wfile.write(_line({"done": self.server.obey(request)}))


def _request(line: bytes) -> Message:
    with suppress(ValueError, RecursionError):
        if isinstance(request := json.loads(line), dict) and request.pop("version", None) == VERSION:
            return request
    raise InputError(f"a request is one line of JSON, under {MAX_REQUEST_BYTES} bytes, of version {VERSION}")


def _line(message: Message) -> bytes:
    return json.dumps(message).encode() + b"\n"
