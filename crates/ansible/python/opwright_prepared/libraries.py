"""The libraries that Ansible and kubernetes.core would import for each run and each task."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from types import ModuleType

STANDARD = """
    argparse ast base64 bz2 configparser ctypes ctypes.util curses dataclasses datetime decimal difflib email.parser
    encodings.cp437 encodings.idna fcntl getpass glob grp gzip hashlib http.client importlib.metadata
    importlib.resources inspect json locale logging.handlers lzma multiprocessing.popen_fork multiprocessing.queues
    multiprocessing.synchronize pkgutil platform pty pwd runpy secrets selectors shlex shutil subprocess syslog tarfile
    termios traceback tty typing unicodedata urllib.request uuid xml.dom.minidom xml.etree.ElementTree zipfile
"""
# Each may need those before it, and none after it.
OTHERS = (
    "yaml",
    "resolvelib",
    "packaging.requirements packaging.version",
    "jinja2 jinja2.ext jinja2.nativetypes jinja2.sandbox",
    """cryptography.hazmat.backends cryptography.hazmat.primitives.ciphers cryptography.hazmat.primitives.hmac
    cryptography.hazmat.primitives.kdf.pbkdf2 cryptography.hazmat.primitives.padding""",
    "kubernetes kubernetes.client.api_client kubernetes.dynamic",
)

# When each file, and each folder on the path, was last changed.
_changed: dict[str, int | None] = {}


def load() -> None:
    gc.disable()
    _import(STANDARD)
    stages = [_import(names) - {"kubernetes"} for names in OTHERS]
    loaded = dict(sys.modules)
    files = [getattr(module, "__dict__", {}).get("__file__") for module in loaded.values()]
    _changed.update((path, _changed_at(path)) for path in [*sys.path, *files] if path)

    # Python takes its modules apart as it exits, and would copy every shared page for that. It leaves those alone that
    # it no longer lists, and never collects a frozen cycle.
    cycle: list[object] = [loaded]
    cycle.append(cycle)
    atexit.register(_unlist, loaded.keys() - {"__main__", "builtins", "sys"})
    _hold_back([*stages, {"kubernetes"} & loaded.keys()])
    gc.freeze()
    gc.enable()


def have_changed() -> bool:
    return any(_changed_at(path) != then for path, then in _changed.items())


def _import(names: str) -> set[str]:
    """Returns the packages that this has added."""
    earlier = set(sys.modules)
    for name in names.split():
        # A run that needs a missing or broken library meets the error itself.
        with suppress(Exception):
            import_module(name)
    return {name for name in sys.modules.keys() - earlier if "." not in name}


def _hold_back(stages: list[set[str]]) -> None:
    """Has each package look unimported until Python is about to run its first file, and hands it over then.

    So code that puts its own copy of a library first on the path gets that copy, as it would in a new process."""
    stage_of = {package: number for number, stage in enumerate(stages) for package in stage if _can_be_held(package)}
    held: dict[str, dict[str, ModuleType]] = {package: {} for package in stage_of}
    for name in list(sys.modules):
        if (package := name.partition(".")[0]) in held:
            held[package][name] = sys.modules.pop(name)
    execute = SourceFileLoader.exec_module

    def would_be_imported(package: str) -> bool:
        found = None if package in sys.modules else find_spec(package)
        return found is not None and found.origin == held[package][package].__file__

    def execute_or_hand_over(loader: SourceFileLoader, module: ModuleType) -> None:
        asked = loader.name
        if asked not in held or loader.path != held[asked][asked].__file__ or sys.modules.get(asked) is not module:
            return execute(loader, module)
        # A package brings what it would have imported. A single file, such as `typing_extensions`, brings nothing.
        stage = stage_of[asked] if hasattr(module, "__path__") else -1
        for package in list(held):
            if package == asked or (stage_of[package] <= stage and would_be_imported(package)):
                sys.modules.update(held.pop(package))
        if asked == "kubernetes":
            # The client reads this variable as it is imported.
            for name in ("kubernetes.config", "kubernetes.config.kube_config"):
                vars(sys.modules[name])["KUBE_CONFIG_DEFAULT_LOCATION"] = os.environ.get("KUBECONFIG", "~/.kube/config")

    SourceFileLoader.exec_module = execute_or_hand_over  # type: ignore[method-assign,assignment]


def _can_be_held(package: str) -> bool:
    """Python's own packages stay, or importing one would hand over the libraries of its stage."""
    loader = getattr(sys.modules[package], "__loader__", None)
    own = f"{os.path.dirname(os.__file__)}/{package}"
    return isinstance(loader, SourceFileLoader) and loader.path not in (f"{own}.py", f"{own}/__init__.py")


def _changed_at(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None


def _unlist(names: set[str]) -> None:
    for name in names:
        sys.modules.pop(name, None)
