import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("capabilities", "0003_hidden_tool"),
    ]

    operations = [
        migrations.AddField(
            model_name="agentprofile",
            name="denied",
            field=models.JSONField(blank=True, default=list, verbose_name="built-in tools that are off"),
        ),
        migrations.CreateModel(
            name="UpstreamReview",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("client", models.CharField(max_length=255)),
                ("digests", models.JSONField(default=dict)),
                (
                    "upstream",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="reviews", to="capabilities.upstream"
                    ),
                ),
            ],
            options={
                "constraints": [models.UniqueConstraint(fields=("upstream", "client"), name="one_review_per_client")],
            },
        ),
    ]
