from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0012_submissions"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="token",
            name="one_live_token_per_name",
        ),
        migrations.AddField(
            model_name="auditevent",
            name="changes",
            field=models.JSONField(blank=True, db_default=[], default=list),
        ),
        migrations.AddField(
            model_name="auditevent",
            name="target_name",
            field=models.CharField(blank=True, db_default="", default="", max_length=255),
        ),
        migrations.AddField(
            model_name="auditevent",
            name="token_id",
            field=models.BigIntegerField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="auditevent",
            name="user_id",
            field=models.BigIntegerField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="auditevent",
            name="username",
            field=models.CharField(blank=True, db_default="", default="", max_length=150),
        ),
        migrations.AddIndex(
            model_name="auditevent",
            index=models.Index(fields=["tenant", "actor", "-id"], name="audit_by_actor"),
        ),
        migrations.AddIndex(
            model_name="auditevent",
            index=models.Index(fields=["tenant", "username", "-id"], name="audit_by_username"),
        ),
        migrations.AddIndex(
            model_name="auditevent",
            index=models.Index(fields=["tenant", "target_name", "-id"], name="audit_by_target_name"),
        ),
        migrations.AddIndex(
            model_name="auditevent",
            index=models.Index(
                condition=models.Q(("user_id__isnull", False)),
                fields=["tenant", "user_id", "-id"],
                name="audit_by_user",
            ),
        ),
        migrations.AddIndex(
            model_name="auditevent",
            index=models.Index(
                condition=models.Q(("token_id__isnull", False)),
                fields=["tenant", "token_id", "-id"],
                name="audit_by_token",
            ),
        ),
        migrations.AddConstraint(
            model_name="token",
            constraint=models.UniqueConstraint(
                condition=models.Q(("revoked_at", None)),
                fields=("tenant", "name", "user"),
                name="one_live_token_per_user_and_name",
            ),
        ),
        migrations.AddConstraint(
            model_name="token",
            constraint=models.UniqueConstraint(
                condition=models.Q(("revoked_at", None), ("user", None)),
                fields=("tenant", "name"),
                name="one_service_token_per_name",
            ),
        ),
    ]
