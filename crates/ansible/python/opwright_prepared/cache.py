"""Keeps what is worked out from Python's source files, by their content, so that an edited file is never mistaken."""

from __future__ import annotations

import hashlib
import marshal
import os
import sys
import zipimport
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType
from typing import Any

_folder = Path()


def enable(folder: Path) -> None:
    global _folder
    _folder = folder
    folder.mkdir(exist_ok=True)
    # Python keeps no bytecode for a module's archive, nor for an installation that it may not write to.
    from_file, from_archive = SourceFileLoader.source_to_code, vars(zipimport).get("_compile_source")

    def compile_file(loader: SourceFileLoader, source: Any, path: Any, *more: Any, **options: Any) -> CodeType:
        if options or not isinstance(source, bytes):
            return from_file(loader, source, path, *more, **options)
        return code_of(source, path, lambda: from_file(loader, source, path, *more))

    SourceFileLoader.source_to_code = compile_file  # type: ignore[method-assign,assignment]
    if from_archive:
        vars(zipimport)["_compile_source"] = lambda path, source: code_of(
            source, path, lambda: from_archive(path, source)
        )


def remember(purpose: str, source: bytes, work: Callable[[], bytes]) -> bytes:
    digest = hashlib.sha256(f"{purpose} {sys.version}\n".encode() + source).hexdigest()
    file = f"{_folder}/{digest}"
    with suppress(OSError), open(file, "rb", buffering=0) as kept:
        return kept.read()
    result = work()
    # Other runs may be reading, so the file gets its name once it is whole.
    draft = Path(f"{file}.{os.getpid()}")
    with suppress(OSError):
        try:
            draft.write_bytes(result)
            draft.rename(file)
        finally:
            draft.unlink(missing_ok=True)
    return result


def code_of(source: bytes, path: str, compile_it: Callable[[], CodeType]) -> CodeType:
    code: CodeType = marshal.loads(remember("code", source, lambda: marshal.dumps(compile_it())))
    # An archive has another path each time. The import system does the same for bytecode that has been moved.
    sys.modules["_imp"]._fix_co_filename(code, os.fsdecode(path))
    return code
