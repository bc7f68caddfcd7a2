"""`web_search` and `web_fetch` over the Model Context Protocol.

`tools` runs a call, and `endpoint` and `admission` decide who may make one over HTTP. Only `sdk` imports the MCP SDK.
That takes 40 MB, so `sdk` itself is imported only once MCP is on.
"""
