from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0005_sign_in"),
    ]

    operations = [
        migrations.AlterField(
            model_name="auditevent",
            name="target",
            field=models.CharField(blank=True, max_length=255, verbose_name="target"),
        ),
        migrations.AddIndex(
            model_name="auditevent",
            index=models.Index(fields=["tenant", "target", "-id"], name="audit_by_target"),
        ),
        migrations.AddIndex(
            model_name="auditevent",
            index=models.Index(fields=["tenant", "action", "-id"], name="audit_by_action"),
        ),
    ]
