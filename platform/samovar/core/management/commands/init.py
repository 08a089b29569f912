import secrets
from typing import Any

from django.conf import settings
from django.db import transaction

from samovar.core.management.base import SamovarCommand
from samovar.core.models import User
from samovar.home import write_private


class Command(SamovarCommand):
    help = "Prepare the home and the database, and make the first operator if there is none."

    def handle(self, *args: Any, **options: Any) -> None:
        file = settings.HOME / "first-password"
        with transaction.atomic():
            if (
                not User.objects.filter(is_superuser=True).exists()
                and not User.objects.filter(username="admin").exists()
            ):
                password = secrets.token_urlsafe(18)
                User.objects.create_superuser("admin", password=password)
                write_private(file, f"{password}\n")

        admin = User.objects.filter(username="admin").first()
        if admin and file.exists() and admin.check_password(file.read_text().strip()):
            self.say(f"Sign in as admin, with the password in {file}")
        else:
            file.unlink(missing_ok=True)
            self.say("Sign in with your account. `samovar changepassword NAME` sets a new password.")
