"""The fork server. It imports PyTorch once, and forks an interpreter for each connection.

It runs none of the user's code and never opens a GPU, so each interpreter starts clean.
"""

from __future__ import annotations

import faulthandler
import gc
import glob
import os
import select
import signal
import socket
import struct
import sys
import traceback
import warnings
from contextlib import suppress

from . import libraries
from .protocol import Failure, serve


def main() -> None:
    # The standard input is the socket to listen on, and the standard output is a pipe that closes when it is to end.
    listener, lifeline = socket.socket(fileno=os.dup(0)), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    del sys.path[0], sys.argv[1:]
    # Nearly all that an import makes is kept, so collecting would only cost time, and pages in each fork.
    gc.disable()
    unusable = libraries.import_all()
    gc.freeze()
    gc.enable()
    remove_openmp_file()
    if not unusable:
        os.register_at_fork(after_in_child=start_openmp)
    # The worker that started this must be able to end without it.
    os.dup2(nothing, 1)
    os.dup2(nothing, 2)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while lifeline not in select.select([lifeline, listener.fileno()], [], [])[0]:
        with listener.accept()[0] as connection:
            if fork() == 0:
                listener.close()
                become_interpreter(connection, unusable)
    os._exit(0)


def remove_openmp_file() -> None:
    """LLVM's and Intel's OpenMP mark a process with a file that only a clean exit removes, and these are killed."""
    for path in glob.glob(f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_*"):
        with suppress(OSError):
            os.remove(path)


def start_openmp() -> None:
    """A fork would make its file at its first parallel operator. This has it do so now, and starts no thread."""
    sys.modules["torch"].get_num_threads()
    remove_openmp_file()


def fork() -> int:
    with warnings.catch_warnings():
        # Python warns of NumPy's idle threads, which are made anew after a fork.
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def become_interpreter(connection: socket.socket, unusable: Failure | None) -> None:
    """Joins the worker's process group, so as to end when it does, and prints where it prints."""
    try:
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("iII"))
        worker, user, _ = struct.unpack("iII", credentials)
        if user != os.geteuid():
            return
        os.setpgid(0, os.getpgid(worker))
        _, (output,), _, _ = socket.recv_fds(connection, 1, 1)
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # While a child of the user's code held the socket, the worker would not hear of a crash.
        os.register_at_fork(after_in_child=lambda: disconnect(connection))
        faulthandler.enable(all_threads=False)
        serve(connection, unusable)
    except Exception:  # noqa: BLE001 - Nothing may return to the server's loop.
        traceback.print_exc()
    finally:
        os._exit(0)


def disconnect(connection: socket.socket) -> None:
    if connection.fileno() >= 0:
        os.close(connection.detach())
