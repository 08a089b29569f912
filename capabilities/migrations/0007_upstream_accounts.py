import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import samovar.core.encryption


class Migration(migrations.Migration):
    dependencies = [
        ("capabilities", "0006_last_sessions"),
        ("core", "0008_find_token_makers"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="upstream",
            name="account_key",
            field=models.CharField(blank=True, editable=False, max_length=32),
        ),
        migrations.AddField(
            model_name="upstream",
            name="client_id",
            field=models.CharField(blank=True, max_length=500, verbose_name="client id"),
        ),
        migrations.AddField(
            model_name="upstream",
            name="client_secret",
            field=samovar.core.encryption.EncryptedTextField(blank=True, verbose_name="client secret"),
        ),
        migrations.AddField(
            model_name="upstream",
            name="issuer",
            field=models.TextField(blank=True, editable=False),
        ),
        migrations.AddField(
            model_name="upstream",
            name="oauth",
            field=models.BooleanField(default=False, verbose_name="each user signs in by OAuth"),
        ),
        migrations.AddField(
            model_name="upstream",
            name="oauth_scopes",
            field=models.CharField(blank=True, max_length=1000, verbose_name="OAuth scopes"),
        ),
        migrations.AddField(
            model_name="upstream",
            name="personal_names",
            field=models.JSONField(blank=True, default=list),
        ),
        migrations.CreateModel(
            name="UpstreamSignIn",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32)),
                ("for_services", models.BooleanField(default=False)),
                ("state_digest", models.CharField(max_length=64, unique=True)),
                ("request", samovar.core.encryption.EncryptedTextField()),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "upstream",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="sign_ins", to="capabilities.upstream"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="UpstreamAccount",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("key", models.CharField(max_length=32)),
                ("for_services", models.BooleanField(default=False)),
                ("credentials", samovar.core.encryption.EncryptedTextField()),
                ("renewals", models.PositiveIntegerField(default=0)),
                ("leased_until", models.DateTimeField(null=True)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                (
                    "membership",
                    models.ForeignKey(
                        null=True, on_delete=django.db.models.deletion.CASCADE, related_name="+", to="core.membership"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="core.tenant"),
                ),
                (
                    "upstream",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="accounts", to="capabilities.upstream"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "verbose_name": "connection",
                "verbose_name_plural": "connections",
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("for_services", False)),
                        fields=("upstream", "user"),
                        name="one_account_per_user",
                    ),
                    models.UniqueConstraint(
                        condition=models.Q(("for_services", True)), fields=("upstream",), name="one_service_account"
                    ),
                ],
            },
        ),
    ]
