from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0008_find_token_makers"),
    ]

    operations = [
        migrations.AddField(
            model_name="token",
            name="delegated",
            field=models.BooleanField(default=False, editable=False),
        ),
    ]
