from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("core", "0006_audit_indexes"),
        ("gitea_agent", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="conversation",
            name="stopped_at",
            field=models.DateTimeField(blank=True, null=True),
        ),
        migrations.AddField(
            model_name="effect",
            name="recheck_at",
            field=models.DateTimeField(blank=True, db_index=True, null=True),
        ),
        migrations.AddField(
            model_name="instance",
            name="restored_at",
            field=models.DateTimeField(editable=False, null=True),
        ),
        migrations.AddField(
            model_name="task",
            name="commit_host",
            field=models.CharField(blank=True, max_length=64, null=True),
        ),
        migrations.AlterField(
            model_name="delivery",
            name="reason",
            field=models.CharField(
                blank=True,
                choices=[
                    ("no_mention", "The text does not mention the bot."),
                    ("quoted_mention", "The bot's name is only in a quote, in code or in a longer name."),
                    ("old_mention", "The mention was there before the edit."),
                    ("own_comment", "The bot itself did this."),
                    ("not_for_the_bot", "Nothing in it is addressed to the bot."),
                    ("unsupported_event", "This kind of event starts nothing."),
                    ("test_delivery", "Gitea's test delivery."),
                    ("unknown_repository", "The repository is not connected."),
                    ("repository_disabled", "The repository is disabled."),
                    ("way_off", "This way in is switched off for the repository."),
                    ("not_a_writer", "The sender may not write code here, and is not on the allow-list."),
                    ("not_listed", "Only the allow-list may start a task here."),
                    ("rights_unknown", "Gitea does not tell the bot whether the sender may write code."),
                    ("editor_unknown", "It has changed since the request, and Gitea does not tell by whom."),
                    ("already_seen", "This request has been seen before."),
                    ("over_budget", "A budget is spent."),
                    ("command", "A command: stop, retry or status."),
                    ("withdrawn", "The issue was closed, or the mention deleted."),
                    ("stopped", "Someone said stop after this request."),
                    ("dismissed", "An admin dismissed it."),
                    ("gitea_refused", "Gitea would not give the details."),
                ],
                max_length=32,
                verbose_name="why",
            ),
        ),
        migrations.AddIndex(
            model_name="delivery",
            index=models.Index(fields=["tenant", "repository", "outcome", "-id"], name="delivery_by_both_filters"),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(fields=["tenant", "repository", "state", "-id"], name="task_by_both_filters"),
        ),
    ]
