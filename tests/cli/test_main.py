"""Start-up of the ``zb3d`` command."""

import subprocess
import sys

from zb3d.cli import main


def run_python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def test_import_loads_no_heavy_library():
    code = "import sys, zb3d.cli; assert 'numpy' not in sys.modules; "
    code += "from zb3d import *; "
    assert (
        run_python(code + "print({'torch', 'matplotlib.pyplot'} & set(sys.modules))").stdout
        == "set()\n"
    )


def test_predict_without_torch_prints_install_command():
    result = run_python(
        "import sys, zb3d.cli; sys.modules['torch'] = None; "
        "sys.exit(zb3d.cli.main(['predict', 'a', '-o', 'b']))"
    )
    assert (
        result.returncode == 1
        and "pip install '.[model]'" in result.stderr
        and "Traceback" not in result.stderr
    )


def test_analyze_entry_point_skips_imports_and_writes_the_same_files(sample, tmp_path):
    arguments = ["analyze", str(sample / "maps" / "sim_0001.fits"), "-o"]
    result = run_python(
        f"import sys, zb3d.cli; sys.argv[1:] = {[*arguments, str(tmp_path / 'actual')]}; "
        "assert zb3d.cli.run() == 0; "
        "names = 'matplotlib.pyplot numpy.f2py pandas pyarrow pytest regions torch'.split(); "
        "print([name for name in names if sys.modules.get(name)])"
    )
    assert (result.stdout.splitlines()[-1], result.stderr) == ("[]", "")
    assert main([*arguments, str(tmp_path / "expected")]) == 0
    expected, actual = (
        {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}
        for name in ("expected", "actual")
    )
    assert "overlay.png" in expected and actual == expected
