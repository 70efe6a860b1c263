"""The check that keeps a command from replacing its own input."""

from collections.abc import Iterable
from pathlib import Path

from zb3d.formats.files import PathLike


def _read_file_id(path: Path) -> tuple[int, int] | None:
    """Return the device and inode, which all names of a file share; None if it does not exist."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def check_inputs_preserved(
    output_paths: Iterable[PathLike], input_paths: Iterable[PathLike]
) -> None:
    """Raise `ValueError` if an output is an input, or is a directory that contains one."""
    paths = (Path(path).expanduser() for path in output_paths)
    outputs = {file_id: path for path in paths if (file_id := _read_file_id(path))}
    has_directory = any(path.is_dir() for path in outputs.values())
    for input_path in input_paths if outputs else ():
        path = Path(input_path).expanduser()
        for candidate in (path, *(path.resolve().parents if has_directory else ())):
            if (file_id := _read_file_id(candidate)) and file_id in outputs:
                raise ValueError(
                    f"the input {path} would be replaced by the output {outputs[file_id]}; "
                    "choose another output"
                )
