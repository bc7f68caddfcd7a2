"""The admin pages: plain forms, which work without script. Their words are in ../templates."""

from sidecar.admin.pages import audit_log, models, overview, providers, settings, trial

ROUTES = (overview.routes, settings.routes, providers.routes, models.routes, audit_log.routes, trial.routes)
