"""Runs a program in a forked process as if Python had been started for it."""

from __future__ import annotations

import builtins
import sys
from dataclasses import dataclass
from types import ModuleType


@dataclass
class Program:
    source: bytes
    file: str
    arguments: list[str]
    first_on_path: str

    def run(self) -> None:
        main = sys.modules["__main__"] = ModuleType("__main__")
        vars(main).update(__file__=self.file, __cached__=None, __builtins__=builtins)
        sys.argv = self.arguments
        sys.path.insert(0, self.first_on_path)
        try:
            exec(compile(self.source, self.file, "exec", dont_inherit=True), vars(main))
        except Exception as error:
            # The traceback starts in the program, without this frame.
            frames = error.__traceback__ and error.__traceback__.tb_next
            sys.excepthook(type(error), error.with_traceback(frames), frames)
            sys.exit(1)
