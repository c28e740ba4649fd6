"""The fuzz targets keep their promises on their seeds, and on every input that once broke one."""

import pytest
from harness import program, run
from seeds import INPUTS, TARGETS, fill


@pytest.mark.parametrize("target", sorted({*TARGETS, *(path.name for path in INPUTS.iterdir())}))
def test_replay(target, tmp_path):
    path, env = fill(target, tmp_path / "inputs")
    inputs = sorted((tmp_path / "inputs").iterdir())
    assert inputs
    said = run(program(path), *inputs, env=env | {"TMPDIR": str(tmp_path)}).stderr
    assert str(inputs[-1]) in said
