"""The assembly of a methods text, and its files."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from zb3d._version import __version__
from zb3d.flags import describe_flag
from zb3d.galaxy.methods import estimators, inputs
from zb3d.galaxy.methods.record import RunRecord, build_galaxy_record, quote_text
from zb3d.galaxy.methods.references import REFERENCES, Reference
from zb3d.galaxy.state import GalaxyState

__all__ = ["Methods", "build_galaxy_methods", "build_methods", "format_galaxy_methods"]


class Methods(NamedTuple):
    """A methods text."""

    paragraphs: Sequence[str]
    #: A line for each flag that the rows have.
    flag_lines: Sequence[str]

    def list_references(self) -> list[Reference]:
        """Return the papers that the paragraphs cite, as "Author 2000" or "Author (2000)"."""
        text = re.sub(r"`[^`]*`|\((?=\d{4}\))", "", " ".join(self.paragraphs))
        return [reference for label, reference in REFERENCES.items() if label in text]

    def format_markdown(self) -> str:
        """Return the paragraphs, the flags and the references."""
        sections = ["# Methods", *self.paragraphs]
        references = [reference.format_entry() for reference in self.list_references()]
        for title, lines in (("Flags", self.flag_lines), ("References", references)):
            if lines:
                sections += [f"## {title}", "\n".join(f"- {line}" for line in lines)]
        return "\n\n".join(sections) + "\n"

    def format_bibtex(self) -> str:
        """Return the BibTeX entries of the references."""
        return "\n".join(reference.format_bibtex() for reference in self.list_references())

    def build_files(self, directory: Path, command: str) -> dict[str, str]:
        """Return the contents of methods.md and references.bib, by file name.

        Each starts with a comment that names ``command``. If ``directory`` has either file from
        anything else, such as a paper's own bibliography, both names get ``command`` as a prefix.
        """
        label = re.sub(r"[^\w.]", "_", command)
        files = {
            "methods.md": (f"<!-- Written by zb3d {label} -->\n", self.format_markdown()),
            "references.bib": (f"% Written by zb3d {label}\n", self.format_bibtex()),
        }
        is_free = all(_is_replaceable(directory / name, files[name][0]) for name in files)
        prefix = "" if is_free else f"{label.replace('.', '_')}_"
        return {prefix + name: "\n".join(parts) for name, parts in files.items()}


def _is_replaceable(path: Path, first_line: str) -> bool:
    if not path.is_file():
        return not path.exists()
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(len(first_line)) == first_line


def build_methods(
    record: RunRecord, selection: Iterable[str] = (), analysis: Iterable[str] = ()
) -> Methods:
    """Return a run's methods, with sentences on the sample's ``selection`` and its ``analysis``."""
    first_id = quote_text(record.get_strings("id")[0])
    subject = f"The {len(record):,} galaxies were" if len(record) > 1 else f"{first_id} was"
    introduction = (
        f"{subject} measured with zb3d {record.version}, which is built on Astropy (Astropy "
        "Collaboration 2022) and extends the analysis of Spindler et al. (2026)."
    )
    groups: list[Iterable[str]] = [
        [introduction, *selection, *inputs.describe_masks(record)],
        [*inputs.describe_images(record), *inputs.describe_geometry(record)],
    ]
    if record.version == __version__:
        groups += [estimators.describe_morphology(record), estimators.describe_regions(record)]
    else:  # The sentences describe the current estimators.
        groups.append([f"The manual of zb3d {record.version} describes that version's estimators."])
    groups += [estimators.describe_gas(record), inputs.describe_corrections(record), analysis]
    flag_lines = [
        f"{quote_text(flag)}{f' ({count:,})' if len(record) > 1 else ''}: {description}."
        for flag, count in sorted(record.flag_counts.items())
        if (description := describe_flag(flag))
    ]
    return Methods(list(filter(None, map(" ".join, groups))), flag_lines)


def build_galaxy_methods(state: GalaxyState, row: Mapping[str, Any]) -> Methods:
    """Return the methods of one galaxy whose measurements are ``row``."""
    return build_methods(build_galaxy_record(state, row))


def format_galaxy_methods(state: GalaxyState, row: Mapping[str, Any]) -> str:
    """Return the text of `zb3d.Galaxy.format_methods`."""
    methods = build_galaxy_methods(state, row)
    return f"{methods.format_markdown()}\n```bibtex\n{methods.format_bibtex()}```\n"
