"""OpenAI's Responses API, with its hosted web search tool."""
