"""The errors that the command line reports as a message, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """An invalid file, setting or argument. The message names it and says how to correct it."""


class DataUnavailableError(InputError):
    """A public data file has no valid local copy and cannot be downloaded."""


class NotebookExecutionError(RuntimeError):
    """A notebook stopped with an error. The message names the notebook and the cell."""


class ErrorCollector(list[str]):
    """Collects a file's error messages, so that one `InputError` reports all of them."""

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.append(str(error))

    def raise_errors(self, filename: str) -> None:
        if len(self) == 1:
            raise InputError(self[0])
        if self:
            raise InputError("\n- ".join([f"{filename} has {len(self)} problems:", *self]))
