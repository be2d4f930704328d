"""Finds the package's files that some code depends on, from its imports."""

import ast
import platform
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib.metadata import distributions
from importlib.util import resolve_name
from pathlib import PurePosixPath

from risksets import paths
from risksets.runner.checksums import hash_bytes, hash_value

ROOT = "risksets"
#: The data files that each module reads. A data file that matches no pattern is a dependency of everything.
RESOURCE_PATTERNS = {
    "risksets.agency.commands": "example/*",
    "risksets.claims.paper_registry": "claims/paper.toml",
    "risksets.claims.post_rules": "claims/post.toml",
    "risksets.data.catalogue": "data/builtin/*.toml",
    "risksets.data.published": "data/published.toml",
    "risksets.reporting.columns": "reporting/columns.toml",
    "risksets.reporting.pages": "templates/*",
    "risksets.runner.site": "templates/site/*",
}
_BACKUP_SUFFIXES = ("~", "#", ".bak", ".orig", ".rej", ".swp", ".tmp")


class SourceTree:
    """A snapshot of the package's files, keyed by their paths within it."""

    def __init__(self) -> None:
        relative_paths = (path.relative_to(paths.PACKAGE) for path in paths.PACKAGE.rglob("*") if path.is_file())
        self.contents = {
            path.as_posix(): (paths.PACKAGE / path).read_bytes()
            for path in sorted(relative_paths)
            if not any(part.startswith((".", "__pycache__")) for part in path.parts)
            and not path.name.endswith(_BACKUP_SUFFIXES)
        }
        self.checksums = {file: hash_bytes(content)[:16] for file, content in self.contents.items()}
        self.module_files = {_get_module_name(file): file for file in self.contents if file.endswith(".py")}
        self._imports: dict[str, set[str]] = {}

    @cached_property
    def library_checksum(self) -> str:
        """Covers Python and every installed distribution, since an indirect dependency can change an output too."""
        versions = {f"{distribution.name} {distribution.version}" for distribution in distributions()}
        return hash_value([platform.python_version(), platform.machine(), sorted(versions)])

    def find_imports(self, source: str | bytes, package: str = ROOT) -> set[str]:
        """The package's modules that `source` imports; all of them if it cannot be parsed, as with an IPython magic."""
        try:
            names = list(_iter_imported_names(source, package))
        except SyntaxError:
            return set(self.module_files)
        return {module for name in names if name.split(".")[0] == ROOT for module in self._resolve_name(name)}

    def collect_dependencies(self, modules: Iterable[str]) -> dict[str, str]:
        """The checksums of `modules`, of all that they import, and of the data files that those read."""
        pending, reached = set(modules), set()
        while pending:
            module = pending.pop()
            reached.add(module)
            pending |= {*self.get_module_imports(module), module.rpartition(".")[0] or ROOT} - reached
        files = {self.module_files[module] for module in reached}
        for file in self.contents.keys() - self.module_files.values():
            readers = {
                module for module, pattern in RESOURCE_PATTERNS.items() if PurePosixPath(file).full_match(pattern)
            }
            if readers & reached or not readers:
                files.add(file)
        return {f"{ROOT}/{file}": self.checksums[file] for file in sorted(files)}

    def get_module_imports(self, module: str) -> set[str]:
        if module == ROOT:  # Its imports are lazy, so only a use of an exported name loads one.
            return set()
        if module not in self._imports:
            file = self.module_files[module]
            package = module if file.endswith("__init__.py") else module.rpartition(".")[0]
            self._imports[module] = self.find_imports(self.contents[file], package)
        return self._imports[module]

    def _resolve_name(self, name: str) -> set[str]:
        """The modules that provide a dotted `name`, which is a module or an attribute of one."""
        parent, _, attribute = name.rpartition(".")
        if name == ROOT or (parent == ROOT and name not in self.module_files):
            exports = _iter_imported_names(self.contents["__init__.py"], ROOT)
            selected = (export for export in exports if name == ROOT or attribute in ("*", export.rpartition(".")[2]))
            return {ROOT, *(export.rpartition(".")[0] for export in selected)}
        return {name} if name in self.module_files else {parent} & self.module_files.keys()


def _get_module_name(file: str) -> str:
    return f"{ROOT}/{file}".removesuffix(".py").removesuffix("/__init__").replace("/", ".")


def _iter_imported_names(source: str | bytes, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
