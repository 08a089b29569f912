from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("capabilities", "0009_provider_of_a_profile"),
        ("core", "0013_names_in_records"),
    ]

    operations = [
        migrations.AddField(
            model_name="approval",
            name="decided_by_username",
            field=models.CharField(blank=True, db_default="", default="", max_length=150),
        ),
        migrations.AddField(
            model_name="approval",
            name="username",
            field=models.CharField(blank=True, db_default="", default="", max_length=150),
        ),
        migrations.AddField(
            model_name="callrecord",
            name="token_id",
            field=models.BigIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="callrecord",
            name="username",
            field=models.CharField(blank=True, db_default="", default="", max_length=150),
        ),
        migrations.AddIndex(
            model_name="callrecord",
            index=models.Index(fields=["tenant", "username", "-id"], name="calls_by_username"),
        ),
        migrations.AddIndex(
            model_name="callrecord",
            index=models.Index(
                condition=models.Q(("token_id__isnull", False)),
                fields=["tenant", "token_id", "-id"],
                name="calls_by_token",
            ),
        ),
    ]
