"""The fork server. It imports PyTorch once, and forks an interpreter for each worker that connects.

It runs none of the user's code and never opens a GPU, so each interpreter starts clean.
"""

from __future__ import annotations

import faulthandler
import gc
import importlib
import importlib.util
import os
import select
import signal
import socket
import struct
import sys
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor

from .protocol import Failure, describe, serve

OLDEST_TORCH = "2.9"


def main() -> None:
    # The standard input is the socket to listen on, and the standard output is a pipe that closes when it is to end.
    listener, lifeline = socket.socket(fileno=os.dup(0)), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)
    del sys.path[0], sys.argv[1:]
    unusable = import_libraries()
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


def import_libraries() -> Failure | None:
    """Returns the reason why PyTorch cannot be used, if there is one."""
    if importlib.util.find_spec("torch") is None:
        return Failure(None, f"it needs PyTorch, which {sys.executable} lacks; see --python")
    # Nearly all that an import makes is kept, so collecting would only cost time, and pages in each fork.
    gc.disable()
    try:
        with ThreadPoolExecutor(2) as beside:
            if importlib.util.find_spec("triton"):
                cache = importlib.import_module("triton.runtime.cache")
                if not os.environ.get("TRITON_INTERPRET"):
                    # Before its first launch Triton hashes its own library, which is hundreds of megabytes.
                    beside.submit(cache.triton_key)
                    # It also builds and loads a module in C, which opens no GPU.
                    beside.submit(lambda: importlib.import_module("triton.backends.nvidia.driver").CudaUtils())
            version = importlib.import_module("torch").__version__
    except Exception as error:  # noqa: BLE001 - A broken installation may raise anything.
        return Failure("launch", f"{sys.executable} cannot import its libraries:\n{describe(error)}")
    gc.freeze()
    gc.enable()
    if version < OLDEST_TORCH:
        return Failure(None, f"it needs PyTorch {OLDEST_TORCH} or later, and {sys.executable} has {version}")
    return None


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
        faulthandler.enable(all_threads=False)
        serve(connection, unusable)
    except Exception:  # noqa: BLE001 - Nothing may return to the server's loop.
        traceback.print_exc()
    finally:
        os._exit(0)
