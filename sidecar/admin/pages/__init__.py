"""The admin pages: plain forms, which work without script. Their words are in ../templates."""

from sidecar.admin.pages import audit_log, models, overview, providers, requests, trial, users, web_search

ROUTES = [page.routes for page in (overview, web_search, providers, models, users, requests, audit_log, trial)]
