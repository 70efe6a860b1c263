"""The ``zb3d`` command. Heavy libraries are imported only after a subcommand is parsed."""

import gc
import io
import logging
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from zb3d.cli.deferred_imports import block_optional_imports, defer_imports, skip_artist_docstrings
from zb3d.cli.parser import build_parser
lazy from zb3d.exceptions import format_error

__all__ = ["main", "run"]

#: Allocations between garbage collections. By default, collection during imports and at exit
#: takes half a second.
GC_THRESHOLD = 100_000


def _show_warning(message: object, *_: object, **__: object) -> None:
    print(f"zb3d: warning: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None, *, is_entry_point: bool = False) -> int:
    """Run one subcommand, and return the exit status. An entry point also defers slow imports."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # escape characters that it cannot encode
            stream.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:] if argv is None else argv
    # A leading space stops argparse from parsing a declination such as -47:11:43 as an option.
    args = build_parser().parse_args([re.sub(r"^(?=-\d+[:d]\d)", " ", text) for text in arguments])
    if getattr(args, "scheduler", None):  # report a lost scheduler without Dask's tracebacks
        logging.disable(logging.CRITICAL)
    module, _, function = args.handler.partition(":")
    if is_entry_point:
        defer_imports()
        if module == "analyze":  # It is short-lived, and most of its objects are modules'.
            gc.disable()
            block_optional_imports()
            skip_artist_docstrings()
    try:
        handler = getattr(import_module(f"zb3d.cli.{module}"), function)
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning  # replaces the hook that importing Astropy set
            return int(handler(args) or 0)
    except KeyboardInterrupt:
        print("\nzb3d: interrupted; completed outputs are kept", file=sys.stderr)
        return 130
    except (OSError, ValueError, KeyError, ModuleNotFoundError) as error:
        print(f"zb3d: error: {format_error(error)}", file=sys.stderr)
        return 1
    finally:
        logging.disable(logging.NOTSET)


def run() -> int:
    """Run `main` as the entry point of a process."""
    gc.set_threshold(GC_THRESHOLD)
    status = main(is_entry_point=True)
    gc.freeze()
    return status
