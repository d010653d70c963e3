"""The few changes to Ansible, each made as its file is imported. A project's plugin of the same name is left alone."""

from __future__ import annotations

import ast
import os
import pickle
import shlex
import sys
from collections.abc import Callable
from functools import wraps
from importlib.machinery import SourceFileLoader
from types import ModuleType
from typing import Any

from . import cache
from .modules import Client


def install(modules: Client) -> None:
    changes: dict[str, Callable[[ModuleType], None]] = {
        "plugins/connection/local.py": lambda module: _fork_modules(module, modules),
        "executor/module_common.py": lambda module: vars(module).update(compile=_parse_imports),
        "utils/collection_loader/_collection_finder.py": lambda module: vars(module).update(compile=_compile_plugin),
    }
    execute = SourceFileLoader.exec_module

    def execute_and_change(loader: SourceFileLoader, module: ModuleType) -> None:
        execute(loader, module)
        if ansible := sys.modules.get("ansible"):
            change = changes.get(loader.path.removeprefix(f"{ansible.__path__[0]}/"))
            if change:
                change(module)

    SourceFileLoader.exec_module = execute_and_change  # type: ignore[method-assign,assignment]


def _fork_modules(local: ModuleType, modules: Client) -> None:
    """Only this very command is forked. `environment`, `become`, `async` and another interpreter each change it."""
    bare_python = "/bin/sh -c " + shlex.quote(f"{shlex.quote(sys.executable)} && sleep 0")
    ordinary = local.Connection.exec_command

    @wraps(ordinary)
    def exec_command(self: Any, cmd: Any, in_data: Any = None, sudoable: bool = True) -> Any:
        if cmd == bare_python and in_data and isinstance(in_data, bytes) and not self.become:
            # The base class only connects.
            local.ConnectionBase.exec_command(self, cmd, in_data=in_data, sudoable=sudoable)
            if ended := modules.run(in_data, os.fsencode(self.cwd or ".")):
                local.display.vvv(f"EXEC {cmd}", host=self._play_context.remote_addr)
                return ended
        return ordinary(self, cmd, in_data=in_data, sudoable=sudoable)

    local.Connection.exec_command = exec_command


def _compile_plugin(source: Any, filename: str, mode: str, flags: int = 0, dont_inherit: bool = True) -> Any:
    """Ansible keeps no bytecode for collections."""
    if not isinstance(source, bytes) or (mode, flags) != ("exec", 0):
        return compile(source, filename, mode, flags, dont_inherit=True)
    return cache.code_of(source, filename, lambda: compile(source, filename, mode, dont_inherit=True))


def _parse_imports(source: Any, filename: str, mode: str, flags: int = 0) -> Any:
    """To pack a module, Ansible parses it and all that it imports, and then looks only at a few statements."""
    if not isinstance(source, bytes) or (mode, flags) != ("exec", ast.PyCF_ONLY_AST):
        return compile(source, filename, mode, flags, dont_inherit=True)
    return pickle.loads(cache.remember("imports", source, lambda: pickle.dumps(_outline(ast.parse(source, filename)))))


def _outline(tree: ast.Module) -> ast.Module:
    """The imports and `METADATA`. Nested imports stay nested, which makes them optional."""

    def is_metadata(node: ast.stmt) -> bool:
        return isinstance(node, ast.Assign) and getattr(node.targets[0], "id", "") == "METADATA"

    imports = (ast.Import, ast.ImportFrom)
    outer = [node for node in tree.body if isinstance(node, imports) or is_metadata(node)]
    nested: list[ast.stmt] = [node for node in ast.walk(tree) if isinstance(node, imports) and node not in outer]
    return ast.Module([*outer, ast.If(ast.Constant(True), nested, [])], [])
