"""Wells and their observations. The migration 0002_protect_tables makes both obey locks."""

from django.db import models


class Well(models.Model):
    code = models.SlugField(unique=True)
    approved = models.BooleanField(default=False)
    last_seen = models.DateTimeField(null=True, blank=True)

    @property
    def feature_id(self) -> str:
        """The id under which holdfast locks this well and its observations."""
        return f"well/{self.code}"


class Observation(models.Model):
    well = models.ForeignKey(Well, models.CASCADE, related_name="observations")
    day = models.DateField()
    value = models.FloatField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=["well", "day"], name="one_value_per_day"),)
