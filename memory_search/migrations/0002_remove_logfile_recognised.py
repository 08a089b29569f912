from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("memory_search", "0001_initial")]

    operations = [migrations.RemoveField(model_name="logfile", name="recognised")]
