"""Manage a run's Jupyter kernels. Each thread reuses one kernel, so libraries are not imported for every notebook."""

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import nbformat
import papermill
import psutil
import zmq
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager

LAUNCHER_MODULE = "ipykernel_launcher"
#: A fragmented heap keeps the memory of freed forests.
MAX_IDLE_BYTES = 750_000_000
_KERNEL_OPTIONS = [
    # Garbage collection during imports would take a third of a short notebook's run time.
    "--IPKernelApp.exec_lines=import gc; gc.set_threshold(100_000)",
    # Regardless of its transport, a kernel opens one TCP port for the output of forked processes. No notebook forks.
    # ipykernel has no public option or method that closes the port.
    "--IPKernelApp.exec_lines=_output = get_ipython().kernel.iopub_thread; _output.schedule(_output._pipe_in.close)",
]


class KernelStartError(RuntimeError):
    """The kernel exited or timed out before it executed any cell."""


class Kernel(AsyncKernelManager):
    """A kernel that runs `sys.executable`, regardless of the installed kernel specs.

    It listens on Unix domain sockets under the private `parent_directory`. Any local user can connect to a TCP port,
    so TCP is used only where those sockets are unavailable (Windows) or their path would exceed the length limit.
    """

    def __init__(self, environment: dict[str, str], parent_directory: str) -> None:
        kernel_directory = Path(mkdtemp(dir=parent_directory))
        supports_ipc = os.name == "posix" and len(os.fsencode(kernel_directory / "k-1")) < zmq.IPC_PATH_MAX_LEN
        transport_options = {"transport": "ipc", "ip": str(kernel_directory / "k")} if supports_ipc else {}
        super().__init__(connection_file=str(kernel_directory / "connection.json"), **transport_options)
        command = [sys.executable, "-P", "-m", LAUNCHER_MODULE, "-f", "{connection_file}", *_KERNEL_OPTIONS]
        self._spec = KernelSpec(argv=command, env=environment, language="python")
        self._clients: list[Any] = []

    @property
    def kernel_spec(self) -> KernelSpec:
        return self._spec

    def client(self, **kwargs: Any) -> Any:
        self._clients.append(super().client(**kwargs))
        return self._clients[-1]

    def execute_notebook(self, notebook_json: str, parameters: dict[str, Any]) -> nbformat.NotebookNode:
        """Execute a notebook through papermill, then reset the namespace and input history for the next notebook."""
        notebook = nbformat.reads(notebook_json, 4)
        notebook.cells.append(nbformat.v4.new_code_cell("get_ipython().reset()"))
        started = threading.Event()
        options = {"km": self, "progress_bar": False, "on_notebook_start": lambda notebook: started.set()}
        try:
            executed = papermill.execute_notebook(notebook, None, parameters, kernel_name="python3", **options)
        except RuntimeError as error:
            if started.is_set():
                raise
            raise KernelStartError(error) from error
        finally:
            while self._clients:  # Papermill does not close its connection to a kernel that it did not start.
                self._clients.pop().stop_channels()
        executed.cells.pop()
        return executed


class ThreadLocalKernels(threading.local):
    """One kernel per thread, created on the thread's first access."""

    def __init__(self, environment: dict[str, str], parent_directory: str) -> None:
        self._environment = environment
        self._parent_directory = parent_directory
        self.replace_kernel()

    def replace_kernel(self) -> None:
        self.current = Kernel(self._environment, self._parent_directory)

    def restart_if_large(self) -> None:
        """Replace the kernel if it retains over `MAX_IDLE_BYTES`. It must be the process's only one."""
        with suppress(psutil.Error):
            if sum(child.memory_info().rss for child in psutil.Process().children()) < MAX_IDLE_BYTES:
                return
        kill_kernels()
        self.replace_kernel()


def kill_kernels() -> None:
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            for process in [*child.children(recursive=True), child] if LAUNCHER_MODULE in child.cmdline() else []:
                process.kill()
