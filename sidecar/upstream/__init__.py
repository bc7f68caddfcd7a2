"""The client for the model server, and what is known of it."""

from sidecar.upstream.client import Upstream, UpstreamError, is_loopback

__all__ = ["Upstream", "UpstreamError", "is_loopback"]
