"""What retrieval hands to evidence: a search's results with their passages, or one opened page."""

from sidecar.evidence.page import Page
from sidecar.evidence.passages import Passage
from sidecar.types import Findings


class RankedFindings(Findings, frozen=True, kw_only=True):
    passages: tuple[Passage, ...] = ()  # best first


class OpenedPage(RankedFindings, frozen=True, kw_only=True):
    """It has one result and one read. It has `passages` only where the page holds words of a question."""

    page: Page
    part: int = 1
    anchor: str = ""
