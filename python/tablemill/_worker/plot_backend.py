"""The matplotlib backend of workers: showing a figure keeps it with the step."""

from matplotlib.backend_bases import FigureManagerBase
from matplotlib.backends.backend_agg import FigureCanvasAgg

from tablemill._worker.plots import galleries


class FigureManager(FigureManagerBase):
    def show(self) -> None:
        for gallery in galleries[-1:]:
            gallery.keep(self.canvas.figure)

    @classmethod
    def pyplot_show(cls, *, block: bool | None = None) -> None:
        for gallery in galleries[-1:]:
            gallery.keep_open_figures()


class FigureCanvas(FigureCanvasAgg):
    manager_class = FigureManager
