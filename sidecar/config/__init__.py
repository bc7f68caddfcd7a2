"""The settings, their loader and their edits."""

from sidecar.config.fields import PERIODS, Domain, Rate
from sidecar.config.providers import HOSTED_QUOTA, PROVIDERS, Provider, ProviderType, Search
from sidecar.config.settings import Grant, Settings, StoreSettings
from sidecar.config.web_search import WebSearch

__all__ = [
    "HOSTED_QUOTA",
    "PERIODS",
    "PROVIDERS",
    "Domain",
    "Grant",
    "Provider",
    "ProviderType",
    "Rate",
    "Search",
    "Settings",
    "StoreSettings",
    "WebSearch",
]
