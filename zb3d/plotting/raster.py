"""A canvas that rasterizes figures faster, by caching the outlines of glyphs.

Matplotlib shapes each string twice and loads each glyph three times, which is a third of the time
that a graph takes.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.font_manager import FontProperties, findfont, get_font
from matplotlib.ft2font import Kerning, LoadFlags
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

__all__ = ["CachingCanvas"]

#: The code points that need no shaping: Latin, Greek, superscripts, subscripts and operators.
_SIMPLE_RANGES = (
    (0x20, 0x7E),
    (0xB0, 0x2FF),
    (0x391, 0x3C9),
    (0x1D00, 0x1DBF),
    (0x2070, 0x209F),
    (0x2200, 0x22FF),
)
#: FreeType's fixed-point units per pixel, of kerning and of unhinted advances.
_KERNING_SCALE, _ADVANCE_SCALE = 64, 65536


class _Font(NamedTuple):
    file: str
    #: In points, and in dots per inch.
    size: float
    dpi: float


class _Outline(NamedTuple):
    """A glyph or a string, in pixels from the start of its baseline."""

    vertices: np.ndarray
    codes: np.ndarray
    advance: float


def _load_font(font: _Font) -> Any:
    face = get_font(font.file)
    face.clear()
    face.set_size(font.size, font.dpi)
    return face


@lru_cache(maxsize=4096)
def _load_glyph(font: _Font, character: str) -> _Outline | None:
    """Return None for a character that needs shaping or a fallback font."""
    face, code = _load_font(font), ord(character)
    if not (any(low <= code <= high for low, high in _SIMPLE_RANGES) and face.get_char_index(code)):
        return None
    glyph = face.load_char(code, LoadFlags.DEFAULT)
    vertices, codes = face.get_path()
    return _Outline(vertices, codes, glyph.linearHoriAdvance / _ADVANCE_SCALE)


@lru_cache(maxsize=4096)
def _lay_out_text(font: _Font, text: str) -> _Outline | None:
    """Return None for text that Matplotlib must lay out."""
    glyphs = [glyph for character in text if (glyph := _load_glyph(font, character))]
    if not text.strip() or len(glyphs) < len(text):
        return None
    face, x, vertices, previous_index = _load_font(font), 0.0, [], 0
    for character, glyph in zip(text, glyphs, strict=True):
        index = face.get_char_index(ord(character))
        x += face.get_kerning(previous_index, index, Kerning.UNFITTED) / _KERNING_SCALE
        vertices.append(np.add(glyph.vertices, (x, 0)))
        x, previous_index = x + glyph.advance, index
    return _Outline(np.concatenate(vertices), np.concatenate([g.codes for g in glyphs]), x)


class _CachingRenderer(RendererAgg):
    def _find_outline(self, text: str, properties: FontProperties, ismath: Any) -> _Outline | None:
        if ismath:
            return None
        return _lay_out_text(_Font(findfont(properties), properties.get_size(), self.dpi), text)

    def get_text_width_height_descent(
        self, s: str, prop: FontProperties, ismath: Any
    ) -> tuple[float, float, float]:
        if (outline := self._find_outline(s, prop, ismath)) is None:
            return super().get_text_width_height_descent(s, prop, ismath)
        bottom, top = outline.vertices[:, 1].min(), outline.vertices[:, 1].max()
        return outline.advance, float(top - bottom), float(-bottom)

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        if (outline := self._find_outline(s, prop, ismath)) is None:
            super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
            return
        # The outlines are hinted, so they are sharpest at whole pixels.
        transform = Affine2D().rotate_deg(angle).translate(round(x), round(self.height - y))
        fill = self.new_gc()
        fill.copy_properties(gc)
        fill.set_linewidth(0)
        fill.set_snap(False)
        self.draw_path(fill, Path(outline.vertices, outline.codes), transform, gc.get_rgb())


class CachingCanvas(FigureCanvasAgg):
    """An Agg canvas that fills cached outlines for text that needs no shaping."""

    _renderer: _CachingRenderer | None = None

    def get_renderer(self) -> RendererAgg:
        """Return the renderer for the figure's current size and resolution."""
        size, renderer = (*self.get_width_height(physical=True), self.figure.dpi), self._renderer
        if renderer is None or size != (renderer.width, renderer.height, renderer.dpi):
            self._renderer = self.renderer = renderer = _CachingRenderer(*size)
        return renderer
