"""One file a provider, each an `Adapter`."""

from sidecar.config import ProviderType
from sidecar.retrieval.providers.base import Adapter
from sidecar.retrieval.providers.brave import Brave
from sidecar.retrieval.providers.exa import Exa
from sidecar.retrieval.providers.http import Http
from sidecar.retrieval.providers.kagi import Kagi
from sidecar.retrieval.providers.parallel import Parallel
from sidecar.retrieval.providers.searxng import SearXNG
from sidecar.retrieval.providers.tavily import Tavily
from sidecar.retrieval.providers.you import You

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
