"""Keeps the figures that a step draws with matplotlib."""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass
class Gallery:
    folder: Path
    format: str = "png"
    figures: list[Any] = field(default_factory=list)

    def next_path(self, ending: str) -> Path:
        self.folder.mkdir(exist_ok=True)
        return self.folder / f"plot-{len(list(self.folder.iterdir())) + 1:02}.{ending}"

    def keep(self, figure: Any) -> None:
        if figure.axes and figure not in self.figures:
            self.figures.append(figure)
            # Without a date, the same plot gives the same bytes.
            undated = {"Date": None} if self.format == "svg" else None
            figure.savefig(self.next_path(self.format), bbox_inches="tight", metadata=undated)

    def keep_open_figures(self) -> None:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            for number in pyplot.get_fignums():
                self.keep(pyplot.figure(number))
            pyplot.close("all")


galleries: list[Gallery] = []


@contextlib.contextmanager
def kept_in(folder: Path) -> Iterator[None]:
    """Saves each figure that is shown, or left open."""
    galleries.append(Gallery(folder))
    try:
        yield
        galleries[-1].keep_open_figures()
    finally:
        galleries.pop()
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close("all")
            pyplot.rcdefaults()
