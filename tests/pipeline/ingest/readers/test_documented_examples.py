import re
from pathlib import Path

import pytest

from cassim.pipeline.ingest.reading import ingest
from cassim.pipeline.settings import FORMATS

PAGE = (Path(__file__).parents[4] / "docs/formats.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", FORMATS)
def test_example_is_recognised_and_read(tmp_path, name):
    example = re.search(rf"^#[^\n]*`{name}`.*?```\w+\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE)[1]
    if name == "ctcp":
        (tmp_path / "metadata").write_text(re.search(r"```csv\n(casid.*?)```", PAGE, re.DOTALL)[1])
    (tmp_path / "example").write_text(example, encoding="utf-8")
    collection = ingest(tmp_path).collection
    assert collection.formats == [name]
    assert collection.shares >= 1
    assert collection.skipped == {}
