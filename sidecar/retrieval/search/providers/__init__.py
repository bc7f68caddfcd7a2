"""One file a provider, each an `Adapter` but DuckDuckGo, which has no API."""

from sidecar.config import ProviderType
from sidecar.retrieval.search.providers.base import Adapter
from sidecar.retrieval.search.providers.brave import Brave
from sidecar.retrieval.search.providers.exa import Exa
from sidecar.retrieval.search.providers.http import Http
from sidecar.retrieval.search.providers.kagi import Kagi
from sidecar.retrieval.search.providers.parallel import Parallel
from sidecar.retrieval.search.providers.searxng import SearXNG
from sidecar.retrieval.search.providers.tavily import Tavily
from sidecar.retrieval.search.providers.you import You

ADAPTERS: dict[ProviderType, Adapter] = {
    "searxng": SearXNG(),
    "brave": Brave(),
    "tavily": Tavily(),
    "exa": Exa(),
    "kagi": Kagi(),
    "parallel": Parallel(),
    "you": You(),
    "http": Http(),
}
