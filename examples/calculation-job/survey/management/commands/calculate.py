"""The calculation job."""

from argparse import ArgumentParser
from typing import Any

import holdfast
from django.core.management.base import BaseCommand, CommandError
from django.db import connection, transaction
from django.db.models import Avg

from survey.models import Observation, Well

MAX_ATTEMPTS = 3


class Command(BaseCommand):
    help = "Replaces the target well's observations with the daily mean of the source wells."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("target")
        parser.add_argument("sources", nargs="+")
        parser.add_argument("--wait", type=int, default=60, help="seconds to wait for the locks")

    def handle(self, *, target: str, sources: list[str], wait: int, **options: Any) -> str:
        wells = Well.objects.in_bulk([target, *sources], field_name="code")
        if unknown_codes := {target, *sources} - wells.keys():
            raise CommandError(f"unknown wells: {', '.join(sorted(unknown_codes))}")

        for attempt in range(1, MAX_ATTEMPTS + 1):
            try:
                day_count = replace_with_mean(
                    wells[target], [wells[code] for code in sources], wait
                )
                return f"days written to {target}: {day_count}"
            except (holdfast.LeaseLost, holdfast.WriteBlocked) as error:
                # The job lost a lock, and another process may hold it now.
                self.stderr.write(f"attempt {attempt} of {MAX_ATTEMPTS} failed: {error}")
            except holdfast.FeatureLocked as error:
                raise CommandError(f"could not acquire the locks in {wait} s: {error}") from error
        raise CommandError(f"lost a lock in each of {MAX_ATTEMPTS} attempts")


def replace_with_mean(target: Well, sources: list[Well], wait: int) -> int:
    """Returns the number of days written. Repeating it is safe, even after a successful commit."""
    # Others may still add observations to the sources, but may not modify or delete any.
    source_ids = [source.feature_id for source in sources]
    source_locks = holdfast.shared(source_ids, "observationModification", "observationDeletion")
    # These exit in reverse order: the transaction commits, an error from the commit is translated,
    # and the job releases its locks.
    with (
        holdfast.Client() as client,
        client.job(source_locks, holdfast.exclusive(target.feature_id), wait=wait) as job,
        holdfast.translate_database_errors(),
        transaction.atomic(),
        connection.cursor() as cursor,
    ):
        # The database checks the job's locks in these two statements, and again at commit.
        cursor.execute(*job.guard_sql(target.feature_id, "createObservation"))
        cursor.execute(*job.require_locks_sql())

        means = (
            Observation.objects.filter(well__in=sources).values("day").annotate(mean=Avg("value"))
        )
        results = [Observation(well=target, day=row["day"], value=row["mean"]) for row in means]
        target.observations.all().delete()
        return len(Observation.objects.bulk_create(results))
