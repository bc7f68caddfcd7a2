"""Finds each tab's panel, so that the command for Windows does not stand under no name beside the one for Linux."""

from msgspec import Struct

from sidecar.retrieval.pages.formats.html.elements import Attributes

MAX_TABS = 50  # that wait for their panels


class Tab(Struct, frozen=True):
    label: str
    attributes: Attributes

    def names(self, panel: Attributes) -> bool:
        own_id, target = self.attributes.get("id"), self.attributes.get("aria-controls") or self.attributes.get("href")
        is_named = bool(own_id) and own_id == panel.get("aria-labelledby")
        return is_named or (target is not None and target.removeprefix("#") == panel.get("id"))

    @property
    def is_selected(self) -> bool:
        return self.attributes.get("aria-selected") == "true"


def take_label(tabs: list[Tab], panel: Attributes, is_hidden: bool) -> str:
    """Takes the panel's tab out of those that wait. Without ids, tabs and panels come in the same order."""
    del tabs[:-MAX_TABS]
    named = [tab for tab in tabs if tab.names(panel)]
    alike = [tab for tab in tabs if tab.is_selected != is_hidden]  # the file may hold only the selected tab's panel
    for tab in (named or alike or tabs)[:1]:
        tabs.remove(tab)
        return tab.label
    return panel.get("aria-label") or ""
