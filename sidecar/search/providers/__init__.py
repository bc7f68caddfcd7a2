"""One file a provider, each an `Adapter`."""

from sidecar.config import ProviderType
from sidecar.search.providers.base import Adapter
from sidecar.search.providers.brave import Brave
from sidecar.search.providers.exa import Exa
from sidecar.search.providers.kagi import Kagi
from sidecar.search.providers.parallel import Parallel
from sidecar.search.providers.searxng import SearXNG
from sidecar.search.providers.tavily import Tavily
from sidecar.search.providers.you import You

ADAPTERS: dict[ProviderType, Adapter] = {
    "searxng": SearXNG(),
    "brave": Brave(),
    "tavily": Tavily(),
    "exa": Exa(),
    "kagi": Kagi(),
    "parallel": Parallel(),
    "you": You(),
}
