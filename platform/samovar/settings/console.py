"""The admin pages."""

LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
UNFOLD = {"SITE_TITLE": "Samovar", "SITE_HEADER": "Samovar", "SITE_URL": None}
