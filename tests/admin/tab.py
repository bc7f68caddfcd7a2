"""A browser tab with no script: it reads a page's forms, and sends one as a browser would."""

from html.parser import HTMLParser


class _Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.forms, self.buttons, self.words = [], [], []
        self._open = None  # the textarea, select or button being read
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        if tag == "form":
            self.forms.append((attrs["action"], {}))
        elif tag == "input" and "name" in attrs and "disabled" not in attrs:
            if attrs.get("type") != "checkbox" or "checked" in attrs:
                self.forms[-1][1][attrs["name"]] = attrs.get("value", "")
        elif tag == "option" and ("selected" in attrs or self._open["name"] not in self.forms[-1][1]):
            self.forms[-1][1][self._open["name"]] = attrs["value"]
        elif tag in ("textarea", "select", "button"):
            self._open = attrs | {"text": ""}

    def handle_data(self, data):
        self.words += data.split()
        if self._open:
            self._open["text"] += data

    def handle_endtag(self, tag):
        if tag == "textarea":
            self.forms[-1][1][self._open["name"]] = self._open["text"].removeprefix("\n")
        elif tag == "button" and self.forms:
            label = self._open.get("aria-label") or " ".join(self._open["text"].split())
            self.buttons.append((label, self._open, *self.forms[-1]))


class Tab:
    def __init__(self, client, headers=None):
        self._client, self._headers = client, headers

    async def open(self, address):
        return await self._show(await self._client.get(address, headers=self._headers))

    def __getitem__(self, name):
        return self._fields_with(name)[name]

    def __setitem__(self, name, text):
        self._fields_with(name)[name] = text

    async def press(self, label):
        """The button whose label starts so."""
        button, action, fields = next(rest for text, *rest in self._page.buttons if text.startswith(label))
        pressed = {button["name"]: button.get("value", "")} if "name" in button else {}
        sent = {name: text.replace("\n", "\r\n") for name, text in (fields | pressed).items()}
        return await self._show(
            await self._client.post(button.get("formaction", action), data=sent, headers=self._headers)
        )

    async def _show(self, response):
        self.status, self.address, self.html = response.status, response.url.path_qs, await response.text()
        self._page = _Page(self.html)
        self.names = [name for _, fields in self._page.forms for name in fields]
        self.text = " ".join(self._page.words)
        return self

    def _fields_with(self, name):
        return next(fields for _, fields in self._page.forms if name in fields)
