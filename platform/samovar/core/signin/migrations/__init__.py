"""django-allauth's tables, made in one step an app, which shortens a first start."""
