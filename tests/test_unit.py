import pytest
from harness import ROOT, program, run


@pytest.mark.parametrize("name", sorted(p.stem for p in (ROOT / "tests/unit").glob("test_*.c")))
def test_unit(name):
    assert "PASSED" in run(program(f"tests/unit/{name}")).stderr
