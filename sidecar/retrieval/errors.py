"""How a search fails."""

from sidecar.types import FailureKind, LookupFailed


class SearchFailed(LookupFailed):
    """Adds what the model is not told: the provider tried last, and the operator's explanation."""

    def __init__(self, kind: FailureKind, message: str, provider: str = "", reason: str = "") -> None:
        super().__init__(kind, message)
        self.provider = provider
        self.reason = reason or message

    def bare(self) -> "SearchFailed":
        return SearchFailed(self.kind, str(self), self.provider, self.reason)


class EnginesFailed(SearchFailed):
    """Nothing was found, but that may be for want of the engines that failed."""
