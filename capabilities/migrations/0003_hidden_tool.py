from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("capabilities", "0002_call_totals")]

    operations = [
        migrations.AddField(
            model_name="callrecord",
            name="hidden",
            field=models.CharField(blank=True, default="", max_length=200),
        ),
    ]
