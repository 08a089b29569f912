"""What a browser would send from a page's forms."""

from html.parser import HTMLParser

#: These change nothing in a tenant.
_OF_THE_FRAME = ("/logout/", "/language/", "/tenant/")


class _Forms(HTMLParser):
    def __init__(self):
        super().__init__()
        self.forms, self.fields, self.open, self.by_id = [], {}, None, {}

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name = given.get("name")
        if tag == "input" and "form" in given:
            self.by_id.setdefault(given["form"], {})[name] = [given.get("value", "")]
        elif tag == "form":
            self.fields = self.by_id.setdefault(given["id"], {}) if "id" in given else {}
            if given.get("method") == "post" and not given.get("action", "").endswith(_OF_THE_FRAME):
                self.forms.append(self.fields)
        elif tag in ("select", "textarea"):
            self.open, self.fields[name] = name, []
        elif tag == "option" and "selected" in given:
            self.fields[self.open].append(given["value"])
        elif tag == "input" and name and given.get("type") != "submit":
            values = self.fields.setdefault(name, [])
            if given.get("type") != "checkbox" or "checked" in given:
                values.append(given.get("value", "on" if "checked" in given else ""))

    def handle_data(self, data):
        if self.lasttag == "textarea" and self.open:
            self.fields[self.open].append(data.strip())

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self.open = None
        elif tag == "form":
            self.fields = {}


def forms_on(page):
    parser = _Forms()
    parser.feed(page.text)
    return parser.forms


def form_of(page, field):
    return next(form for form in forms_on(page) if field in form)
