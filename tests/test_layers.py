import re

import pytest
from harness import ROOT

TABLE = re.findall(
    r"^\| `(\w+)` \|[^|]*\|([^|]*)\|$", (ROOT / "docs/architecture.md").read_text(), re.M
)
ALLOWED = {folder: {folder, "base", *re.findall(r"\w+", others)} for folder, others in TABLE}


@pytest.mark.parametrize("folder", sorted(path.name for path in (ROOT / "src").iterdir()))
def test_includes_follow_the_architecture(folder):
    sources = list((ROOT / "src" / folder).rglob("*.[ch]"))
    assert sources
    for source in sources:
        included = set(re.findall(r'^#include "(\w+)/', source.read_text(), re.M))
        assert included <= ALLOWED[folder], source
