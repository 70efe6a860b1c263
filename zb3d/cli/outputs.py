"""Writing a subcommand's files. Worker processes import this module, so it must not load torch."""

from argparse import Namespace
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table
lazy from matplotlib.figure import Figure
lazy from PIL import Image

from zb3d.formats.files import atomic_path
from zb3d.formats.overwrite import check_inputs_preserved
lazy from zb3d.plotting.raster import CachingCanvas

#: The resolution of saved figures, in dots per inch.
FIGURE_DPI = 130
#: A low zlib level, from 0 to 9, because compression is slow.
PNG_COMPRESSION_LEVEL = 2
#: The options that name an output. Every other path is an input.
OUTPUT_OPTIONS = ("output", "gallery")


def list_path_arguments(args: Namespace) -> list[Path]:
    """Return the inputs that the parser converted to paths."""
    values = (value for name, value in vars(args).items() if name not in OUTPUT_OPTIONS)
    items = chain.from_iterable(value if isinstance(value, list) else [value] for value in values)
    return [item for item in items if isinstance(item, Path)]


def write_maps(results: list[tuple[Path, Any]], *, overwrite: bool) -> list[None]:
    """Write each predicted map to its path, and skip the results that are exceptions."""
    return [
        None if isinstance(result, Exception) else result.write(path, overwrite=overwrite)
        for path, result in results
    ]


def save_figure(plot: Callable[[Figure], object], path: Path, *, overwrite: bool) -> None:
    """Call ``plot`` on a new figure and save it, without pyplot or a display."""
    canvas = CachingCanvas(figure := Figure(dpi=FIGURE_DPI))
    plot(figure)
    # With a layout engine, savefig would render twice. A single panel has fixed margins.
    engine = figure.get_layout_engine()
    figure.set_layout_engine(None)
    if len(figure.axes) == 1:
        is_wcs_axes = hasattr(figure.axes[0], "coords")
        figure.subplots_adjust(left=0.2 if is_wcs_axes else 0.16, bottom=0.12, right=0.96, top=0.9)
    elif engine:
        engine.execute(figure)
    with atomic_path(path, overwrite=overwrite) as temporary_path:
        if path.suffix == ".png":
            canvas.draw()
            image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
            image.save(temporary_path, compress_level=PNG_COMPRESSION_LEVEL, dpi=(FIGURE_DPI,) * 2)
        else:
            figure.savefig(temporary_path)


class Outputs:
    """A subcommand's pending files. None is written if any would replace a file by accident."""

    def __init__(self, args: Namespace) -> None:
        self.directory, self.overwrite, self._format = args.output, args.overwrite, args.format
        #: The files that no output may replace, even with ``--overwrite``.
        self.input_paths = list_path_arguments(args)
        self._figures: dict[str, Callable[[Figure], object]] = {}
        #: The caption of each figure, by file name.
        self.captions: dict[str, str] = {}
        self._files: dict[str, Callable[[Path], object]] = {}

    def add_figure(self, stem: str, plot: Callable[[Figure], object], caption: str = "") -> None:
        """Add a figure, as a function that plots on an empty one."""
        name = f"{_sanitize_stem(stem)}.{self._format}"
        self._figures[name], self.captions[name] = plot, caption

    def add_table(self, stem: str, table: Table) -> None:
        """Add a table, to be saved as ECSV."""
        self.add_file(f"{_sanitize_stem(stem)}.ecsv", table.write)

    def add_file(self, name: str, write: Callable[[Path], object]) -> None:
        """Add any other file, as a function that writes to a path."""
        self._files[name] = write

    def add_texts(self, texts: Mapping[str, str]) -> None:
        """Add text files, by name."""
        for name, text in texts.items():
            self.add_file(name, partial(Path.write_text, data=text, encoding="utf-8"))

    def list_names(self) -> list[str]:
        """Return the file names of the figures, and then of the other files."""
        return [*self._figures, *sorted(self._files)]

    def prepare_directory(self) -> None:
        """Create the directory. Raise if a file is an input, or may not be overwritten."""
        paths = (self.directory / name for name in self.list_names())
        check_inputs_preserved(paths, self.input_paths)
        for name in sorted(self.list_names()):
            if (path := self.directory / name).exists() and not self.overwrite:
                raise FileExistsError(f"{path} exists; use --overwrite, or another directory")
        self.directory.mkdir(parents=True, exist_ok=True)

    def write(self) -> None:
        """Write every file, and print their names."""
        self.prepare_directory()
        for name, write in self._files.items():
            with atomic_path(self.directory / name, overwrite=self.overwrite) as temporary_path:
                write(temporary_path)
        for name, plot in self._figures.items():
            save_figure(plot, self.directory / name, overwrite=self.overwrite)
        print(f"Wrote to {self.directory}: {', '.join(sorted(self.list_names()))}")


def _sanitize_stem(stem: str) -> str:
    return "".join(char if char.isalnum() or char in "-+" else "_" for char in stem)
