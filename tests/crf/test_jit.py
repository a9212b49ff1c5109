import shutil
import subprocess
import sys
from pathlib import Path

import camn

PROBE = """
from camn.crf.constant import VALUE
from camn.crf.jit import compiled

@compiled
def value():
    return VALUE
"""
RUN = "from camn.crf.probe import value; print(value(), len(value.stats.cache_hits))"


def test_the_cache_is_used_until_a_constant_in_another_file_changes(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__", "pretrained")
    package = shutil.copytree(Path(camn.__file__).parent, tmp_path / "camn", ignore=ignore)
    (package / "__init__.py").write_text("")
    (package / "crf/probe.py").write_text(PROBE)

    def run(value):
        (package / "crf/constant.py").write_text(f"VALUE = {value}")
        return subprocess.check_output([sys.executable, "-c", RUN], cwd=tmp_path, text=True).strip()

    assert [run(1), run(1), run(22)] == ["1 0", "1 1", "22 0"]
