"""What retrieval hands to evidence: a search's results with their passages, or one opened page."""

from sidecar.evidence.page import Page
from sidecar.evidence.parts import PART_FACTOR
from sidecar.evidence.passages import Passage
from sidecar.types import Findings


class RankedFindings(Findings, frozen=True, kw_only=True):
    passages: tuple[Passage, ...] = ()  # best first

    def characters_within(self, size: int) -> int:
        """About how much will be handed over, for a search of this size."""
        return min(size, sum(len(passage.text) for passage in self.passages))


class OpenedPage(RankedFindings, frozen=True, kw_only=True):
    """It has `passages` only where a question was asked, and the page has some of its words."""

    page: Page
    final_url: str  # after redirects
    part: int = 1
    anchor: str = ""

    def characters_within(self, size: int) -> int:
        return min(PART_FACTOR * size, sum(self.page.sizes))
