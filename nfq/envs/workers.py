"""Gymnasium environments in worker processes. Slot r lives in worker r % workers.

Arguments and outcomes pass through shared memory; the pipes carry one byte each way. Workers are
fresh interpreters that never import the user's main script, and the memory is an unnamed file, so
nothing is left behind however the parent ends.
"""

import contextlib
import mmap
import os
import pickle
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from multiprocessing.connection import Connection, Pipe

import cloudpickle
import numpy as np

from nfq.base.errors import EnvError, InputError, explain
from nfq.envs.base import Outcome, as_outcome
from nfq.envs.serial import SerialEnvs

RESET, STEP, DONE = b"r", b"s", b"."
ARGUMENTS = {RESET: "seed", STEP: "action"}
START_SECONDS = 120
CLOSE_SECONDS = 2
AWAKE_SECONDS = 0.005


def _shared(file: int, envs: SerialEnvs) -> np.ndarray:
    return np.frombuffer(mmap.mmap(file, 0), _slot(envs))


def _slot(envs: SerialEnvs) -> np.dtype:
    action = envs.task.spaces.head.empty_column(())
    fields = [("seed", "i8"), ("action", action.dtype, action.shape), ("wanted", "?")]
    return np.dtype([*fields, ("outcome", envs.record)], align=True)


class WorkerEnvs:
    def __init__(self, serial: SerialEnvs, slots: int, workers: int, timeout: float) -> None:
        self.timeout = timeout
        self.processes: list[subprocess.Popen[bytes]] = []
        self.pipes: list[Connection] = []
        try:
            payload = cloudpickle.dumps(serial)
        except Exception as error:
            raise InputError(
                f"The function that makes the environment cannot be sent to workers ({error}). "
                "Let it create what it needs, or set collect.workers=0."
            ) from None
        try:
            with tempfile.TemporaryFile(dir="/dev/shm" if os.path.isdir("/dev/shm") else None) as f:
                f.truncate(slots * _slot(serial).itemsize)
                self.shared = _shared(f.fileno(), serial)
                for _ in range(workers):
                    self._launch(f.fileno())
            for number, pipe in enumerate(self.pipes):
                with contextlib.suppress(OSError):  # _await reports a worker that has died
                    pipe.send((number, workers, payload))
            for number in range(workers):
                self._await(number, START_SECONDS)
        except BaseException:
            self.close()
            raise

    def _launch(self, memory: int) -> None:
        mine, theirs = Pipe()
        files = theirs.fileno(), memory
        # Linux ties the death signal to the launching thread, so only the main one may ask for it.
        is_main = int(threading.current_thread() is threading.main_thread())
        arguments = (*files, os.getpid(), is_main)
        command = [sys.executable, "-c", f"from {__name__} import serve; serve{arguments}"]
        path = os.pathsep.join(os.path.abspath(folder) for folder in sys.path)
        env = {"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": path}
        # A process group of its own keeps Ctrl-C for the parent, which then closes the workers.
        self.processes.append(subprocess.Popen(command, pass_fds=files, env=env, process_group=0))
        self.pipes.append(mine)
        theirs.close()

    def reset(self, slots: np.ndarray, seeds: np.ndarray) -> Outcome:
        return self._run(RESET, slots, seeds)

    def step(self, slots: np.ndarray, actions: np.ndarray) -> Outcome:
        return self._run(STEP, slots, actions)

    def _run(self, order: bytes, slots: np.ndarray, arguments: np.ndarray) -> Outcome:
        self.shared["wanted"] = False
        self.shared["wanted"][slots] = True
        self.shared[ARGUMENTS[order]][slots] = arguments
        busy = set((slots % len(self.pipes)).tolist())
        for number in busy:
            with contextlib.suppress(OSError):
                os.write(self.pipes[number].fileno(), order)
        for number in busy:
            self._await(number, self.timeout)
        return as_outcome(self.shared["outcome"][slots])

    def _await(self, number: int, timeout: float) -> None:
        pipe, process = self.pipes[number], self.processes[number]
        who = f"Worker {number} (pid {process.pid})"
        poll = select.poll()
        poll.register(pipe, select.POLLIN)
        if not poll.poll(1000 * timeout):
            raise EnvError(
                f"{who} stalled: no answer in {timeout:g} s. If the environment is just slow, "
                "raise collect.timeout."
            )
        with contextlib.suppress(OSError, EOFError):
            if os.read(pipe.fileno(), 1) == DONE:
                return
            raise EnvError(f"{who}: {pipe.recv()}")
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(CLOSE_SECONDS)
        code = process.returncode or 0
        cause = f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit code {code}"
        raise EnvError(f"{who} died with {cause}.")

    def close(self) -> None:
        for pipe in self.pipes:
            pipe.close()
        deadline = time.monotonic() + CLOSE_SECONDS
        for process in self.processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            with contextlib.suppress(OSError):  # the group includes what the environment started
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self.pipes, self.processes = [], []


def serve(pipe_file: int, memory: int, parent: int, from_main_thread: int) -> None:
    """A worker's whole life."""
    _die_with(parent, bool(from_main_thread))
    # Otherwise a worker that is woken takes the parent's core before the others have their orders.
    with contextlib.suppress(AttributeError, OSError):  # Linux only
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    pipe = Connection(pipe_file)
    try:
        number, workers, payload = pipe.recv()
        envs: SerialEnvs = pickle.loads(payload)
        mine = _shared(memory, envs)[number::workers]
        with contextlib.closing(envs):
            while os.write(pipe_file, DONE) and (order := _next_order(pipe_file)):
                at = mine["wanted"].nonzero()[0]
                mine["outcome"][at] = envs.run(at, mine[ARGUMENTS[order]][at], order == RESET)
    except Exception as error:
        with contextlib.suppress(OSError):
            os.write(pipe_file, b"!")
            pipe.send(explain(error))


def _next_order(pipe_file: int) -> bytes:
    """Stays awake a little before it blocks: on a virtual machine, a core that sleeps between
    steps can take so long to wake that the workers run one after another."""
    poll = select.poll()
    poll.register(pipe_file, select.POLLIN)
    deadline = time.monotonic() + AWAKE_SECONDS
    while not poll.poll(0) and time.monotonic() < deadline:
        os.sched_yield()
    return os.read(pipe_file, 1)


def _die_with(parent: int, from_main_thread: bool) -> None:
    if sys.platform == "linux" and from_main_thread:
        import ctypes

        ctypes.CDLL(None).prctl(1, signal.SIGKILL)  # PR_SET_PDEATHSIG: works even in stalled C code

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
