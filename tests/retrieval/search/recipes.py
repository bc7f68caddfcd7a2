"""The manual's recipes, so that the tests run exactly what a reader copies."""

import re
import textwrap
from pathlib import Path

from sidecar.config.loader import load_settings

MANUAL = Path(__file__).parents[3] / "docs" / "own-search.md"
KEY = "key-for-these-tests"
_ABOVE = "integrations:\n  search:\n    providers:\n"


def recipe_settings(name, folder, origin):
    """The settings that hold this recipe alone, with `origin` in the place of the service's."""
    blocks = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    (block,) = (block for block in blocks if re.search(rf"^ *{name}:$", block, re.MULTILINE))
    entry = textwrap.dedent(block[re.search(rf"^ *{name}:$", block, re.MULTILINE).start() :])
    path = folder / "sidecar.yaml"
    path.write_text(_ABOVE + textwrap.indent(re.sub(r"https?://[^/]+", origin, entry), " " * 6))
    environ = dict.fromkeys(re.findall(r"\$\{(\w+)\}", entry), KEY)
    return load_settings(path, upstream="http://127.0.0.1:1", environ=environ)
