"""Makes every write to the tables, from any client, obey holdfast's locks."""

from django.db import migrations

# A well's feature id is "well/" and its code. Changing only `last_seen` is never blocked.
PROTECT_WELLS = """
    SELECT holdfast.protect('survey_well', 'code', id_prefix => 'well/',
        on_update => 'modifyBaseData', on_delete => 'deleteFeature',
        columns => '{"approved": "approveFeature", "last_seen": null}')
"""
# An observation has the feature id of the well that `well_id` refers to.
PROTECT_OBSERVATIONS = """
    SELECT holdfast.protect('survey_observation', 'well_id', parent_id_column => 'code',
        on_insert => 'createObservation', on_update => 'modifyObservation',
        on_delete => 'deleteObservation')
"""


class Migration(migrations.Migration):
    dependencies = [("survey", "0001_initial")]
    operations = [
        migrations.RunSQL(PROTECT_WELLS, "SELECT holdfast.unprotect('survey_well')"),
        migrations.RunSQL(PROTECT_OBSERVATIONS, "SELECT holdfast.unprotect('survey_observation')"),
    ]
